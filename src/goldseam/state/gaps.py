"""The batches that tables lack, and those that a person has given up."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import Connection, Index

from goldseam.batch import BatchId
from goldseam.state.records import Records


@dataclass(frozen=True)
class Gap:
    table_name: str
    """Without a schema. Like its batches, a table keeps its gaps when its load is renamed."""
    batch_id: str
    """An increment that landed has its own id. One that did not has only its date."""
    task: str
    since: datetime
    run_id: str | None = None
    """The run whose repair would close it. None if no run has failed for it."""
    code: str | None = None
    own_command: str | None = None
    """What its failure said to do, if that was more than to look."""
    has_landed: bool = False
    """Bronze has it, so it can be replayed."""
    is_resend: bool = False
    """Readers have an earlier delivery of the batch."""
    dismissed_at: datetime | None = None
    dismissed_by: str | None = None
    dismissed_reason: str | None = None

    @property
    def day(self) -> date:
        return BatchId.parse(self.batch_id).day


gaps = Records(
    Gap, "gaps", Index(None, "dismissed_at"), key=["table_name", "batch_id"], text=["own_command", "dismissed_reason"]
)


def undismissed(connection: Connection) -> dict[str, list[Gap]]:
    """Returns the open gaps by table, oldest batch first."""
    found: dict[str, list[Gap]] = {}
    for gap in sorted(gaps.find(connection, dismissed_at=None), key=lambda gap: gap.batch_id):
        found.setdefault(gap.table_name, []).append(gap)
    return found
