"""Asks Git about a project's files."""

import os
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldseam.codes import UsageError
from goldseam.config.reader import FOLDERS, SETTINGS_FILES, is_config_file

_TIMEOUT = 60


class GitError(UsageError):
    """An error for a folder in a repository that Git cannot be asked about."""


@dataclass(frozen=True)
class Checkout:
    folder: Path
    commit: str | None
    """None before the first commit."""

    @classmethod
    def of(cls, folder: Path) -> "Checkout | None":
        """Returns a folder's checkout, or None if no repository is around it, or that one ignores it."""
        top = _repository_around(folder)
        if top is None or (top != folder and _git(folder, "check-ignore", str(folder), may_fail=True)):
            return None
        return cls(folder, _head(folder))

    def uncommitted(self, read: Collection[str]) -> list[str]:
        """Returns the changed, new, ignored or deleted config files. `read` are those the config came from."""
        prefix = os.fsdecode(_git(self.folder, "rev-parse", "--show-prefix")).removesuffix("\n")
        places = sorted({*SETTINGS_FILES, *FOLDERS, *(path for path in read if path.partition("/")[0] not in FOLDERS)})
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
        listed = _git(self.folder, "--literal-pathspecs", "status", *options, "--", *places).split(b"\0")
        paths = {os.fsdecode(line[3:]).removeprefix(prefix) for line in listed if line}
        return sorted(path for path in paths if path in read or is_config_file(path))

    def committed(self, path: str) -> bytes | None:
        """Returns a file's content in the current commit."""
        name = f"HEAD:./{path}"
        if not _git(self.folder, "rev-parse", "--verify", "-q", name, may_fail=True):
            return None
        return _git(self.folder, "cat-file", "blob", name)


def head_commit(folder: Path) -> str | None:
    """Returns the commit that a run is stamped with, or None where Git has none or cannot tell."""
    with suppress(GitError):
        return _head(folder, timeout=10) if _repository_around(folder) else None
    return None


def _repository_around(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def _head(folder: Path, timeout: int = _TIMEOUT) -> str | None:
    return _git(folder, "rev-parse", "--verify", "-q", "HEAD", may_fail=True, timeout=timeout).decode().strip() or None


def _git(folder: Path, *arguments: str, may_fail: bool = False, timeout: int = _TIMEOUT) -> bytes:
    """Runs Git and returns its output. `may_fail` allows status 1, by which Git answers no."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"{folder} is in a Git repository, but git could not be run: {error}.") from error
    if done.returncode not in ((0, 1) if may_fail else (0,)):
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(f"Git cannot read the repository of {folder}: {complaint}")
    return done.stdout
