"""Each table's condition as it was last worked out, for those who read `control.table_status`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from goldseam.state.records import Records


@dataclass(frozen=True)
class StatusRow:
    table_name: str
    task: str
    domain: str | None
    owner: str | None
    condition: str
    summary: str
    data_up_to: date | None
    missing_batches: Sequence[str]
    behind: Sequence[str]
    row_count: int | None
    succeeded_at: datetime | None
    late_after: datetime | None
    endorsement: str | None
    endorsement_lapsed: bool
    changed_at: datetime


status_rows = Records(StatusRow, "table_status", key=["table_name"], text=["summary"], big=["row_count"])
