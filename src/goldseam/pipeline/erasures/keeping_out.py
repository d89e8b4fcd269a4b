"""Keeps the rows of erased subjects from landing, and from reaching silver out of a bronze that still has some."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from goldseam.batch import Sent, SentFile
from goldseam.codes import Code, LoadError
from goldseam.config.contract import Contract, holders_of
from goldseam.config.names import normalize
from goldseam.config.secrets import MASK
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation
from goldseam.lake.staged_files import Layout, StagedFile, stage_files, staged_relation
from goldseam.pipeline import bronze_rows, key_lists
from goldseam.pipeline.erased_values import erase_again
from goldseam.pipeline.erasures.matching import Matcher, Rows, rows_in_bronze
from goldseam.pipeline.landed import bronze_of, contract_of, naming_faults_of_sql
from goldseam.pipeline.task import Task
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
    relation = f"(SELECT *, {task.engine.dialect.cast('NULL', pa.string())} AS _malformed FROM {keys} AS k)"
    return Rows(relation, schema, {"": sent}, delivery)


def is_erased(task: Task, watermark: str | None) -> bool:
    return bool(watermark and is_read_by_subject(task) and task.erased.digests_of(watermark))


def is_read_by_subject(task: Task) -> bool:
    """Tells whether the entity's cursor is a subject's column."""
    contract, cursor = task.entity.contract, normalize(task.entity.entity.cursor or "")
    sources = (source for name in contract.subjects for source in contract.columns[name].sources) if contract else ()
    return any(cursor in holders_of(source) for source in sources)


def without_erased_names(task: Task, delivery: Delivery) -> Delivery:
    """Leaves out of a new record the files that are named after an erased value, and of which no row is left."""
    emptied = [name for name in delivery.erased if name in delivery.plan.files and not delivery.parts.get(name)]
    if named := {name for name in emptied if task.erased.masked(name) != name}:
        with task.store.reading() as connection:
            # One that is on record still has to take the place of its earlier rows.
            named -= cursors.newest_holders(connection, delivery.table_name, named).keys()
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
    with naming_faults_of_sql(task, rows.delivery):
        matched = Matcher(task, task.erased, contract).in_bronze(rows)
        places = engine.stage(f"SELECT {sql.names(ROW)} FROM {matched} AS r WHERE _digests IS NOT NULL")
    if not (counts := dict(engine.rows(f"SELECT _source_file, count(*) FROM {places} AS r GROUP BY 1 ORDER BY 1"))):
        return staged, KeptOut()
    others = f"SELECT r.* FROM {rows.relation} AS r ANTI JOIN {places} AS e ON {sql.same(ROW, 'r', 'e')}"
    fixed = bronze_rows.constants(rows.delivery, task.request.now)
    return stage_files(engine, others, layout, fixed), KeptOut(counts, places)
