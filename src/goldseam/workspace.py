"""What every verb of a project shares: its config, its store, its lake, and the wiring of a runner."""

import getpass
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from goldseam.config.project import ProjectConfig
from goldseam.config.reader import read_project
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.contracts.verdict import RowRange
from goldseam.pipeline.request import Places
from goldseam.runner import locking
from goldseam.runner.attempts import places_of
from goldseam.runner.dead_runs import close_dead_runs
from goldseam.runner.journal import Clock
from goldseam.runner.locking import active_holders
from goldseam.runner.observers import Observer, Progress
from goldseam.runner.results import RunResult
from goldseam.runner.runner import Runner, new_run_id
from goldseam.runner.workers.base import Executor
from goldseam.runner.workers.pool import WorkerPool
from goldseam.state import locks
from goldseam.state.store import Store

if TYPE_CHECKING:
    from goldseam.catalog.catalog import Catalog

_CONFIG_FOLDERS = ("loads", "models", "jobs", "runbooks")


def utc_now() -> datetime:
    return datetime.now(UTC)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


class ProjectCore:
    def __init__(
        self, folder: Path, root: Path | None = None, *, clock: Clock = utc_now, executor: Executor | None = None
    ) -> None:
        """Reads the config in `folder`. Relative paths and `.env` start at `root`, which is that folder by default."""
        self.folder = folder
        self.root = root or folder
        self.clock = clock
        self.executor: Executor = executor or WorkerPool()
        self._reading = threading.RLock()
        self._stores: dict[str, Store] = {}
        self._config = self._read_config()
        self._signature = self._signature_now()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends idle workers and connections. The project stays usable."""
        self.executor.close()
        while self._stores:
            self._stores.popitem()[1].close()

    @property
    def config(self) -> ProjectConfig:
        """The files and variables as they are now. Each use looks for changes, so a verb asks once."""
        with self._reading:
            if (signature := self._signature_now()) != self._signature:
                self._config = self._read_config()
                self._signature = signature
            return self._config

    @property
    def store(self) -> Store:
        location = self._config.derived(_store_location)
        with self._reading:
            if location in self._stores and "://" not in location and not os.path.exists(location):
                self._stores.pop(location).close()
            if location not in self._stores:
                self._stores[location] = Store(location)
            return self._stores[location]

    def places(self, config: ProjectConfig) -> Places:
        return places_of(config)

    def catalog(self, config: ProjectConfig) -> "Catalog":
        from goldseam.catalog.catalog import Catalog
        from goldseam.lake.lake import Lake

        places = self.places(config)
        return Catalog(Lake(places.lake, places.storage_options), self.store, places.watched)

    def observers(self, config: ProjectConfig) -> list[Observer]:
        """Who follows each run. A group of verbs adds its own to `super().observers(config)`."""
        return []

    def volume_gate(self, spec: EntitySpec | ModelSpec, day: date) -> RowRange | None:
        return None

    def runner(self, config: ProjectConfig, progress: Callable[[Progress], None] | None = None) -> Runner:
        commit = config.commit or _git_commit(self.folder)
        shown = progress or (lambda progress: None)
        places, observers = partial(self.places, config), self.observers(config)
        return Runner(config, self.store, self.executor, self.clock, places, observers, self.volume_gate, commit, shown)

    def close_dead_runs(self, config: ProjectConfig) -> list[RunResult]:
        return close_dead_runs(config, self.store, self.clock, self.observers(config))

    @contextmanager
    def holding(self, config: ProjectConfig, target: str, purpose: str) -> Iterator[str]:
        """Holds a load's or a model's lock for work outside a run, and gives the holder's id."""
        holder = f"{purpose}-{new_run_id(self.clock())}"
        active_holders.add(holder)
        try:
            with self.store.writing() as connection:
                refusal = locking.take(connection, target, holder, config.settings.locks, self.clock())
            if refusal:
                raise refusal
            try:
                yield holder
            finally:
                with self.store.writing() as connection:
                    locks.release(connection, target, holder, self.clock(), holder, f"{purpose} ended")
        finally:
            active_holders.discard(holder)

    def _read_config(self) -> ProjectConfig:
        return read_project(self.folder, self.root)

    def _signature_now(self) -> object:
        stamps = dict(stamp for name in _CONFIG_FOLDERS for stamp in _stamps_below(f"{self.folder}/{name}"))
        others = {f"{self.folder}/{path}" for path in self._config.contents} | {f"{self.root}/.env"}
        return stamps | {path: _stamp(path) for path in others.difference(stamps)}, dict(os.environ)


def _store_location(config: ProjectConfig) -> str:
    return config.locate(config.settings.state)


def _stamps_below(folder: str) -> Iterator[tuple[str, tuple[int, int] | None]]:
    """On plain strings, since every request of the console looks at every file."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = f"{folder}/{entry.name}"
            yield from _stamps_below(path) if entry.is_dir(follow_symlinks=False) else [(path, _stamp(path))]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size


def _git_commit(folder: Path) -> str | None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None
    try:
        found = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=folder, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return found.stdout.decode().strip() or None
