"""Opens the engine that a task's config asks for."""

from pathlib import Path

from goldseam.config.common import EngineConfig
from goldseam.engines.base import Engine
from goldseam.engines.duckdb.engine import DuckDbEngine
from goldseam.storage.base import Folder


def open_engine(config: EngineConfig, scratch: Path, shared: Folder | None = None, session: object = None) -> Engine:
    """Opens an engine. `shared` is a cluster's scratch in an object store. A Spark `session` overrides `config`."""
    if config.type == "duckdb" and session is None:
        return DuckDbEngine(config, scratch, reusable=True)
    from goldseam.engines.spark.engine import SparkEngine
    from goldseam.engines.spark.sessions import borrowed, kept_session

    return SparkEngine(lambda: borrowed(kept_session.get(config) if session is None else session), scratch, shared)
