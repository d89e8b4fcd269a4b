"""Tasks that hold no lock, and so can commit nothing, and the tables that they leave in scratch for each other."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.engines.base import Engine, Relation
from goldseam.lake.staged_files import StagedFile, staged_relation
from goldseam.maintenance.tasks import request_outside_run
from goldseam.pipeline.task import Task, open_task
from goldseam.runner.workers.base import Signals
from goldseam.storage.scratch import clear_scratch, new_preview_holder
from goldseam.workspace import Workspace


@contextmanager
def reading_tasks(workspace: Workspace, config: ProjectConfig) -> Iterator[Callable[[Spec], Task]]:
    """Gives a function that opens a task. What each has staged stays until the block ends."""
    holder, places = new_preview_holder(), workspace.places(config)
    with ExitStack() as opened:
        opened.callback(clear_scratch, places.scratch, places.storage_options, holder)

        def task_for(spec: Spec) -> Task:
            request, silent = request_outside_run(workspace, config, spec, holder), Signals(lambda signal: None)
            return opened.enter_context(open_task(request, workspace.store, silent, workspace.engine_for))

        yield task_for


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
