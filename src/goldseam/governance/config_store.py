"""The store of deployed configs.

Each config's files lie under `versions/<content hash>/`. `current.json` names the one that runs and those before it.
It is written last and in one step, so a reader finds the old deployment or the new one.
"""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import PurePosixPath

from goldseam.codes import Code, LoadError, UsageError
from goldseam.governance.python_code import is_python
from goldseam.state.deployments import Deployment
from goldseam.storage.base import clear
from goldseam.storage.folder import open_folder

POINTER = "current.json"
RELEASES_KEPT = 20

# The second holds Python. A Goldseam that knows only the first would run the folder's code in its place.
_FORMAT = 2


@dataclass(frozen=True)
class Release:
    deployment: Deployment
    digests: Mapping[str, str]
    """The SHA-256 of each file, by its path from the project's folder."""
    root: str
    """The folder that it was deployed from: relative to the store if that lies inside it, and absolute otherwise."""

    @property
    def prefix(self) -> str:
        return f"versions/{self.deployment.config_hash}"


def plain_line_ends(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def digests_of(contents: Mapping[str, bytes]) -> dict[str, str]:
    """Returns each file's digest. Like the content hash, it is the same for a checkout on Windows."""
    return {path: sha256(plain_line_ends(content)).hexdigest() for path, content in sorted(contents.items())}


def new_deployment_id() -> str:
    return uuid.uuid4().hex[:12]


class ConfigStore:
    def __init__(self, location: str, options: Mapping[str, str]) -> None:
        self.location = location
        with _store_errors():
            self._folder = open_folder(location, options)

    def releases(self) -> list[Release]:
        """Returns the current release, and then those that a rollback goes back to."""
        with _store_errors():
            try:
                pointer = self._folder.read(POINTER)
            except (FileNotFoundError, NotADirectoryError):
                return []
        try:
            document = json.loads(pointer)
            if document["format"] > _FORMAT:
                raise UsageError(f"A newer Goldseam deployed to {self.location}. Upgrade this one.")
            return [_release(**each) for each in document["releases"]]
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(f"{POINTER} cannot be read") from error

    def current(self) -> Release:
        if releases := self.releases():
            return releases[0]
        raise UsageError(f"Nothing is deployed at {self.location}. To publish a project there, run: goldseam deploy")

    def read(self, release: Release) -> dict[str, bytes]:
        """Returns a release's files, and raises if one has changed since it was published."""
        contents = {}
        for path in release.digests:
            with _store_errors(), suppress(FileNotFoundError):
                contents[path] = self._folder.read(f"{release.prefix}/{path}")
        found = digests_of(contents)
        if changed := [path for path, digest in release.digests.items() if found.get(path) != digest]:
            raise _damaged(f"{', '.join(changed)} was changed or removed after it was deployed")
        return contents

    def publish(self, release: Release, contents: Mapping[str, bytes]) -> None:
        with _store_errors():
            for path, content in contents.items():
                self._folder.write(f"{release.prefix}/{path}", content)
        self.read(release)
        earlier = self._earlier_releases()
        # A rollback should lead to other files, not to the same ones under an earlier commit.
        earlier = earlier[1:] if earlier and earlier[0].prefix == release.prefix else earlier
        kept = [release, *earlier[: RELEASES_KEPT - 1]]
        self._point_at(kept)
        for prefix in {each.prefix for each in earlier} - {each.prefix for each in kept}:
            with suppress(OSError):
                clear(self._folder.child(prefix))

    def roll_back(self, by: str, now: datetime) -> Release:
        releases = self.releases()
        if len(releases) < 2:
            raise UsageError(f"{self.location} has no earlier deployment to go back to.")
        self.read(releases[1])
        stamp = replace(releases[1].deployment, deployment_id=new_deployment_id(), action="rollback")
        restored = replace(releases[1], deployment=replace(stamp, deployed_by=by, deployed_at=now))
        self._point_at([restored, *releases[2:]])
        return restored

    def _earlier_releases(self) -> list[Release]:
        """Returns the releases, or none if the pointer is damaged, since deploying again is the cure for that."""
        try:
            return self.releases()
        except LoadError as error:
            if error.code is not Code.CFG_SYNC:
                raise
            return []

    def _point_at(self, releases: Sequence[Release]) -> None:
        has_code = any(is_python(path) for release in releases for path in release.digests)
        document = {"format": _FORMAT if has_code else 1, "releases": [asdict(release) for release in releases]}
        with _store_errors():
            self._folder.write(POINTER, json.dumps(document, indent=1, default=datetime.isoformat).encode())


def _release(deployment: dict[str, str], digests: dict[str, str], root: str) -> Release:
    for path in (*digests, deployment["config_hash"]):
        if PurePosixPath(path).is_absolute() or ".." in path.replace("\\", "/").split("/") or path[1:2] == ":":
            raise ValueError("a path leads out of the store")
    stamp = Deployment(**{**deployment, "deployed_at": datetime.fromisoformat(deployment["deployed_at"])})  # type: ignore[arg-type]
    return Release(stamp, digests, root)


def _damaged(how: str) -> LoadError:
    return LoadError(Code.CFG_SYNC, f"The deployed config is damaged: {how}.", next_command="goldseam deploy")


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = " ".join(str(error).split())[:300]
        raise LoadError(Code.OPS_STORAGE, f"The config store could not be read or written: {cause}.") from error
