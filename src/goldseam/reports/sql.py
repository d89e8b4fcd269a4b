"""The verbs that only look: at runs, at tables, at runbooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.codes.runbooks import Runbook
from goldseam.runner.results import RunResult
from goldseam.runner.targets import find_entity
from goldseam.state import events, runs, task_runs
from goldseam.state.events import Event
from goldseam.state.runs import Run
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    import pyarrow as pa

    from goldseam.catalog.rejects import Rejects
    from goldseam.engines.base import Engine


class Inspecting(ProjectCore):
    def runs(self, limit: int = 20, *, failed: bool = False) -> list[Run]:
        """Newest first."""
        self.close_dead_runs(self.config)
        with self.store.reading() as connection:
            return runs.newest(connection, limit, status="FAILED" if failed else "")

    def show(self, run_id: str = "last") -> RunResult:
        self.close_dead_runs(self.config)
        with self.store.reading() as connection:
            run = runs.get(connection, run_id)
            return RunResult.of(run, task_runs.of_run(connection, run.run_id))

    def events(self, run_id: str = "last") -> list[Event]:
        with self.store.reading() as connection:
            return events.of_run(connection, runs.get(connection, run_id).run_id)

    def runbook(self, code: str) -> Runbook:
        return self.config.runbooks.get(code)

    def sql(self, query: str) -> "pa.Table":
        """The answer to one reading statement over the lake's schemas and `control`."""
        with self.sql_batches(query) as batches:
            return batches.read_all()

    @contextmanager
    def sql_batches(self, query: str) -> Iterator["pa.RecordBatchReader"]:
        """As `sql`, for an answer that need not fit in memory."""
        config = self.config
        with self._engine() as engine:
            yield self.catalog(config).answer(engine, query, config.settings.sql_dialect)

    def quarantine(self, table: str, batch: str | None = None, export: str | Path | None = None) -> "Rejects":
        """A table's rejects by reason, with samples. `export` also writes them all to a CSV file."""
        from goldseam.catalog.rejects import Quarantine

        config = self.config
        spec = find_entity(config, table)
        if spec.contract is None:
            raise UsageError(f"{spec.task} has no contract, so it rejects nothing.")
        with self._engine() as engine:
            quarantine = Quarantine(engine, self.catalog(config), spec, batch)
            if export is not None:
                quarantine.export(Path(export))
            return quarantine.summary()

    @contextmanager
    def _engine(self) -> Iterator["Engine"]:
        from goldseam.engines.base import Cause, EngineError
        from goldseam.engines.duckdb.engine import embedded_engine

        try:
            with embedded_engine(self._config.settings.engine) as engine:
                yield engine
        except EngineError as error:
            if error.cause is Cause.STORAGE:
                raise LoadError(Code.OPS_STORAGE, self._config.redact(error.summary)) from error
            raise UsageError(self._config.redact(error.summary)) from error
