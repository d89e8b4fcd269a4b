"""Opens a delivery's rows in bronze as what its contract reads. Debezium's events are decoded on the way."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from goldseam.batch import SentFile
from goldseam.changes import markers
from goldseam.changes.debezium import Events
from goldseam.codes import Code, LoadError, suggestion
from goldseam.config.contract import Contract
from goldseam.contracts.binding import locate
from goldseam.contracts.inputs import Landed, inputs
from goldseam.engines.base import Cause, EngineError, Relation
from goldseam.lake.selection import Selection
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries
from goldseam.pipeline.bronze_rows import sent_files
from goldseam.pipeline.task import Task
from goldseam.state.batches import IN_BRONZE, Delivery


@dataclass(frozen=True)
class Opened:
    landed: Landed
    lacking: Mapping[str, Sequence[str]]
    """Columns that may not be absent, with the files in which no row has them."""
    passed_over: int = 0
    """Rows in bronze that are no change, and are left out of `landed`."""
    former_keys: Landed | None = None
    """Deletes that some of the rows imply."""
    source_tables: frozenset[str] = frozenset()


def contract_of(task: Task) -> Contract:
    assert task.entity.contract is not None
    return task.entity.contract


def bronze_of(task: Task) -> Table:
    bronze = task.tables.intact("bronze")
    if bronze is None:
        raise LoadError(Code.RAW_EMPTY, f"{task.name('bronze')} does not exist: nothing has landed yet.")
    return bronze


def open_rows(task: Task, contract: Contract, bronze: Table, delivery: Delivery) -> Opened:
    engine, sql, files = task.engine, task.engine.dialect, sent_files(delivery)
    if contract.changes == "debezium":
        events, landed = _events(task, contract, bronze, delivery)
        return Opened(landed, events.lacking, events.passed_over, events.former_keys, frozenset(events.tables))
    rows = deliveries.landed_rows(task, bronze, delivery)
    located = locate(engine, contract, files, rows, bronze.schema)
    envelope = markers.envelope(sql, contract.changes, files, bronze.schema) if contract.changes else None
    return Opened(
        Landed(rows, bronze.schema, inputs(sql, located.bound, files, bronze.schema), envelope), located.lacking
    )


def sent_alike(task: Task, contract: Contract, bronze: Table, among: Sequence[Delivery]) -> Iterator[Landed]:
    """Opens many deliveries, with one relation for all whose files were sent in one and the same way."""
    if contract.changes == "debezium":
        yield from (_events(task, contract, bronze, each)[1] for each in among)
        return
    engine = task.engine
    for group in groups_sent_alike(among):
        files, rows = files_and_rows(task, bronze, group)
        located = locate(engine, contract, files, rows, bronze.schema)
        yield Landed(rows, bronze.schema, inputs(engine.dialect, located.bound, files, bronze.schema))


def groups_sent_alike(among: Sequence[Delivery]) -> list[list[Delivery]]:
    """Groups deliveries so that within a group, a file's name stands for one way of sending."""
    alike = defaultdict[object, list[Delivery]](list)
    for place, each in enumerate(among):
        alike[next(iter(each.sent.alike)) if len(each.sent.alike) == 1 else place].append(each)
    return list(alike.values())


def files_and_rows(task: Task, bronze: Table, group: Sequence[Delivery]) -> tuple[dict[str, SentFile], Relation]:
    files = {name: file for each in group for name, file in sent_files(each).items()}
    return files, Selection(bronze, deliveries.live_rows_of_all(group)).relation(task.engine)


def require_known_fields(task: Task, contract: Contract, bronze: Table, columns: Collection[str]) -> None:
    """Raises if no event has ever had one of these columns, although some have rows: that is the contract's mistake."""
    never = {name for name in columns if not (contract.columns[name].sql or contract.columns[name].may_be_absent)}
    names: list[str] = []
    for delivery in reversed(deliveries.at_stage(task, *IN_BRONZE)):
        if never and delivery.rows:
            events, _ = _events(task, contract, bronze, delivery)
            never, names = never.difference(*events.found.values()), names or list(events.names)
    if never and names:
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract reads {', '.join(sorted(never))}, which no event has had.{suggestion(min(never), names)} "
            f"Their rows have: {', '.join(names[:30])}. Mend the name, or set `from:` or `may_be_absent`.",
        )


@contextmanager
def naming_faults_of_sql(task: Task, delivery: Delivery) -> Iterator[None]:
    try:
        yield
    except (EngineError, ValueError) as error:
        # It imports sqlglot, which a load without SQL does not need.
        from goldseam.contracts.validation import contract_faults

        if faults := [
            message for _, message in contract_faults(task.engine, contract_of(task), task.request.sql_dialect)
        ]:
            raise LoadError(Code.CFG_INVALID, f"{task.entity.file}: {' '.join(faults)}") from error
        if isinstance(error, EngineError) and error.cause is Cause.DATA:
            message = f"The contract's SQL failed on a row of batch {delivery.batch_id}; the event log has the cause."
            raise LoadError(Code.CFG_INVALID, message, str(error)) from error
        raise


def _events(task: Task, contract: Contract, bronze: Table, delivery: Delivery) -> tuple[Events, Landed]:
    events = Events(contract)
    return events, events.read(task.engine, deliveries.landed_rows(task, bronze, delivery), bronze.schema)
