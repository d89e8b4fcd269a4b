"""Keeps the rows of erased subjects from landing, and from reaching silver out of a bronze that still has some."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from goldseam.batch import Sent, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.config.contract import Contract, holders_of
from goldseam.config.names import normalize
from goldseam.config.secrets import MASK
from goldseam.contracts.inputs import chosen_by
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation, count_rows
from goldseam.lake.staged_files import Layout, StagedFile, stage_files, staged_relation
from goldseam.pipeline import bronze_rows, key_lists
from goldseam.pipeline.erased_values import erase_again
from goldseam.pipeline.erasures.events import without_before
from goldseam.pipeline.erasures.matching import Matcher, Rows, rows_in_bronze
from goldseam.pipeline.landed import bronze_of, contract_of, naming_faults_of_sql
from goldseam.pipeline.task import Task
from goldseam.publish.base import last_of_each_key
from goldseam.publish.registry import merges_repeats, mode_of
from goldseam.state import cursors
from goldseam.state.batches import Delivery


@dataclass(frozen=True)
class KeptOut:
    rows: Mapping[str, int] = field(default_factory=dict)
    """By file."""
    places: Relation | None = None
    """Their `ROW`."""


def without_erased(
    task: Task, planned: Delivery, sent: Sent, staged: list[StagedFile], layout: Layout
) -> tuple[list[StagedFile], KeptOut]:
    """Returns a delivery's staged rows without those of erased subjects."""
    if not (staged and task.erased):
        return staged, KeptOut()
    rows = Rows(staged_relation(task.engine, staged, layout.schema), layout.schema, sent.files, planned)
    return _without(task, contract_of(task), rows, staged, layout)


def without_erased_keys(
    task: Task, planned: Delivery, sent: SentFile, staged: list[StagedFile], schema: pa.Schema
) -> list[StagedFile]:
    """Returns a list of keys without those that are erased values."""
    contract = key_lists.contract_of_key(task)
    if not (staged and task.erased.subjects.intersection(contract.subjects.values()) and task.erased):
        return staged
    rows = list_of_keys(task, staged_relation(task.engine, staged, schema), schema, sent, planned)
    return _without(task, contract, rows, staged, Layout(schema))[0]


def list_of_keys(task: Task, keys: Relation, schema: pa.Schema, sent: SentFile, delivery: Delivery) -> Rows:
    return Rows(key_lists.as_landed(task, keys), schema, {"": sent}, delivery)


def is_erased(task: Task, watermark: str | None) -> bool:
    return bool(watermark and is_read_by_subject(task) and task.erased.digests_of(watermark))


def is_read_by_subject(task: Task) -> bool:
    """Tells whether the entity's cursor is a subject's column."""
    contract, cursor = task.entity.contract, normalize(task.entity.entity.cursor or "")
    sources = (source for name in contract.subjects for source in contract.columns[name].sources) if contract else ()
    return any(cursor in holders_of(source) for source in sources)


def without_erased_names(task: Task, delivery: Delivery) -> Delivery:
    """Leaves out of a new record the files that are named after an erased value, and of which no row is left."""
    rows = {**delivery.parts, **delivery.rows_by_file}
    files = {part: file for part in delivery.erased if (file := delivery.file_of(part)) in delivery.plan.files}
    emptied = [name for name in {*files, *files.values()} if not rows.get(name)]
    if named := {name for name in emptied if task.erased.masked(name) != name}:
        with task.store.reading() as connection:
            # One that is on record still has to take the place of its earlier rows.
            on_record = cursors.newest_holders(connection, delivery.table_name, named)
        named = {name for name in named if delivery.file_of(name) not in on_record}
    if not named:
        return delivery
    delivery = without_files(delivery, named)
    return replace(delivery, parts={}) if delivery.batch_id.is_increment and not delivery.plan.files else delivery


def without_files(delivery: Delivery, names: Collection[str]) -> Delivery:
    """Returns a record that no longer names these files. What it counted of them stands under the mask."""

    def counted(rows: Mapping[str, int]) -> dict[str, int]:
        masked = [count for name, count in rows.items() if name in names or name == MASK]
        return {name: count for name, count in rows.items() if name not in names} | (
            {MASK: sum(masked)} if masked else {}
        )

    return replace(
        delivery,
        plan=replace(delivery.plan, files={k: each for k, each in delivery.plan.files.items() if k not in names}),
        sent=Sent({MASK if name in names else name: each for name, each in delivery.sent.files.items()}),
        parts=counted(delivery.parts),
        erased=counted({name: rows for name, rows in delivery.erased.items() if name not in delivery.superseded_parts}),
        superseded_parts=[name for name in delivery.superseded_parts if name not in names],
    )


def require_none_in_bronze(task: Task, among: Sequence[Delivery]) -> None:
    """Raises if these deliveries have rows that an erasure did not reach, as when a `subject` was declared after it."""
    if not (task.erased and any(each.rows for each in among)):
        return
    for subject in sorted(task.erased.subjects):
        matcher = Matcher(task, task.erased.of(subject), contract_of(task))
        for rows in rows_in_bronze(task, bronze_of(task), among):
            with naming_faults_of_sql(task, rows.delivery):
                found = task.engine.rows(
                    f"SELECT 1 FROM {matcher.in_bronze(rows)} AS r WHERE _digests IS NOT NULL LIMIT 1"
                )
            if found:
                raise LoadError(
                    Code.OPS_ERASURE,
                    f"{task.name('bronze')} has rows of an erased {subject}, so nothing was written.",
                    next_command=erase_again(subject),
                )


def _without(
    task: Task, contract: Contract, rows: Rows, staged: list[StagedFile], layout: Layout
) -> tuple[list[StagedFile], KeptOut]:
    engine, sql = task.engine, task.engine.dialect
    is_merged = contract is task.entity.contract and merges_repeats(contract)
    with naming_faults_of_sql(task, rows.delivery):
        matched = Matcher(task, task.erased, contract, with_key=is_merged).in_bronze(rows, _first_batch(task, rows))
        hits = engine.stage(f"SELECT * FROM {matched} AS r WHERE _digests IS NOT NULL")
    if not engine.rows(f"SELECT 1 FROM {hits} AS r LIMIT 1"):
        return staged, KeptOut()
    places, left = f"(SELECT * FROM {hits} AS h WHERE NOT _is_before)", rows.relation
    counts = dict(engine.rows(f"SELECT _source_file, count(*) FROM {places} AS r GROUP BY 1 ORDER BY 1"))
    if is_merged and counts:
        task.doubts += _doubts_of_stale_keys(task, rows.delivery, matched, places)
    if contract.changes == "debezium":
        left = without_before(engine, left, layout.schema, f"(SELECT * FROM {hits} AS h WHERE _is_before)")
    others = f"SELECT r.* FROM {left} AS r ANTI JOIN {places} AS e ON {sql.same(ROW, 'r', 'e')}"
    fixed = bronze_rows.constants(rows.delivery, task.request.now)
    return stage_files(engine, others, layout, fixed), KeptOut(counts, places)


def _first_batch(task: Task, rows: Rows) -> str:
    """Returns SQL for the batch that first brought a row's file, since an increment may bring an old file again."""
    holders = {}
    if task.erased.versions_in(task.entity.table):
        with task.store.reading() as connection:
            holders = cursors.first_holders(connection, task.entity.table, rows.files)
    sql = task.engine.dialect
    return chosen_by(
        sql, "_source_file", [(sql.text(str(each)), [name]) for name, each in holders.items()], "_batch_id"
    )


def _doubts_of_stale_keys(task: Task, delivery: Delivery, matched: Relation, kept_out: Relation) -> list[Doubt]:
    """Doubts the keys whose newest row is kept out, where an earlier one with another value stands."""
    engine, sql, contract = task.engine, task.engine.dialect, contract_of(task)
    mode, key, silver = mode_of(contract), contract.key, task.tables.peek("silver")
    if mode.keeps_one_batch or (contract.deletes_missing and not delivery.batch_id.is_increment):
        return []
    if contract.subjects.keys() <= set(key):
        return []
    same = " AND ".join(f"r.{name} = e.{name}" for name in map(sql.name, key))
    theirs = engine.stage(f"SELECT r.* FROM {matched} AS r SEMI JOIN {kept_out} AS e ON {same}")
    newest = last_of_each_key(sql, theirs, key, ROW)
    standing = f"SELECT {sql.names(key)} FROM {theirs} AS r WHERE _digests IS NULL OR _is_before"
    if silver and set(key) <= set(silver.schema.names):
        is_earlier = f"_batch_id < {sql.text(str(delivery.batch_id))} AND {mode.written_apart or 'TRUE'}"
        standing += f" UNION ALL SELECT {sql.names(key)} FROM {silver.relation(engine)} AS s WHERE {is_earlier}"
    newest = f"(SELECT * FROM {newest} AS n WHERE _digests IS NOT NULL AND NOT _is_before)"
    if not (
        stale := count_rows(engine, f"(SELECT 1 AS _one FROM {newest} AS r SEMI JOIN ({standing}) AS e ON {same})")
    ):
        return []
    return [
        Doubt(
            f"{task.name('silver')} keeps an earlier row of {plural(stale, 'key')} whose later one has an erased "
            "value. If that is the same person, erase the earlier value too; if not, have the source mend the row."
        )
    ]
