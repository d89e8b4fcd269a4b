"""`keys.T`: the list of all a database table's keys that lands with each increment, under `deletes: missing`."""

import pyarrow as pa

from goldseam.config.contract import Contract
from goldseam.contracts.binding import bind, locate
from goldseam.contracts.changes import with_inputs
from goldseam.contracts.inputs import Landed, inputs
from goldseam.contracts.texts import with_texts
from goldseam.engines.base import Relation, count_rows
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, stage_files, staged_relation
from goldseam.lake.writer import Change
from goldseam.pipeline import deliveries
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery


def write(task: Task, delivery: Delivery, staged: list[StagedFile], schema: pa.Schema) -> None:
    """Commits a delivery's list. It precedes bronze's commit, so that no batch is there without it."""
    task.tables.intact("keys")
    table = task.tables.prepare("keys", Layout(schema))
    remove, kept = Selection(table, [deliveries.rows_of(delivery)]).removal(task.engine)
    if table.schema != schema:
        rows = staged_relation(task.engine, staged, table.schema)
        staged = stage_files(task.engine, f"SELECT * FROM {rows} AS r", Layout(table.schema))
    task.tables.apply(table, Change([*staged, *kept], remove, note={"batch_id": str(delivery.batch_id)}))


def typed_keys(task: Task, delivery: Delivery) -> Relation | None:
    """Returns a delivery's list as the contract reads it, with `_reasons`. None if it lacks rows, or the key."""
    engine, contract, table = task.engine, contract_of_key(task), task.tables.intact("keys")
    listed = delivery.key_list
    if table is None or listed is None or not all(bind(contract, listed.sent.headers).values()):
        return None
    rows = Selection(table, [deliveries.rows_of(delivery)]).relation(engine)
    if count_rows(engine, rows) != listed.rows:
        return None
    rows = as_landed(task, rows)
    files = {"": listed.sent}
    bound = locate(engine, contract, files, rows, table.schema).bound
    landed = Landed(rows, table.schema, inputs(engine.dialect, bound, files, table.schema))
    return engine.stage(
        f"SELECT * FROM {with_texts(engine, contract, landed, task.request.sql_dialect, contract.key, ())} AS k"
    )


def as_landed(task: Task, keys: Relation) -> Relation:
    """Gives a list the column that a contract expects of bronze's rows."""
    return f"(SELECT *, {task.engine.dialect.cast('NULL', pa.string())} AS _malformed FROM {keys} AS k)"


def contract_of_key(task: Task) -> Contract:
    """Returns the contract with only the columns that make the key."""
    contract = contract_of(task)
    needed = with_inputs(contract, contract.key)
    return contract.model_copy(
        update={"columns": {name: each for name, each in contract.columns.items() if name in needed}}
    )
