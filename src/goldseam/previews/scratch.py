"""Tasks that hold no lock, and so can commit nothing, and the tables that they leave in scratch for each other."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.catalog.lineage import Lineage
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import as_sample
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.engines.base import Cause, Engine, EngineError, Relation
from goldseam.lake.staged_files import Layout, StagedFile, staged_relation
from goldseam.lake.table import Table
from goldseam.maintenance.tasks import request_outside_run
from goldseam.pipeline.tables import LockedTables
from goldseam.pipeline.task import Task, failure, open_task
from goldseam.runner.workers.base import Signals
from goldseam.storage.scratch import clear_scratch, new_preview_holder
from goldseam.workspace import Workspace


class TablesAside(LockedTables):
    """Tables that are only read as they would be once prepared, so that the steps before a commit need no lock."""

    def prepare(self, schema: str, layout: Layout) -> Table:
        table = self.peek(schema)
        assert table is not None
        return table.with_columns(layout.schema)


@contextmanager
def reading_tasks(workspace: Workspace, config: ProjectConfig) -> Iterator[Callable[[Spec], Task]]:
    """Gives a function that opens a task. What each has staged stays until the block ends."""
    holder, places = new_preview_holder(), workspace.places(config)
    with ExitStack() as opened:
        opened.callback(clear_scratch, places.scratch, places.storage_options, holder)

        def task_for(spec: Spec) -> Task:
            request, silent = request_outside_run(workspace, config, spec, holder), Signals(lambda signal: None)
            task = opened.enter_context(open_task(request, workspace.store, silent, workspace.engine_for))
            task.tables = TablesAside(spec, task.lake, task.store, holder)
            return task

        yield task_for


def preview_failure(workspace: Workspace, config: ProjectConfig, spec: Spec, error: Exception) -> Outcome:
    """Returns an error's outcome. There is no event log, so it has the engine's words, unless they may be sensitive."""
    outcome, cause = failure(error), error.__cause__
    if not (isinstance(cause, EngineError) and cause.cause is Cause.DATA):
        return outcome
    if Sensitivity(config, workspace.catalog(config), Lineage.of(config)).may_log_values(spec.task):
        return replace(outcome, message="Its SQL failed on a row. The cause may quote a sensitive value.")
    return replace(outcome, message=f"Its SQL failed on a row.{as_sample(cause.summary)}")


@dataclass(frozen=True)
class Preview:
    """A table as it would be."""

    engine: Engine
    schema: pa.Schema
    files: Sequence[StagedFile]

    def relation(self, engine: Engine) -> Relation:
        if not self.files or engine.dialect.sqlglot == self.engine.dialect.sqlglot:
            return staged_relation(engine, self.files, self.schema)
        # One kind of engine may not reach the other's scratch space.
        rows = staged_relation(self.engine, self.files, self.schema)
        return engine.stream_in(self.engine.stream(f"SELECT * FROM {rows} AS r"))
