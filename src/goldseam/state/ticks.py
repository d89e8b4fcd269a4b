"""When the scheduler last ticked, and when it last did each duty that costs too much for every tick."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from goldseam.state.records import Records

TICK = "tick"


@dataclass(frozen=True)
class DutyRecord:
    duty: str
    done_at: datetime
    gap_seconds: float | None = None
    """The time since it was done before."""
    trouble: str | None = None


ticks = Records(DutyRecord, "ticks", key=["duty"], text=["trouble"])


def record(connection: Connection, duty: str, now: datetime, trouble: str | None = None) -> None:
    before = ticks.get(connection, duty=duty)
    gap = abs(now - before.done_at).total_seconds() if before else None
    ticks.save(connection, DutyRecord(duty, now, gap, trouble))


def claim(connection: Connection, duty: str, now: datetime, every: timedelta) -> bool:
    """Claims a duty that is due. Returns True for one caller in each interval."""
    before = ticks.get(connection, duty=duty)
    if before is None:
        ticks.add(connection, DutyRecord(duty, now))
        return True
    is_due = abs(now - before.done_at) >= every
    return is_due and ticks.change(connection, {"done_at": now}, duty=duty, done_at=before.done_at)
