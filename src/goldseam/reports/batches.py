"""An entity's batches with what became of each, and the deletes that have not reached silver."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from goldseam.codes import Code, Status, UsageError, unknown
from goldseam.codes.outcome import Outcome
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.contracts.verdict import REJECTED_DELETE
from goldseam.reports.paging import PAGE_SIZE, Page, page_of
from goldseam.runner.targets import find_entity
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage
from goldseam.workspace import Workspace

STAGES = ("accepted", "failed", "waiting", "dismissed", "retracted", "expired", "replaced")


@dataclass(frozen=True)
class BatchReport:
    """A batch as it stands. While a resend has failed or was set aside, each of its deliveries has a report."""

    batch_id: str
    delivery: int
    stage: str
    """Accepted, failed, waiting (to be checked), dismissed, retracted, expired, or replaced by a later batch."""
    reason: str | None
    """Why it was dismissed or retracted."""
    status: str | None
    """That of its last check, as are the code, the message and the counts of rejects and deletes."""
    code: str | None
    message: str
    run_id: str
    """The run that last checked it, or else the one that landed it."""
    landed_at: datetime | None
    total_rows: int
    rejected_rows: int
    deleted_rows: int
    erased_rows: int
    rejected_deletes: int
    deletes_wait: bool
    is_in_bronze: bool
    """Whether bronze still has it, so that it can be replayed."""

    @property
    def is_stopped_for_deletes(self) -> bool:
        return self.stage == "failed" and self.code == Code.RAW_DELETES


@dataclass(frozen=True)
class DeletesReport:
    stopped: Sequence[BatchReport]
    """The latest batches that RAW-DELETES keeps out of silver."""
    waiting: BatchReport | None
    """The newest accepted batch, if it could delete nothing, so that its deletes wait for a later one."""
    rejected: Sequence[BatchReport]
    """Those of the latest accepted batches that have deletes in quarantine."""


def batch_history(workspace: Workspace, table: str, *, batch: str, stage: str, page: int) -> Page[BatchReport]:
    config = workspace.config
    spec = find_entity(config, table)
    its_id = batches.batches.c.batch_id
    # Only the range can use the index.
    wanted = [its_id.between(batch, f"{batch}z"), its_id.startswith(batch, autoescape=True)] if batch else []
    wanted += [_is_at(spec, stage)] if stage else []
    with workspace.store.reading() as connection:
        shown = page_of(range(batches.count_listed(connection, spec.table, *wanted)), page)
        return shown.holding(_reports(connection, config, spec, *wanted, skip=shown.skipped))


def latest_batches(connection: Connection, config: ProjectConfig, spec: EntitySpec) -> list[BatchReport]:
    return _reports(connection, config, spec)


def deletes_report(
    connection: Connection, config: ProjectConfig, spec: EntitySpec, latest: Sequence[BatchReport]
) -> DeletesReport | None:
    contract = spec.contract
    if contract is None or not (contract.deletes or contract.changes):
        return None
    newest = [
        _report(config, spec, each) for each in batches.at_stage(connection, spec.table, Stage.ACCEPTED, newest=1)
    ]
    landed = batches.landed(connection, spec.table, unchecked_only=False)
    stopped = [each for each in (_report(config, spec, each) for each in landed[::-1]) if each.is_stopped_for_deletes]
    if newest and spec.mode == "snapshot" and contract.deletes_missing and contract.write != "history":
        # A later snapshot has said which keys there are.
        stopped = [each for each in stopped if each.batch_id >= newest[0].batch_id]
    return DeletesReport(
        stopped[:PAGE_SIZE],
        next((each for each in newest if each.deletes_wait), None),
        [each for each in latest if each.stage == "accepted" and each.rejected_deletes],
    )


def _reports(
    connection: Connection, config: ProjectConfig, spec: EntitySpec, *conditions: Any, skip: int = 0
) -> list[BatchReport]:
    found = batches.listing(connection, spec.table, *conditions, limit=PAGE_SIZE, skip=skip)
    return [_report(config, spec, each) for each in found]


def _report(config: ProjectConfig, spec: EntitySpec, delivery: Delivery) -> BatchReport:
    outcome, reason = delivery.outcome, delivery.dismissed_reason
    counted = outcome or Outcome.ok("")
    is_purged = delivery.stage == Stage.RETRACTED and not delivery.parts
    return BatchReport(
        batch_id=str(delivery.batch_id),
        delivery=delivery.number,
        stage=_stage_of(spec, delivery),
        reason=reason and config.redact(reason),
        status=outcome.status if outcome else None,
        code=outcome.code if outcome else None,
        message=config.redact(counted.message),
        run_id=delivery.checked_by or delivery.run_id,
        landed_at=delivery.landed_at,
        total_rows=counted.total_rows or delivery.rows + delivery.erased_rows,
        rejected_rows=counted.rejected_rows,
        deleted_rows=counted.deleted_rows,
        erased_rows=delivery.erased_rows,
        rejected_deletes=counted.rules.get(REJECTED_DELETE, 0),
        deletes_wait=counted.deletes_wait,
        is_in_bronze=delivery.stage in batches.IN_BRONZE and not is_purged,
    )


def _stage_of(spec: EntitySpec, delivery: Delivery) -> str:
    """Returns a delivery's word of `STAGES`. With no contract, readers have a batch as soon as bronze does."""
    if delivery.stage != Stage.LANDED:
        return "replaced" if delivery.stage == Stage.RETIRING else str(delivery.stage)
    if delivery.outcome and delivery.outcome.status is Status.FAILED:
        return "failed"
    return "waiting" if spec.contract else "accepted"


def _is_at(spec: EntitySpec, stage: str) -> Any:
    """Returns `_stage_of` as a condition."""
    if stage not in STAGES:
        raise UsageError(unknown("stage", stage, STAGES))
    column = batches.batches.c
    is_landed, has_failed = column.stage == Stage.LANDED, column.status.is_not_distinct_from(Status.FAILED)
    if stage == "failed":
        return is_landed & has_failed
    is_stored = column.stage.in_([Stage.RETIRING, stage] if stage == "replaced" else [stage])
    return is_stored | (is_landed & ~has_failed) if stage == ("waiting" if spec.contract else "accepted") else is_stored
