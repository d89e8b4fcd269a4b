"""Reads the list of an incremental table's keys, and compares it with what has landed.

Each key comes with its cursor value. So the list also shows the rows that a read from the watermark would miss: one
whose key was changed, one that came back, or one that was committed late.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.batch import SentFile
from goldseam.codes import Code, LoadError
from goldseam.config.contract import holders_of
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind
from goldseam.contracts.inputs import as_sent
from goldseam.engines.base import Relation
from goldseam.formats.base import Part
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, row_count, stage_files, staged_relation
from goldseam.lake.table import Table
from goldseam.pipeline import bronze_rows, deliveries, key_lists
from goldseam.pipeline.erasures.keeping_out import without_erased_keys
from goldseam.pipeline.task import Task
from goldseam.sources.base import Extract
from goldseam.sources.cursor_values import CursorType, cursor_value
from goldseam.sources.loader import Loader
from goldseam.state import batches
from goldseam.state.batches import Delivery, KeyList, Stage

_ADDED = [bronze_rows.ADDED.field(name) for name in ("_batch_id", "_delivery", "_source_file", "_row_number")]
_MOST_CURSOR_VALUES = 10_000


@dataclass(frozen=True)
class Listing:
    """A list that has been read, and compared with what has landed."""

    task: Task
    sent: SentFile
    staged: list[StagedFile]
    schema: pa.Schema
    key: list[str]
    """Bronze's columns that the contract's key is read from."""
    unseen: Relation | None
    """The keys, with their cursor values, for which no row has landed. None if there are none."""
    is_changed: bool
    rereads: Sequence[str] = ()
    """The dismissed batches whose rows are among the unseen."""
    is_retyped: bool = False
    """Whether the key or the cursor has changed its type, so that the source is read from the start."""

    @property
    def record(self) -> KeyList:
        return KeyList(row_count(self.staged), self.sent)

    def without_unseen(self, rows: Relation, schema: pa.Schema) -> Relation:
        """Returns rows of bronze without those of the unseen keys, so that one which came back is no repeat."""
        if self.unseen is None:
            return rows
        sql = self.task.engine.dialect
        texts = _as_listed(self.task, self.sent, schema, self.key)
        same = " AND ".join(f"({text} IS NOT DISTINCT FROM u.{sql.name(name)})" for name, text in texts.items())
        return f"(SELECT b.* FROM {rows} AS b ANTI JOIN {self.unseen} AS u ON {same})"

    def missed(self, extract: Extract) -> tuple[bool, str | None]:
        """Tells whether a read lacks the row of an unseen key, and from which cursor value to read, if any."""
        engine, sql, missed = self.task.engine, self.task.engine.dialect, self.unseen
        if missed is None or extract.is_from_start:
            return False, None
        if self.is_retyped:
            return True, None
        for part in extract.parts:
            if set(self.key) <= set(column_names(part.header)):
                read = f"({_as_text(self.task, part, {})})"
                missed = f"(SELECT u.* FROM {missed} AS u ANTI JOIN {read} AS r ON {sql.same(self.key, 'u', 'r')})"
        cursor = normalize(self.task.entity.entity.cursor or "")
        found = engine.rows(f"SELECT DISTINCT {sql.name(cursor)} FROM {missed} AS u LIMIT {_MOST_CURSOR_VALUES}")
        values = [value for (text,) in found if (value := cursor_value(text))]
        kinds = {(value.kind, value.zoneless) for value in values}
        is_ordered = len(kinds) == 1 and values[0].kind in (CursorType.NUMBER, CursorType.MOMENT)
        if is_ordered and len(values) == len(found) < _MOST_CURSOR_VALUES and self.sent.column(cursor).type != "binary":
            return True, min(values, key=lambda value: value.rank).text
        return bool(found), None


def read_listing(task: Task, source: Loader, planned: Delivery) -> Listing:
    """Reads the list. That comes before the rows, so that a row which is inserted in between is not missed."""
    task.report.step("listing the source's keys")
    contract, engine, cursor = key_lists.contract_of_key(task), task.engine, normalize(task.entity.entity.cursor or "")
    holders = {name for column in contract.columns.values() for each in column.sources for name in holders_of(each)}
    part = source.read_columns({*holders, cursor})
    bound, has_cursor = bind(contract, [part.header]), cursor in column_names(part.header)
    if lacking := [name for name, found in bound.items() if not found] + [cursor] * (not has_cursor):
        code = Code.RAW_SCHEMA if task.tables.peek("keys") else Code.CFG_CONTRACT
        advice = "Mend the contract's `key`" if has_cursor else f"Name another `cursor` than {cursor}"
        raise LoadError(
            code,
            f"{part.name} lacks {', '.join(lacking)}, so its keys cannot be listed. {advice}, or give the entity "
            "`mode: snapshot` to read it whole.",
        )
    schema = _schema(part)
    staged = stage_files(engine, _as_text(task, part, bronze_rows.constants(planned, task.request.now)), Layout(schema))
    staged = without_erased_keys(task, planned, bronze_rows.sent_file(part), staged, schema)
    key = list(dict.fromkeys(found[0].column for found in bound.values()))
    listing = Listing(task, bronze_rows.sent_file(part), staged, schema, key, None, True)
    bronze = task.tables.peek("bronze")
    if bronze is None:
        return listing
    if not {*key, cursor} <= set(bronze.schema.names):
        return replace(listing, unseen=staged_relation(engine, staged, schema))
    return _compared(task, bronze, listing, list(dict.fromkeys([*key, cursor])))


def _schema(part: Part) -> pa.Schema:
    """A list holds text, so that a key may change its type."""
    return pa.schema([*((name, pa.string()) for name in column_names(part.header)), *_ADDED])


def _as_text(task: Task, part: Part, constants: dict[str, object]) -> str:
    return bronze_rows.part_query(task.engine, part, _schema(part), constants)


def _as_listed(task: Task, sent: SentFile, bronze: pa.Schema, names: list[str]) -> dict[str, str]:
    """Returns columns of bronze's rows `b`, spelled as in a list."""
    sql = task.engine.dialect
    typed = {name: as_sent(sql, bronze.field(name), sent.column(name), "b") for name in names}
    return {name: value.as_text(sql).value for name, value in typed.items()}


def _compared(task: Task, bronze: Table, listing: Listing, columns: list[str]) -> Listing:
    """Compares a list with the last whole one that counts, and with all that has landed since."""
    engine, sql, lists = task.engine, task.engine.dialect, task.tables.intact("keys")
    since, now = _since_last_whole(task), staged_relation(engine, listing.staged, listing.schema)
    if not all(_is_comparable(listing.sent, each, columns) for each in since[:1] + since[-1:]):
        # The contract may read other keys out of them, so that every row must land again.
        return replace(listing, unseen=now, is_retyped=True)
    texts = ", ".join(
        f"{text} AS {sql.name(name)}" for name, text in _as_listed(task, listing.sent, bronze.schema, columns).items()
    )

    def rows_of(among: Sequence[Delivery]) -> str:
        return f"SELECT {texts} FROM {Selection(bronze, deliveries.live_rows_of_all(among)).relation(engine)} AS b"

    known, listed = rows_of(since), [deliveries.rows_of(each) for each in since if each.key_list]
    if lists and listed:
        known += f" UNION ALL SELECT {sql.names(columns)} FROM {Selection(lists, listed).relation(engine)} AS k"
    same = sql.same(columns, "n", "k")
    unseen = f"SELECT {sql.names(columns, 'n')} FROM {now} AS n ANTI JOIN ({known}) AS k ON {same}"
    if stopped := _stopped(task):
        unseen += (
            f" UNION SELECT {sql.names(columns, 'n')} FROM {now} AS n SEMI JOIN ({rows_of(stopped)}) AS k ON {same}"
        )
    listing = replace(listing, rereads=[str(each.batch_id) for each in stopped])
    if engine.rows(f"SELECT 1 FROM {(unseen := engine.stage(unseen))} AS u LIMIT 1"):
        return replace(listing, unseen=unseen)
    gone = f"SELECT 1 FROM ({known}) AS k ANTI JOIN {now} AS n ON {sql.same(listing.key, 'n', 'k')} LIMIT 1"
    return replace(listing, is_changed=not (lists and listed) or bool(engine.rows(gone)))


def _since_last_whole(task: Task) -> list[Delivery]:
    """Returns the last snapshot or listed increment that counts, and the deliveries after it. Without one, all."""
    with task.store.reading() as connection:
        for newest in (1, None):
            counted = batches.at_stage(connection, task.entity.table, Stage.LANDED, Stage.ACCEPTED, newest=newest)
            if whole := [each for each in counted if each.key_list or not each.batch_id.is_increment]:
                break
        since = batches.from_batch_on(connection, task.entity.table, str(whole[-1].batch_id) if whole else "")
    return [each for each in since if each.stage in batches.IN_BRONZE]


def _is_comparable(sent: SentFile, delivery: Delivery, columns: Sequence[str]) -> bool:
    """Tells whether a delivery had these columns, and in the same types as far as those are known."""
    for file in [delivery.key_list.sent] if delivery.key_list else delivery.sent.alike:
        if not all(set(columns) <= set(column_names(header)) for header in file.headers):
            return False
        if any(len({sent.column(name).type, file.column(name).type} - {None}) > 1 for name in columns):
            return False
    return True


def _stopped(task: Task) -> list[Delivery]:
    """Returns the increments that were dismissed for their deletes, and whose good rows have not been read again."""
    dismissed = [each for each in deliveries.at_stage(task, Stage.DISMISSED) if is_read_again(each)]
    if not dismissed:
        return []
    with task.store.reading() as connection:
        later = batches.rereading(connection, task.entity.table)
    read = {batch for each in later if each.stage != Stage.DISMISSED for batch in each.rereads}
    return [each for each in dismissed if str(each.batch_id) not in read]


def is_read_again(dismissed: Delivery) -> bool:
    """Tells whether the next run reads a dismissed increment's rows again, since only its list was at fault."""
    was_stopped = dismissed.outcome is not None and dismissed.outcome.code == Code.RAW_DELETES
    return bool(dismissed.key_list and dismissed.rows and was_stopped)
