"""The one commit that publishes a delivery, in each of the three write modes."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.contract import Contract
from goldseam.contracts.rules import silver_schema
from goldseam.engines.base import Relation
from goldseam.engines.types import type_name
from goldseam.lake.drafts import Draft, Layout, draft_relation, write_drafts
from goldseam.lake.selection import Selection
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline.check import check_delivery, contract_of
from goldseam.pipeline.task import Task
from goldseam.publish.merge import Rewrite, newest, union, upsert
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage

SHAPE = "shape"

# Small files are folded into the next write, so that many small runs never slow a table down.
_SMALL_FILE_BYTES = 2_000_000
_SMALL_FILES = 16


def shape_of(contract: Contract) -> int:
    """Stands for the rules by which silver's rows were chosen."""
    return zlib.crc32(json.dumps([contract.write, sorted(contract.key), contract.order_by]).encode())


def silver_to_write(task: Task) -> Table | None:
    """Silver, if the contract can still be written into it."""
    silver, contract = task.tables.intact("silver"), contract_of(task)
    if silver is None or silver.mark(SHAPE) is None:
        return silver
    wanted = {field.name: field.type for field in silver_schema(contract)}
    changes = [
        f"{f.name} was {type_name(f.type)} and is {type_name(wanted[f.name]) if f.name in wanted else 'gone'}"
        for f in silver.schema
        if wanted.get(f.name) != f.type
    ]
    added = (name for name in contract.columns if name not in silver.schema.names)
    changes += [f"{name} is new and required" for name in added if contract.columns[name].required]
    changes += ["its key, order_by or write mode has changed"] if silver.mark(SHAPE) != shape_of(contract) else []
    if changes:
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract no longer fits {silver.name}: {'; '.join(changes)}.",
            next_command=f"goldseam rebuild {silver.name}",
        )
    return silver


def publish(
    task: Task, delivery: Delivery, incoming: Sequence[Relation], retired: Sequence[str], change: Change
) -> None:
    """Replaces the `retired` batches' rows by `incoming`. `change` brings the commit's marks and note."""
    contract, existing = contract_of(task), silver_to_write(task)
    layout = Layout(silver_schema(contract))
    change = replace(change, marks={**change.marks, SHAPE: shape_of(contract)}, indexed=contract.key)
    if existing is None or existing.mark(SHAPE) is None:
        drafts = write_drafts(task.engine, f"SELECT * FROM {_one_per_key(task, incoming)} AS i", layout)
        task.report.committing()
        task.tables.overwrite("silver", layout, replace(change, add=drafts))
        return
    silver = task.tables.prepare("silver", layout)
    rewrite = _with_small_files(task, silver, _rewrite(task, silver, delivery, incoming, retired))
    drafts = _write(task, silver, rewrite)
    task.report.committing()
    task.tables.apply(silver, replace(change, add=drafts, remove=rewrite.remove))


def _one_per_key(task: Task, incoming: Sequence[Relation]) -> Relation:
    sql, contract = task.engine.dialect, contract_of(task)
    if len(incoming) == 1 or contract.write == "replace":
        return incoming[0]
    rows = union(sql, contract, incoming)
    return task.engine.stage(f"SELECT * FROM {newest(sql, contract, rows)} AS n") if contract.write == "merge" else rows


def _rewrite(
    task: Task, silver: Table, delivery: Delivery, incoming: Sequence[Relation], retired: Sequence[str]
) -> Rewrite:
    engine, contract = task.engine, contract_of(task)
    rows, old = _one_per_key(task, incoming), Selection(silver, [{"_batch_id": retired}] if retired else [])
    if contract.write == "merge":
        return upsert(engine, contract, silver, rows, old, lambda keys: _recover(task, keys, retired))
    added = f"SELECT * FROM {rows} AS i"
    if contract.write == "replace":
        with task.store.reading() as connection:
            latest = batches.at_stage(connection, delivery.table_name, Stage.ACCEPTED, newest=1)
        return Rewrite([], []) if latest and latest[0].batch_id > delivery.batch_id else Rewrite(silver.files, [added])
    whole, mixed = old.files()
    others = f"SELECT * FROM {silver.relation(engine, mixed)} AS s WHERE NOT {old.condition(engine.dialect)}"
    return Rewrite(whole + mixed, [others, added] if mixed else [added])


def _recover(task: Task, keys: Relation, retired: Sequence[str]) -> list[Relation]:
    """What the other accepted deliveries hold for these keys."""
    task.report.step("working out keys that the resend dropped")
    engine, layout = task.engine, Layout(silver_schema(contract_of(task)))
    with task.store.reading() as connection:
        accepted = batches.at_stage(connection, task.entity.table, Stage.ACCEPTED)
    drafts: list[Draft] = []
    for delivery in accepted:
        if delivery.batch_id not in retired:
            checked = check_delivery(task, delivery, keys, again=True)
            drafts += (
                write_drafts(engine, f"SELECT * FROM {checked.passed} AS p", layout) if checked.tally.total else []
            )
            engine.drop(*checked.staged)
    return [draft_relation(engine, drafts, layout.schema)] if drafts else []


def _with_small_files(task: Task, silver: Table, rewrite: Rewrite) -> Rewrite:
    removed = {file.path for file in rewrite.remove}
    small = [file for file in silver.files if file.size < _SMALL_FILE_BYTES and file.path not in removed]
    if len(small) < _SMALL_FILES or not rewrite.queries:
        return rewrite
    return Rewrite(
        rewrite.remove + small, [f"SELECT * FROM {silver.relation(task.engine, small)} AS s", *rewrite.queries]
    )


def _write(task: Task, silver: Table, rewrite: Rewrite) -> list[Draft]:
    if not rewrite.queries:
        return []
    rows = union(task.engine.dialect, contract_of(task), [f"({query})" for query in rewrite.queries])
    return write_drafts(task.engine, f"SELECT * FROM {rows} AS r", Layout(silver.schema))
