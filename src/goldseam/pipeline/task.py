"""One attempt at a task: its engine, its lock, the tables that it may write, and its failures as outcomes."""

import errno
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import Protocol

from sqlalchemy import Connection

from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code
from goldseam.config.specs import EntitySpec, locate
from goldseam.engines.base import Cause, Engine, EngineError
from goldseam.engines.opening import open_engine
from goldseam.lake.lake import Lake
from goldseam.lake.table import storage_errors
from goldseam.lake.writer import Writer
from goldseam.pipeline.request import TaskRequest
from goldseam.pipeline.tables import OwnTables
from goldseam.state import locks
from goldseam.state.store import Store
from goldseam.storage.base import Folder
from goldseam.storage.folder import open_folder
from goldseam.storage.options import options_for
from goldseam.storage.scratch import new_local_scratch, shared_scratch


class Reporter(Protocol):
    def step(self, doing: str) -> None:
        """What the task is doing now, for whoever is watching."""

    def note(self, remark: str) -> None:
        """Something worth keeping in the event log."""

    def committing(self) -> None:
        """From here on, only the log can say whether the task's table has changed."""


@dataclass
class Task:
    request: TaskRequest
    store: Store
    engine: Engine
    scratch: Path
    report: Reporter

    @cached_property
    def lake(self) -> Lake:
        return Lake(self.request.places.lake, self.request.places.storage_options, self.scratch / "copies")

    def folder(self, location: str, options: Mapping[str, str] | None = None) -> Folder:
        """A folder that the config names. Its files are fetched at most once in this task."""
        places = self.request.places
        chosen = options_for(options, places.storage_options)
        return open_folder(locate(places.root, location), chosen, self.scratch / "copies")

    @cached_property
    def tables(self) -> OwnTables:
        request = self.request
        stamp = {"run_id": request.run_id, "task": request.spec.task, "attempt_id": request.attempt_id}
        writer = Writer(self.lake, stamp | {"store_id": self.store.id}, self._confirm_lock)
        return OwnTables(request.spec, writer, self.store)

    @property
    def entity(self) -> EntitySpec:
        assert isinstance(self.request.spec, EntitySpec)
        return self.request.spec

    def name(self, schema: str) -> str:
        return f"{schema}.{self.request.spec.table}"

    @contextmanager
    def recording(self) -> Iterator[Connection]:
        """A state transaction, which only the lock's holder gets."""
        with self.store.writing() as connection:
            locks.confirm(connection, self.request.spec.lock, self.request.holder)
            yield connection

    def _confirm_lock(self) -> None:
        with self.store.reading() as connection:
            locks.confirm(connection, self.request.spec.lock, self.request.holder)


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
            yield Task(request, store, engine, scratch, report)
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
    if _is_storage_fault(error):
        return Outcome.failed(Code.OPS_STORAGE, f"A file could not be written: {error}.", trace)
    # The exception's own text may quote a row, so it stays in the event log.
    return Outcome.failed(
        Code.UNEXPECTED, f"The task raised {type(error).__name__}; the event log has the traceback.", trace
    )


def _is_storage_fault(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS


@contextmanager
def housekeeping(task: Task) -> Iterator[None]:
    """Work that cannot change an outcome which is already decided. The next task does what this one could not."""
    try:
        yield
    except Exception as error:
        task.report.note(f"Tidying up is left to the next run. {failure(error).message}")
