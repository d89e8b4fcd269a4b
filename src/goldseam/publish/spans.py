"""Finds the stretch of each key's past that a revision can change, and reads only the versions in it.

A key whose new versions all come after its stored ones needs none of those: the table has all that matters. For any
other key the stretch runs from the version before the change to the one after it. Where a log's positions give the
order, times may not follow it, so the stretch is all of the key's past.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from goldseam.batch import Operation
from goldseam.engines.base import Engine, Relation
from goldseam.lake.selection import Selection, files_with_keys, paths_between
from goldseam.lake.table import DataFile
from goldseam.publish.ordering import Ordering, is_any, is_version
from goldseam.publish.revision import Revision


@dataclass(frozen=True)
class Spans:
    keys: Relation
    """Each key that is touched, with `_since` and `_until`, both included. An end that is null is open."""
    appended: Relation
    """The new versions of the keys that only go on."""
    restated: Relation | None
    """The other keys' versions within their spans, and every truncate. None where there are no such keys."""


class SpanFinder:
    def __init__(self, engine: Engine, revision: Revision, order: Ordering, at: str, not_null: Sequence[str]) -> None:
        """Spans are ranges of the column `at`. `not_null` are the columns of the key that can rule a file out."""
        self._engine, self._revision, self._order, self._not_null = engine, revision, order, not_null
        self._sql, self._at = engine.dialect, at
        self._same_key = self._sql.same(order.key, "v", "k")

    @cached_property
    def has_removed(self) -> bool:
        removed = self._revision.removed
        return any(removed.files()) and self._has_rows(removed.relation(self._engine))

    def changed(self) -> Relation:
        """Returns the versions that come or go. Those that a resend brings just as they were do neither."""
        engine, revision = self._engine, self._revision
        added = f"SELECT * FROM {revision.added_rows(engine)} AS v WHERE {is_version(self._sql)}"
        if not self.has_removed:
            return f"({added})"
        removed = f"SELECT * FROM {revision.removed.relation(engine)} AS v WHERE {is_version(self._sql)}"
        if self._order.has_events:
            # So that a replay raises the same doubts.
            return f"({added} UNION ALL {removed})"
        return f"(({added} EXCEPT {removed}) UNION ALL ({removed} EXCEPT {added}))"

    def changes_truncates(self) -> bool:
        if not self._order.has_events:
            return False
        engine, revision = self._engine, self._revision
        changed = [revision.added_rows(engine), *[revision.removed.relation(engine)] * self.has_removed]
        return any(self._has_rows(rows, is_any(self._sql, Operation.TRUNCATE)) for rows in changed)

    def find(self, changed: Relation, *, only_latest: bool) -> Spans:
        """With `only_latest`, a key is not touched if one of its versions comes after the change."""
        engine, sql, key, at = self._engine, self._sql, self._sql.names(self._order.key), self._sql.name(self._at)
        touched = engine.stage(
            f"SELECT {key}, min({at}) AS _low, max({at}) AS _high, min({sql.name(self._order.columns[0])}) AS _first, "
            f"max(CASE WHEN {self._is_irregular()} THEN 1 ELSE 0 END) = 1 AS _is_irregular "
            f"FROM {changed} AS v GROUP BY {key}"
        )
        later = self._later(touched)
        is_restated = "TRUE" if self.has_removed else "(k._is_irregular OR v._is_later IS NOT NULL)"
        is_whole = is_restated if self._order.has_positions else "k._is_irregular"
        joined = (
            f"SELECT k.*, {is_restated} AS _is_restated, {is_whole} AS _is_whole, "
            f"CASE WHEN NOT {is_whole} THEN v._next END AS _until FROM {touched} AS k LEFT JOIN {later} AS v "
            f"ON {self._same_key}"
        )
        keys = engine.stage(f"SELECT * FROM ({joined}) AS k{' WHERE _until IS NULL' if only_latest else ''}")
        engine.drop(touched)
        appended = f"(SELECT v.* FROM {changed} AS v SEMI JOIN {keys} AS k ON {self._same_key} AND NOT k._is_restated)"
        if not self._has_rows(keys, "_is_restated"):
            return Spans(f"(SELECT *, _low AS _since FROM {keys} AS k)", appended, None)
        keys = self._with_starts(keys)
        return Spans(keys, appended, self._within(f"(SELECT * FROM {keys} AS k WHERE _is_restated)"))

    def _is_irregular(self) -> str:
        """Tests whether a version's place, or its values, can only be told from all of its key's past."""
        sql, lead = self._sql, self._order.columns[0]
        tests = [f"{sql.name(name)} IS NULL" for name in (self._at, lead)]
        if self._order.has_events:
            tests += ["_position IS NULL", "_unchanged IS NOT NULL"]
            ends = ", ".join(f"max({sql.name(name)})" for name in (self._at, lead))
            [found] = self._engine.rows(f"SELECT {ends} FROM {self._truncates} AS t")
            tests += [
                f"{sql.name(name)} <= {sql.literal(end)}"
                for name, end in zip((self._at, lead), found, strict=True)
                if end is not None
            ]
        return " OR ".join(tests)

    @cached_property
    def _truncates(self) -> Relation:
        stored = self._revision.stored
        nulls = zip(stored.files, *map(stored.bounds, self._order.key), strict=True)
        keyless = [file for file, *bounds in nulls if any(each.nulls != 0 for each in bounds)]
        rows = stored.relation(self._engine, keyless)
        return f"(SELECT * FROM {rows} AS v WHERE {is_any(self._sql, Operation.TRUNCATE)})"

    def _later(self, touched: Relation) -> Relation:
        """Finds the keys with a stored version that is not before the change, and the first that is after it."""
        engine, sql, lead = self._engine, self._sql, self._order.columns[0]
        [(low, first)] = engine.rows(f"SELECT min(_low), min(_first) FROM {touched} AS k")
        at, reach, paths = sql.names([self._at], "v"), "", set() if low is None else self._paths(self._at, low, None)
        if self._order.has_positions and first is not None:
            reach, paths = f" OR v.{sql.name(lead)} >= k._first", paths | self._paths(lead, first, None)
        rows = self._versions(touched, paths, with_added=self.has_removed)
        key = sql.names(self._order.key, "k")
        return (
            f"(SELECT {key}, min(CASE WHEN {at} > k._high THEN {at} END) AS _next, TRUE AS _is_later "
            f"FROM {rows} AS v JOIN {touched} AS k ON {self._same_key} WHERE {at} >= k._low{reach} GROUP BY {key})"
        )

    def _with_starts(self, keys: Relation) -> Relation:
        """Adds `_since`: the time of the last version before the change, if that is needed and there is one."""
        engine, sql, at = self._engine, self._sql, self._sql.names([self._at], "v")
        asked = f"(SELECT * FROM {keys} AS k WHERE _is_restated AND NOT _is_whole)"
        key = sql.names(self._order.key, "k")
        [(low,)] = engine.rows(f"SELECT max(_low) FROM {asked} AS k")
        rows = self._versions(asked, set() if low is None else self._paths(self._at, None, low))
        earlier = (
            f"SELECT {key}, max({at}) AS _last FROM {rows} AS v JOIN {asked} AS k ON {self._same_key} "
            f"WHERE {at} < k._low GROUP BY {key}"
        )
        since = "CASE WHEN NOT k._is_whole THEN coalesce(v._last, k._low) END"
        return engine.stage(
            f"SELECT k.*, {since} AS _since FROM {keys} AS k LEFT JOIN ({earlier}) AS v ON {self._same_key}"
        )

    def _within(self, keys: Relation) -> Relation:
        engine, at = self._engine, self._sql.names([self._at], "v")
        [(whole, low, high)] = engine.rows(
            f"SELECT count(*) - count(_since), min(_since), max(coalesce(_until, _high)) FROM {keys} AS k"
        )
        rows = self._versions(keys, self._paths(self._at, *((None, None) if whole else (low, high))))
        is_within = f"coalesce({at} >= k._since, TRUE) AND coalesce({at} <= k._until, TRUE)"
        query = f"SELECT v.* FROM {rows} AS v JOIN {keys} AS k ON {self._same_key} WHERE {is_within}"
        return engine.stage(
            f"{query} UNION ALL SELECT * FROM {self._truncates} AS t" if self._order.has_events else query
        )

    def _paths(self, column: str, low: Any, high: Any) -> set[str]:
        return paths_between(self._revision.stored, column, low, high)

    def _versions(self, keys: Relation, paths: set[str], *, with_added: bool = True) -> Relation:
        """Returns the versions in those of some files that may hold these keys."""
        engine, revision = self._engine, self._revision
        files: list[DataFile] = []
        if paths := paths - self._lists:
            files = [
                file for file in files_with_keys(engine, revision.stored, keys, self._not_null) if file.path in paths
            ]
        rows = revision.rows(engine, files) if with_added else revision.kept_rows(engine, files)
        return f"(SELECT * FROM {rows} AS v WHERE {is_version(self._sql)})"

    @cached_property
    def _lists(self) -> set[str]:
        """The files that hold only lists of keys."""
        whole, _ = Selection(self._revision.stored, [{"_operation": [str(Operation.LISTED)]}]).files()
        return {file.path for file in whole}

    def _has_rows(self, rows: Relation, condition: str = "TRUE") -> bool:
        return bool(self._engine.rows(f"SELECT 1 FROM {rows} AS r WHERE {condition} LIMIT 1"))
