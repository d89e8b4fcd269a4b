"""The engine that a task's config asks for."""

from pathlib import Path

from goldseam.config.common import EngineConfig
from goldseam.engines.base import Engine
from goldseam.engines.duckdb.engine import DuckDbEngine
from goldseam.storage.base import Folder


def open_engine(config: EngineConfig, scratch: Path, shared: Folder | None = None, session: object = None) -> Engine:
    """`shared` is scratch space in an object store, for a cluster. A Spark `session` takes the place of `config`'s."""
    if config.type == "duckdb" and session is None:
        return DuckDbEngine(config, scratch, reusable=True)
    from goldseam.engines.spark.engine import SparkEngine
    from goldseam.engines.spark.sessions import borrowed, configured

    return SparkEngine(lambda: configured(config) if session is None else borrowed(session), scratch, shared)
