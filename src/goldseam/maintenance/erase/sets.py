"""Relations as sets of rows, compared on some columns where null matches null."""

from collections.abc import Sequence

import pyarrow as pa

from goldseam.engines.base import Engine, Relation


class Sets:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._sql = engine, engine.dialect

    def among(self, rows: Relation, others: Relation, columns: Sequence[str]) -> Relation:
        return f"(SELECT r.* FROM {rows} AS r SEMI JOIN {others} AS o ON {self._sql.same(columns, 'r', 'o')})"

    def without(self, rows: Relation, others: Relation, columns: Sequence[str]) -> Relation:
        return f"(SELECT r.* FROM {rows} AS r ANTI JOIN {others} AS o ON {self._sql.same(columns, 'r', 'o')})"

    def union(self, columns: Sequence[str], relations: Sequence[Relation]) -> str:
        selects = (f"SELECT {self._sql.names(columns)} FROM {each} AS u" for each in relations)
        return f"SELECT DISTINCT * FROM ({' UNION ALL '.join(selects)}) AS u"

    def has_any(self, rows: Relation) -> bool:
        return bool(self._engine.rows(f"SELECT 1 FROM {rows} AS r LIMIT 1"))

    def arrow(self, query: str) -> pa.Table:
        return self._engine.stream(query).read_all()
