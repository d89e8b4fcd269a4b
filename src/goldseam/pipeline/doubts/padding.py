"""Finds keys that differ only in the white space around them, such as 'A' and 'A ', which trimming makes one.

Silver holds them trimmed, so other batches are compared in bronze. A mark on silver says whether any of them had a
padded key, which spares all of that where none has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.config.contract import Contract
from goldseam.contracts.inputs import chosen_by
from goldseam.contracts.parse.steps import first_of
from goldseam.contracts.texts import text_of, with_sources, with_texts
from goldseam.engines.base import Relation
from goldseam.formats.registry import format_by_extension
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries
from goldseam.pipeline.landed import sent_alike
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.state.batches import Delivery, Stage

_MARK = "padding"
_DELIMITED = ("csv", "tsv")


class _Padding(IntEnum):
    UNKNOWN = 0
    NONE = 1
    SOME = 2


@dataclass(frozen=True)
class Review:
    doubts: tuple[Doubt, ...] = ()
    marks: Mapping[str, int] = field(default_factory=dict)
    """For the commit that publishes the rows to silver."""


def review(task: Task, bronze: Table, delivery: Delivery, displaced: Sequence[Delivery]) -> Review:
    """Compares a delivery's keys with each other, and with those in silver. `displaced` are as it will leave them."""
    keys = _Keys(task, bronze)
    if not keys.trimmed:
        return keys.unwatched()
    if not delivery.rows:
        return Review()
    silver = task.tables.peek("silver") if mode_of(keys.contract).replaces_by_key else None
    if silver is None or not silver.files:
        return review_all(task, bronze, [delivery])
    known = silver.mark(_MARK) or _Padding.UNKNOWN
    is_padded = keys.are_padded([delivery])
    if not is_padded and known == _Padding.NONE:
        return Review()
    changed = {str(each.batch_id) for each in (delivery, *displaced)}
    others = [each for each in deliveries.at_stage(task, Stage.ACCEPTED) if str(each.batch_id) not in changed]
    others += [each for each in displaced if each.stage != Stage.RETIRING]
    others = [each for each in others if each.rows and not each.has_lost_rows]
    if not is_padded and known == _Padding.UNKNOWN and not keys.are_padded(others):
        return Review(marks={_MARK: _Padding.NONE})
    # The batches whose rows silver holds for these keys stand for the earlier ones, unless their rows are to go.
    holders = keys.holders(silver, delivery)
    rivals = [each for each in others if str(each.batch_id) in holders or holders & changed]
    return Review(keys.doubts([delivery], rivals), {_MARK: _Padding.SOME})


def review_all(task: Task, bronze: Table, members: Sequence[Delivery]) -> Review:
    """Compares the keys of all the deliveries that silver is to hold."""
    keys = _Keys(task, bronze)
    if not keys.trimmed:
        return keys.unwatched()
    members = [each for each in members if each.rows]
    if not keys.are_padded(members):
        return Review(marks={_MARK: _Padding.NONE})
    groups = [members] if mode_of(keys.contract).replaces_by_key else [[each] for each in members]
    return Review(tuple(doubt for group in groups for doubt in keys.doubts(group, [])), {_MARK: _Padding.SOME})


class _Keys:
    """Queries of deliveries' keys, as typed and as sent."""

    def __init__(self, task: Task, bronze: Table) -> None:
        assert task.entity.contract is not None
        self.contract: Contract = task.entity.contract
        self._task, self._bronze, self._sql = task, bronze, task.engine.dialect
        self._columns = {name: self.contract.columns[name] for name in with_sources(self.contract, self.contract.key)}
        self._texts = [name for name, column in self._columns.items() if column.kind == "string"]
        self.trimmed = [name for name in self._texts if self._columns[name].trim is None]
        """The texts in the key that are trimmed although the contract does not say so."""

    def unwatched(self) -> Review:
        return Review(marks={_MARK: _Padding.UNKNOWN} if self._texts else {})

    def are_padded(self, among: Sequence[Delivery]) -> bool:
        name = self._sql.name
        pairs = [(name(each), name(text_of(each))) for each in self.trimmed]
        padded = " OR ".join(f"length({text}) > coalesce(length({value}), 0)" for value, text in pairs)
        queries = (f"SELECT 1 FROM {rows} AS k WHERE {padded} LIMIT 1" for rows in self._rows(among, self.trimmed))
        return any(map(self._task.engine.rows, queries))

    def holders(self, silver: Table, delivery: Delivery) -> set[str]:
        engine, key = self._task.engine, self.contract.key
        [new] = self._rows([delivery], key)
        matched = f"{silver.relation(engine)} AS s SEMI JOIN {new} AS k ON {self._sql.same(key, 's', 'k')}"
        return {batch_id for (batch_id,) in engine.rows(f"SELECT DISTINCT _batch_id FROM {matched}")}

    def doubts(self, new: Sequence[Delivery], others: Sequence[Delivery]) -> tuple[Doubt, ...]:
        """Returns a doubt for each column that spells one of the `new` keys in two ways."""
        sql, typed = self._sql, list(dict.fromkeys((*self.contract.key, *self.trimmed)))
        sent = [f"coalesce({sql.name(text_of(name))}, '')" for name in self.trimmed]
        selected = ", ".join(f"{text} AS _sent{at}" for at, text in enumerate(sent))
        keys = " UNION ALL ".join(
            f"SELECT {sql.names(typed)}, {selected}, _source_file, {is_new} AS _is_new "
            f"FROM {rows} AS k WHERE _reasons IS NULL"
            for is_new, among in ((1, new), (0, others))
            for rows in self._rows(among, typed)
        )
        places = range(len(sent))
        ends = ", ".join(f"min(_sent{at}) AS _low{at}, max(_sent{at}) AS _high{at}" for at in places)
        in_file = f"{sql.names(typed)}, _source_file, _is_new"
        by_file = f"SELECT {in_file}, {ends} FROM ({keys}) AS k GROUP BY {in_file}"
        differing = ", ".join(f"{self._differs(at, [*new, *others])} AS _differs{at}" for at in places)
        grouped = f"SELECT {differing} FROM ({by_file}) AS k GROUP BY {sql.names(typed)} HAVING max(_is_new) = 1"
        counted = ", ".join(f"count(CASE WHEN _differs{at} THEN 1 END)" for at in places)
        [counts] = self._task.engine.rows(f"SELECT {counted} FROM ({grouped}) AS grouped")
        return tuple(self._doubt(name, count) for name, count in zip(self.trimmed, counts, strict=True) if count)

    def _differs(self, at: int, among: Sequence[Delivery]) -> str:
        """Tests whether a key has two spellings. Between CSV files, a space after the delimiter is only layout."""
        declared = getattr(self._task.entity.entity, "format", None)
        files = {name for each in among for name in each.parts} if self._task.entity.entity.reads_files else ()
        delimited = [
            ("TRUE" if (declared or format_by_extension(name)) in _DELIMITED else "FALSE", [name]) for name in files
        ]
        is_delimited = chosen_by(self._sql, "_source_file", delimited) if files else "FALSE"
        low, high = (first_of([(is_delimited, f"ltrim({end}{at})")], f"{end}{at}") for end in ("_low", "_high"))
        within_file = f"count(CASE WHEN _is_new = 1 AND _low{at} <> _high{at} THEN 1 END) > 0"
        return f"({within_file} OR min(least({low}, {high})) <> max(greatest({low}, {high})))"

    def _doubt(self, name: str, count: int) -> Doubt:
        shown = self._columns[name].sent_for or name
        return Doubt(
            f"For {plural(count, 'key')}, values of {shown} that differ only in the spaces around them became one. "
            "If they are one, declare its `trim: true`. If not, declare `trim: false` and run: "
            f"goldseam rebuild {self._task.name('silver')}"
        )

    def _rows(self, among: Sequence[Delivery], typed: Sequence[str]) -> Iterator[Relation]:
        """Yields the keys of these deliveries: one relation for all whose files were sent in one and the same way."""
        contract = self.contract.model_copy(update={"columns": self._columns, "order_by": (), "deletes": None})
        for landed in sent_alike(self._task, contract, self._bronze, among):
            yield with_texts(self._task.engine, contract, landed, self._task.request.sql_dialect, typed, self.trimmed)
