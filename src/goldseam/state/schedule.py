"""What the scheduler remembers. Each table holds the present only, so a tick costs the same after years of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from sqlalchemy import JSON, Column, Date, Integer, String, Table

from goldseam.state.records import Instant, Records, metadata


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
    """In a row."""


@dataclass(frozen=True)
class LoadBookmark:
    task: str
    newest_day: date
    """The latest snapshot date that has been tried."""
    round_at: datetime | None = None
    """When the present was last loaded, or was due and failed. Freshness counts from here."""


@dataclass(frozen=True)
class OwedDay:
    """A snapshot date that was missed or that failed."""

    task: str
    day: date
    failures: int = 0
    late_failures: int = 0
    """Those since a newer date was tried."""
    code: str | None = None
    tried_at: datetime | None = None
    definition: str | None = None
    """A hash of the load's file at that time."""
    files: str | None = None
    """A hash of the names, sizes and times of the files that it failed on."""


@dataclass(frozen=True)
class PendingRepair:
    run_id: str
    since: datetime


bookmarks = Records(
    Bookmark,
    Table(
        "schedule_marks",
        metadata,
        Column("subject", String, primary_key=True),
        Column("trigger", String, nullable=False),
        Column("covered_until", Instant),
        Column("seen", JSON, nullable=False),
        Column("definition", String),
        Column("run_id", String),
        Column("started_at", Instant),
        Column("ended_at", Instant),
        Column("failures", Integer, nullable=False),
    ),
)
load_bookmarks = Records(
    LoadBookmark,
    Table(
        "load_marks",
        metadata,
        Column("task", String, primary_key=True),
        Column("newest_day", Date, nullable=False),
        Column("round_at", Instant),
    ),
)
owed_days = Records(
    OwedDay,
    Table(
        "owed_days",
        metadata,
        Column("task", String, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("failures", Integer, nullable=False),
        Column("late_failures", Integer, nullable=False),
        Column("code", String),
        Column("tried_at", Instant),
        Column("definition", String),
        Column("files", String),
    ),
)
pending_repairs = Records(
    PendingRepair,
    Table(
        "pending_repairs",
        metadata,
        Column("run_id", String, primary_key=True),
        Column("since", Instant, nullable=False),
    ),
)
