"""Notices that the state store or the lake was restored from a backup, so that each tells another story.

The check reads only the commits after the version on record. Usually there are none.
"""

from collections.abc import Callable

from sqlalchemy import Connection

from goldseam.codes import Code, LoadError
from goldseam.config.names import without_schema
from goldseam.config.specs import EntitySpec
from goldseam.lake.table import STAMP, Table
from goldseam.pipeline.receipts import landed_receipts
from goldseam.pipeline.removals import REMOVALS
from goldseam.pipeline.tables import LockedTables
from goldseam.state import batches, runs, tables
from goldseam.state.batches import Delivery, Stage
from goldseam.state.tables import TableRecord

_PAST_SILVER = (Stage.ACCEPTED, Stage.EXPIRED, Stage.RETIRING, Stage.REPLACED)


def require_in_step(locked: LockedTables) -> None:
    """Raises if the lake has batches that the store never saw, or has gone back behind what the store knows."""
    spec = locked.spec
    if not isinstance(spec, EntitySpec):
        return
    bronze = locked.writable("bronze")
    with locked.store.reading() as connection:
        records = tables.records(connection, [f"bronze.{spec.table}", f"silver.{spec.table}"])
        of_bronze, of_silver = records.get(f"bronze.{spec.table}"), records.get(f"silver.{spec.table}")
        silver = locked.peek("silver")
        if of_bronze and (_went_back(bronze, of_bronze) or (bronze is None and silver is None and of_silver)):
            raise _needs_adopting(f"{of_bronze.name} is older than the state store says, as when the lake is restored.")
        for table, record, agrees in ((bronze, of_bronze, _has_landed), (silver, of_silver, _is_published)):
            if table is not None:
                _require_commits_known(connection, table, record, agrees)
        if bronze and of_bronze and _log_has_gap(bronze, of_bronze):
            if (bronze.mark(REMOVALS) or 0) > of_bronze.version:
                raise _unseen(f"{bronze.name} has had an erasure or an expiry")
            _require_receipts_known(connection, bronze, spec.table)


def require_known_batches(locked: LockedTables) -> None:
    """Raises if bronze has a batch that the store lacks. It reads every receipt, and so finds an old gap too."""
    if bronze := locked.peek("bronze"):
        with locked.store.reading() as connection:
            _require_receipts_known(connection, bronze, locked.spec.table)


def knows_every_receipt(connection: Connection, bronze: Table, table: str) -> bool:
    """Tells whether the store has each delivery that landed, and each dismissal and retraction."""
    known = _known(connection, table)
    return all(
        each.key in known and (each.stage == Stage.LANDED or known[each.key].stage != Stage.LANDED)
        for each in (receipt.delivery for receipt in landed_receipts(bronze))
    )


def _known(connection: Connection, table: str) -> dict[tuple[str, int], Delivery]:
    return {each.key: each for each in batches.find(connection, table) if _has_landed([each], each.number)}


def _require_receipts_known(connection: Connection, bronze: Table, table: str) -> None:
    known = _known(connection, table)
    for receipt in landed_receipts(bronze):
        if receipt.delivery.key not in known:
            raise _unseen(f"{bronze.name} has a delivery of batch {receipt.delivery.batch_id}")


def _went_back(table: Table | None, record: TableRecord) -> bool:
    return table is not None and table.id == record.table_id and table.version < record.version


def _log_has_gap(table: Table, record: TableRecord) -> bool:
    return table.version > record.version and table.log_entry(record.version + 1) is None


def _require_commits_known(
    connection: Connection, table: Table, record: TableRecord | None, agrees: Callable[[list[Delivery], int], bool]
) -> None:
    """Raises unless the store knows the run of each new commit, and each batch's newest mark.

    A run that it knows may still have gone on after the backup was taken.
    """
    seen = set()
    for entry in table.log(after=record.version if record and record.table_id == table.id else -1):
        stamp = entry.stamp or {}
        if record and "attempt_id" in stamp and not runs.with_ids(connection, [stamp["run_id"]]):
            raise _unseen(f"{table.name} has a commit of the run {stamp['run_id']}")
        for action in entry.of_kind("txn"):
            writer, _, batch_id = action["appId"].partition("/")
            if writer == STAMP and batch_id[:1].isdecimal() and batch_id not in seen:
                seen.add(batch_id)
                if not agrees(batches.of_batch(connection, without_schema(table.name), batch_id), action["version"]):
                    raise _unseen(f"{table.name} has a commit about batch {batch_id}")


def _has_landed(known: list[Delivery], mark: int) -> bool:
    return any(each.number == mark and (each.stage != Stage.PLANNED or each.unsettled) for each in known)


def _is_published(known: list[Delivery], mark: int) -> bool:
    """Tells whether the store agrees with silver's mark, or has announced a commit that may have set it."""
    if any(each.unsettled and each.stage != Stage.PLANNED for each in known):
        return True
    if mark == 0:
        return all(each.stage != Stage.ACCEPTED for each in known)
    return any(each.number == mark and each.stage in _PAST_SILVER for each in known)


def _unseen(what: str) -> LoadError:
    return _needs_adopting(f"{what} that the state store never saw, as when the store is restored from a backup.")


def _needs_adopting(fault: str) -> LoadError:
    message = f"{fault} Nothing was written. Adopting the lake brings the store in step with it."
    return LoadError(Code.CFG_STATE, message, next_command="goldseam adopt")
