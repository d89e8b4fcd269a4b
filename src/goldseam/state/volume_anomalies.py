"""Row counts that fell outside their predicted range."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import BigInteger, Column, Date, String, Table

from goldseam.state.metadata import Instant, Records, metadata

LAST_24_HOURS = "last 24 hours"


@dataclass(frozen=True)
class Anomaly:
    table_name: str
    """With its schema."""
    day: date
    batch_id: str
    """A batch, a watched table's version, or `LAST_24_HOURS`. A rerun replaces its row."""
    source_name: str
    row_count: int
    low: int
    expected: int
    high: int
    direction: str
    detected_at: datetime
    run_id: str | None = None


volume_anomalies = Records(
    Anomaly,
    Table(
        "volume_anomalies",
        metadata,
        Column("table_name", String, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("batch_id", String, primary_key=True),
        Column("source_name", String, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("row_count", "low", "expected", "high")),
        Column("direction", String, nullable=False),
        Column("detected_at", Instant, nullable=False),
        Column("run_id", String, index=True),
    ),
)
