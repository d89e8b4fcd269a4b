"""One attempt at a task: its engine, its lock, the tables that it may write, and its failures as outcomes."""

import errno
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import Protocol

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt
from goldseam.codes.outcome import Outcome
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.engines.base import Cause, Engine, EngineError
from goldseam.engines.opening import open_engine
from goldseam.lake.lake import Lake
from goldseam.lake.table import storage_errors
from goldseam.pipeline.erased_values import ErasedValues, read_list
from goldseam.pipeline.request import TaskRequest
from goldseam.pipeline.tables import LockedTables
from goldseam.state.store import Store
from goldseam.storage.base import Folder
from goldseam.storage.scratch import new_local_scratch, shared_scratch
from goldseam.storage.source_folders import SourceFolders


class Reporter(Protocol):
    def step(self, doing: str) -> None:
        """Shows what the task is doing now."""

    def note(self, remark: str) -> None:
        """Adds a remark to the event log."""

    def committing(self) -> None:
        """Says that the last commit begins. From here on, only Delta's log can tell whether the table has changed."""


@dataclass
class Task:
    request: TaskRequest
    store: Store
    engine: Engine
    scratch: Path
    report: Reporter
    doubts: list[Doubt] = field(default_factory=list)
    """About the table as this attempt leaves it. Unlike a delivery's, they are not kept for later checks."""

    @cached_property
    def lake(self) -> Lake:
        return Lake(self.request.places.lake, self.request.places.storage_options, self.scratch / "copies")

    @cached_property
    def folders(self) -> SourceFolders:
        return SourceFolders(self.request.places.root, self.request.places.storage_options, self.scratch / "copies")

    def folder(self, location: str, options: Mapping[str, str] | None = None) -> Folder:
        """Opens a folder that the config names. Its files are fetched at most once in this task."""
        return self.folders.open(location, options)

    @cached_property
    def tables(self) -> LockedTables:
        request = self.request
        ids = {"run_id": request.run_id} | ({"attempt_id": request.attempt_id} if request.attempt_id else {})
        return LockedTables(request.spec, self.lake, self.store, request.holder, **ids)

    @cached_property
    def erased(self) -> ErasedValues:
        """Those of the entity's subjects. No erasure can add to them while the task has its lock."""
        subjects = self.entity.subjects
        found = read_list(self.lake, self.store) if subjects else []
        return ErasedValues([each for each in found if each.subject in subjects], self.request.places.erasure_key)

    @property
    def entity(self) -> EntitySpec:
        assert isinstance(self.request.spec, EntitySpec)
        return self.request.spec

    @property
    def model(self) -> ModelSpec:
        assert isinstance(self.request.spec, ModelSpec)
        return self.request.spec

    def name(self, schema: str) -> str:
        return f"{schema}.{self.request.spec.table}"


EngineFactory = Callable[[TaskRequest, Path], Engine]


def configured_engine(request: TaskRequest, scratch: Path, session: object = None) -> Engine:
    shared = shared_scratch(request.places.scratch, request.places.storage_options, request.holder)
    return open_engine(request.spec.engine, scratch, shared, session)


@contextmanager
def open_task(
    request: TaskRequest, store: Store, report: Reporter, engines: EngineFactory = configured_engine
) -> Iterator[Task]:
    with storage_errors("The scratch folder"):
        scratch = new_local_scratch(request.places.scratch, request.holder, uuid.uuid4().hex[:12])
    try:
        with closing(engines(request, scratch)) as engine:
            task = Task(request, store, engine, scratch, report)
            with closing(task.folders):
                yield task
    finally:
        rmtree(scratch, ignore_errors=True)


_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EFBIG)


def failure(error: BaseException) -> Outcome:
    trace = "".join(traceback.format_exception(error))
    if isinstance(error, LoadError):
        return replace(Outcome.of(error), detail=error.detail or (trace if error.__cause__ else None))
    if isinstance(error, EngineError) and error.cause is Cause.STORAGE:
        return Outcome.failed(Code.OPS_STORAGE, f"A file could not be read or written. {error.summary}", trace)
    if isinstance(error, MemoryError) or (isinstance(error, EngineError) and error.cause is Cause.MEMORY):
        message = "The task ran out of memory or of space to spill. Raise `engine.memory_limit`, or free `scratch`."
        return Outcome.failed(Code.OPS_CRASH, message, trace)
    if isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS:
        return Outcome.failed(Code.OPS_STORAGE, f"A file could not be written: {error}.", trace)
    # The exception's own text may quote a row, so it stays in the event log.
    return Outcome.failed(
        Code.UNEXPECTED, f"The task raised {type(error).__name__}; the event log has the traceback.", trace
    )


@contextmanager
def housekeeping(task: Task) -> Iterator[None]:
    """Turns an error into a note, for work after the outcome is decided. The next task finishes that work."""
    try:
        yield
    except Exception as error:
        task.report.note(f"Tidying up is left to the next run. {failure(error).message}")
