"""SQLAlchemy's SQLite dialect, with statements that are compiled once in a process and not once for each store.

A worker opens the store anew for each run, and compiling takes longer than running them.
"""

from typing import Any

from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.util import LRUCache

DRIVER = "sqlite+goldseam"
COMPILED: LRUCache[Any, Any] = LRUCache(1000)


class SharedDialect(SQLiteDialect_pysqlite):
    """A dialect whose instances are all equal, since a compiled statement is looked up by its dialect."""

    supports_statement_cache = True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SharedDialect)

    def __hash__(self) -> int:
        return hash(SharedDialect)


registry.register(DRIVER.replace("+", "."), __name__, SharedDialect.__name__)
