"""The scheduler's records. Each table holds the present only, so a tick costs the same after years of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from goldseam.state.records import Records
from goldseam.state.times import is_ahead


@dataclass(frozen=True)
class Bookmark:
    """How far the scheduler has got with one load, model or job."""

    subject: str
    trigger: str = ""
    """The trigger that this bookmark was made under."""
    covered_until: datetime | None = None
    """No cron slot up to this time is run again."""
    seen: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    """The id and version of each table when the last run began."""
    definition: str | None = None
    """A hash of a model's YAML and SQL when its last run began."""
    run_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    failures: int = 0
    """The number of runs in a row that failed."""


@dataclass(frozen=True)
class LoadBookmark:
    task: str
    newest_day: date
    """The latest snapshot date that has been tried."""
    round_at: datetime | None = None
    """When the present was last loaded, or was due and failed. Freshness counts from here."""


@dataclass(frozen=True)
class OwedDay:
    """A snapshot date that was missed, that failed, or that was a holiday whose rows may still come."""

    task: str
    day: date
    failures: int = 0
    late_failures: int = 0
    """The failures since a newer date was tried."""
    code: str | None = None
    tried_at: datetime | None = None
    definition: str | None = None
    """A hash of the load's file at that time."""
    files: str | None = None
    """A hash of the names, sizes and times of the files that it failed on."""

    @property
    def is_day_of_rest(self) -> bool:
        """Tells whether it was tried and did not fail."""
        return self.tried_at is not None and not self.failures


@dataclass(frozen=True)
class PendingRepair:
    run_id: str
    since: datetime


bookmarks = Records(Bookmark, "schedule_marks", key=["subject"])
load_bookmarks = Records(LoadBookmark, "load_marks", key=["task"])
owed_days = Records(OwedDay, "owed_days", key=["task", "day"])
pending_repairs = Records(PendingRepair, "pending_repairs", key=["run_id"])


TICK = "tick"


@dataclass(frozen=True)
class DutyRecord:
    duty: str
    done_at: datetime
    gap_seconds: float | None = None
    """The time since it was done before."""
    trouble: str | None = None


ticks = Records(DutyRecord, "ticks", key=["duty"], text=["trouble"])


def record_tick(connection: Connection, now: datetime, trouble: str | None) -> None:
    before = ticks.get(connection, duty=TICK)
    gap = abs(now - before.done_at).total_seconds() if before and not is_ahead(before.done_at, now) else None
    ticks.save(connection, DutyRecord(TICK, now, gap, trouble))


def claim_duty(connection: Connection, duty: str, now: datetime, every: timedelta) -> bool:
    """Claims a duty that is due. Returns True for one caller in each interval."""
    before = ticks.get(connection, duty=duty)
    if before is None:
        ticks.add(connection, DutyRecord(duty, now))
        return True
    is_due = abs(now - before.done_at) >= every
    return is_due and ticks.change(connection, {"done_at": now}, duty=duty, done_at=before.done_at)
