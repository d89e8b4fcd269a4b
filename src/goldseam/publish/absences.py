"""`deletes: missing`: turns the keys that a whole snapshot lacks into deletes, which are versions like any other.

A batch is *whole* if it names every key of the source. It deletes the keys that batches have named since the whole one
before it, and that it lacks. So a batch that comes or goes changes its own deletes, and those of the next whole one.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import Selection, paths_between
from goldseam.lake.staged_files import Layout, stage_files
from goldseam.lake.table import Table
from goldseam.publish.ordering import as_they_are, is_any, is_version, selected
from goldseam.publish.revision import Revision

_NAMING = (Operation.UPSERT, Operation.REJECTED, Operation.LISTED)
_ONLY_REJECTED, _LOADED = range(2)


@dataclass(frozen=True)
class Absences:
    """What one batch lacks."""

    deleted: int = 0
    """Rows of earlier batches."""
    dropped: int = 0
    """Those, and the keys of the delivery that it replaces."""
    before: int = 0
    """The keys that it is compared with."""


def deletes(sql: Dialect, versions: Relation, key: Sequence[str], schema: pa.Schema) -> Relation:
    """Returns the deletes that follow from the versions of some consecutive batches."""
    is_whole = f"max(CASE WHEN {is_any(sql, Operation.WHOLE)} THEN _batch_id END)"
    batches = f"SELECT _batch_id, {is_whole} AS _whole FROM {versions} AS v GROUP BY _batch_id"
    later = "ORDER BY _batch_id DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    following = f"SELECT _batch_id, min(_whole) OVER ({later}) AS _next FROM ({batches}) AS b"
    named = _named(sql, versions, key)
    due = (
        f"SELECT {sql.names(key, 'v')}, b._next FROM {named} AS v JOIN ({following}) AS b ON v._batch_id = b._batch_id"
    )
    lacking = (
        f"SELECT DISTINCT d.* FROM ({due} WHERE b._next IS NOT NULL) AS d "
        f"ANTI JOIN {named} AS v ON {sql.same(key, 'd', 'v')} AND v._batch_id = d._next"
    )
    own = {"_batch_id": "_next", "_snapshot_date": "substr(_next, 1, 10)", "_operation": sql.text(Operation.DELETE)}
    return f"(SELECT {selected(sql, schema, as_they_are(sql, key, 'l') | own)} FROM ({lacking}) AS l)"


def with_deletes(
    engine: Engine, revision: Revision, key: Sequence[str], changed: Collection[str], others: Sequence[str]
) -> Revision:
    """Returns the revision with new deletes for the `changed` batches, and for the next whole one."""
    sql, stored = engine.dialect, revision.stored
    start, end = _whole_around(engine, stored, changed, others)
    restated = [each for each in others if each > start and (end is None or each <= end)]
    earlier = {"_batch_id": restated, "_operation": [str(Operation.DELETE)]}
    found = deletes(sql, _between(engine, revision, start, end), key, stored.schema)
    return Revision(
        Selection(stored, [*revision.removed.matches, *[earlier] * bool(restated)]),
        [*revision.added, *stage_files(engine, f"SELECT * FROM {found} AS d", Layout(stored.schema))],
    )


def count(engine: Engine, revision: Revision, key: Sequence[str], batch_id: str, others: Sequence[str]) -> Absences:
    """Counts what a batch of the revision lacks. One that is not whole lacks nothing."""
    sql, stored, batch = engine.dialect, revision.stored, engine.dialect.text(batch_id)
    own = f"(SELECT * FROM {revision.added_rows(engine)} AS v WHERE _batch_id = {batch})"
    if not engine.rows(f"SELECT 1 FROM {own} AS v WHERE {is_any(sql, Operation.WHOLE)}"):
        return Absences()
    start, _ = _whole_around(engine, stored, [batch_id], others)
    # As stored, so that the delivery which this one replaces is among them.
    held = _between(engine, Revision(Selection(stored, []), []), start, batch_id)
    is_earlier, is_loaded = f"_batch_id < {batch}", f"NOT {is_any(sql, Operation.REJECTED)}"
    had = f"max(CASE WHEN {is_earlier} THEN CASE WHEN {is_loaded} THEN {_LOADED} ELSE {_ONLY_REJECTED} END END)"
    before = f"SELECT {sql.names(key)}, {had} AS _had FROM {_named(sql, held, key)} AS v GROUP BY {sql.names(key)}"
    gone = engine.stage(
        f"SELECT b.* FROM ({before}) AS b ANTI JOIN {_named(sql, own, key)} AS v ON {sql.same(key, 'b', 'v')}"
    )
    counts: dict[int | None, int] = dict(engine.rows(f"SELECT _had, count(*) FROM {gone} AS g GROUP BY _had"))
    deleted = counts.get(_LOADED, 0)
    if _ONLY_REJECTED in counts:
        deleted += _still_alive(
            engine, revision, key, f"(SELECT * FROM {gone} AS g WHERE _had = {_ONLY_REJECTED})", batch_id
        )
    total = count_rows(engine, f"({before})") if counts else 0
    engine.drop(gone)
    return Absences(deleted, deleted + counts.get(None, 0), total)


def named_keys(engine: Engine, revision: Revision, key: Sequence[str], batch_id: str) -> int:
    """Counts the keys that a batch names."""
    named = _named(engine.dialect, _between(engine, revision, batch_id, batch_id), key)
    return count_rows(engine, f"(SELECT DISTINCT {engine.dialect.names(key)} FROM {named} AS v)")


def _still_alive(engine: Engine, revision: Revision, key: Sequence[str], keys: Relation, batch_id: str) -> int:
    """Counts those of some keys, lately rejected, that an older row had kept in the table."""
    sql = engine.dialect
    stored = revision.kept_rows(engine, revision.stored.files)
    theirs = f"SELECT v.* FROM {stored} AS v SEMI JOIN {keys} AS k ON {sql.same(key, 'v', 'k')}"
    is_alive = f"max(CASE WHEN {is_any(sql, Operation.UPSERT)} THEN _batch_id END) = max(_batch_id)"
    alive = (
        f"SELECT 1 AS _one FROM ({theirs}) AS v WHERE {is_version(sql)} AND _batch_id < {sql.text(batch_id)} "
        f"GROUP BY {sql.names(key)} HAVING {is_alive}"
    )
    return count_rows(engine, f"({alive})")


def _named(sql: Dialect, versions: Relation, key: Sequence[str]) -> Relation:
    return f"(SELECT {sql.names(key)}, _batch_id, _operation FROM {versions} AS v WHERE {is_any(sql, *_NAMING)})"


def _between(engine: Engine, revision: Revision, start: str, end: str | None) -> Relation:
    sql, paths = engine.dialect, paths_between(revision.stored, "_batch_id", start, end)
    rows = revision.rows(engine, [file for file in revision.stored.files if file.path in paths])
    up_to = f" AND _batch_id <= {sql.text(end)}" if end else ""
    return f"(SELECT * FROM {rows} AS v WHERE _batch_id >= {sql.text(start)}{up_to})"


def _whole_around(
    engine: Engine, stored: Table, changed: Collection[str], others: Sequence[str]
) -> tuple[str, str | None]:
    """Returns the last whole batch before the changed ones, or '', and the first after them, or None."""
    before, after = [each for each in others if each < min(changed)], [each for each in others if each > max(changed)]
    # Nearly always the neighbours are whole, and the other batches' files are not read.
    whole = _whole_among(engine, stored, neighbours := [*before[-1:], *after[:1]])
    if whole != set(neighbours):
        whole = _whole_among(engine, stored, None)
    return max(whole.intersection(before), default=""), min(whole.intersection(after), default=None)


def _whole_among(engine: Engine, stored: Table, batch_ids: Sequence[str] | None) -> set[str]:
    match = {"_operation": [str(Operation.WHOLE)]} | ({} if batch_ids is None else {"_batch_id": [*batch_ids]})
    found = engine.rows(f"SELECT _batch_id FROM {Selection(stored, [match]).relation(engine)} AS v")
    return {batch_id for (batch_id,) in found}
