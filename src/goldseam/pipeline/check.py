"""Checks a delivery from bronze, so that no source is needed."""

from collections.abc import Collection
from dataclasses import replace

from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code, Status
from goldseam.config.contract import Contract
from goldseam.contracts import screening
from goldseam.contracts.binding import Landed, locate
from goldseam.contracts.check import Checked, check
from goldseam.contracts.validation import contract_faults
from goldseam.contracts.verdict import RowRange, decide
from goldseam.engines.base import Cause, EngineError, Relation
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries
from goldseam.pipeline.bronze_rows import data_fields, for_contract
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery


def contract_of(task: Task) -> Contract:
    assert task.entity.contract is not None
    return task.entity.contract


def bronze_of(task: Task) -> Table:
    bronze = task.tables.intact("bronze")
    if bronze is None:
        raise LoadError(Code.RAW_EMPTY, f"{task.name('bronze')} does not exist: nothing has landed yet.")
    return bronze


def check_delivery(task: Task, delivery: Delivery, keys: Relation | None = None, *, again: bool = False) -> Checked:
    """The rows that pass carry their batch, as silver holds them.

    A delivery that is read `again` to work silver out may be older than a column, which is then null.
    """
    engine, contract, bronze = task.engine, contract_of(task), bronze_of(task)
    rows = deliveries.landed_rows(task, bronze, delivery)
    located = locate(engine, contract, delivery.headers, rows, bronze.schema)
    if located.lacking and not (again or delivery.superseded_parts):
        require_known_keys(task, located.lacking)
        raise LoadError(Code.RAW_SCHEMA, f"The delivery lacks {_sources(contract, located.lacking)}, which others had.")
    as_sent = for_contract(engine.dialect, rows, bronze.schema, delivery.zoneless)
    landed = Landed(*as_sent, located.bindings, delivery.zoneless, delivery.plan.get("dots", {}))
    try:
        is_large = keys is None and delivery.rows >= screening.WORTH_ROWS
        screened = screening.screen(engine, contract, landed, task.request.sql_dialect) if is_large else None
        checked = screened or check(engine, contract, landed, task.request.sql_dialect, keys)
    except (EngineError, ValueError) as error:
        if faults := [message for _, message in contract_faults(engine, contract, task.request.sql_dialect)]:
            raise LoadError(Code.CFG_INVALID, f"{task.entity.file}: {' '.join(faults)}") from error
        if isinstance(error, EngineError) and error.cause is Cause.DATA:
            message = f"The contract's SQL failed on a row of batch {delivery.batch_id}; the event log has the cause."
            raise LoadError(Code.CFG_INVALID, message, str(error)) from error
        raise
    found = checked.tally.total if keys is None else engine.rows(f"SELECT count(*) FROM {rows} AS r")[0][0]
    deliveries.require_whole(delivery, found)
    sql = engine.dialect
    batch = f"{sql.text(delivery.batch_id)} AS _batch_id, {sql.literal(delivery.snapshot_date)} AS _snapshot_date"
    return replace(checked, passed=f"(SELECT *, {batch} FROM {checked.passed} AS passed)")


def require_known_keys(task: Task, columns: Collection[str]) -> None:
    """A nested key that bronze has never had is a mistake in the contract."""
    engine, contract, bronze = task.engine, contract_of(task), bronze_of(task)
    asked = contract.model_copy(update={"columns": {name: contract.columns[name] for name in columns}})
    header = [field.name for field in data_fields(bronze.schema)]
    if never := locate(engine, asked, [header], bronze.relation(engine), bronze.schema).lacking:
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract reads {_sources(contract, never)}, which the source has never sent. "
            "Mend `from:`, or set `may_be_absent`.",
        )


def _sources(contract: Contract, columns: Collection[str]) -> str:
    return ", ".join(f"{' or '.join(contract.columns[name].sources)} (column {name})" for name in columns)


def judge(task: Task, delivery: Delivery, checked: Checked, volume: RowRange | None = None) -> Outcome:
    tally = checked.tally
    verdict = decide(tally, contract_of(task), volume)
    outcome = Outcome(
        verdict.status,
        verdict.code,
        verdict.message,
        delivery.batch_id,
        tally.total,
        tally.rejected,
        tally.duplicates,
        rules=dict(tally.broken),
    )
    return outcome.withholding() if outcome.status is Status.FAILED else outcome
