"""`write: merge` with deletes: the table holds each key's last version, unless that is a delete."""

from goldseam.batch import Operation
from goldseam.engines.base import Engine, Relation
from goldseam.publish.base import last_of_each_key
from goldseam.publish.duplicates import split_by_repeats
from goldseam.publish.ordering import is_any
from goldseam.publish.versioned import Versioned


class Current(Versioned):
    name = "merge"

    def _rows(self, engine: Engine, versions: Relation, old: Relation | None) -> Relation:
        sql = engine.dialect
        last, repeated = split_by_repeats(engine, versions, self.key)
        if repeated:
            last = self.union(sql, [last, last_of_each_key(sql, repeated, self.key, self.order.columns)])
        return f"(SELECT {sql.names(self.schema.names)} FROM {last} AS v WHERE {is_any(sql, Operation.UPSERT)})"
