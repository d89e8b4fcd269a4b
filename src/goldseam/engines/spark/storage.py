"""How Spark reaches each folder that a task uses: at which URL, and with which of Hadoop's settings."""

import re
from collections.abc import Sequence
from pathlib import Path

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.storage.addresses import is_url
from goldseam.storage.base import Folder
from goldseam.storage.folder import LocalFolder

# Spark passes over these without a word, unpacks them by their ending, or cannot parse their names.
_AWKWARD_NAME = re.compile(r"^[_.]|:|\.(?:_COPYING_|gz|gzip|bz2|deflate|lz4|snappy|zst|zstd)$", re.I)


def hadoop_path(location: str) -> str:
    if is_url(location):
        return re.sub("^s3://", "s3a://", location)
    # Without a scheme, a cluster would look on its default file system.
    return "file:///" + Path(location).absolute().as_posix().lstrip("/")


def hadoop_glob(path: str) -> str:
    """Spark takes every path that it reads as a glob."""
    return re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", path)


def is_awkward(path: str) -> bool:
    return bool(_AWKWARD_NAME.search(path.rpartition("/")[2])) or ":" in path


class Stores:
    def __init__(self) -> None:
        self._folders: dict[str, Folder] = {}

    def add(self, folder: Folder) -> None:
        if not isinstance(folder, LocalFolder):
            self._folders[f"{folder.location}/"] = folder

    def locate(self, locations: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The settings are for one read or write, so a session never keeps them, and each gets a current token."""
        holders = [self._holder(location) for location in locations]
        views = {holder: self._view(holder) for holder in set(holders) if holder}
        urls = [
            views[holder][0] + location[len(holder) - 1 :] if holder else hadoop_path(location)
            for holder, location in zip(holders, locations, strict=True)
        ]
        return urls, {name: value for _, settings in views.values() for name, value in settings.items()}

    def _holder(self, location: str) -> str:
        return max((prefix for prefix in self._folders if f"{location}/".startswith(prefix)), key=len, default="")

    def _view(self, holder: str) -> tuple[str, dict[str, str]]:
        from goldseam.storage.hadoop import hadoop_view

        try:
            return hadoop_view(self._folders[holder])
        except OSError as error:
            raise LoadError(Code.OPS_STORAGE, f"Spark cannot be given {holder}: {error.strerror}.") from error
