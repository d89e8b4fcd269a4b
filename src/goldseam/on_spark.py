"""Running on a Spark session that the caller already has."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from goldseam.codes.errors import UsageError
from goldseam.config.common import EngineConfig
from goldseam.pipeline.request import TaskRequest
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    from goldseam.engines.base import Engine


class OnSpark(ProjectCore):
    _spark: Any = None

    def use_spark(self, session: Any) -> None:
        """Runs tasks on `session`, in this process. A load or model that asks for DuckDB itself still gets it."""
        from goldseam.runner.workers.threads import InProcess

        if not all(hasattr(session, name) for name in ("sql", "conf", "range")):
            raise UsageError(f"spark must be a SparkSession, not {type(session).__name__}.")
        self._spark = session
        self.executor.close()
        self.executor = InProcess(lambda: self.store, self._engine_for)

    def engine_type(self, engine: EngineConfig) -> str:
        """What runs a load or model whose `engine` this is."""
        written, default = (each.model_dump(exclude_unset=True) for each in (engine, self._config.settings.engine))
        return "spark" if self._spark is not None and written == default else engine.type

    def _engine_for(self, request: TaskRequest, scratch: Path) -> "Engine":
        from goldseam.pipeline.task import configured_engine

        is_spark = self.engine_type(request.spec.engine) == "spark"
        return configured_engine(request, scratch, self._spark if is_spark else None)
