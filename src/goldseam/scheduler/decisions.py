"""What the scheduler decides about one load, model or job, and what one tick did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal

from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.codes.phrases import listed
from goldseam.runner.plan import RunRequest
from goldseam.runner.results import RunResult
from goldseam.state.schedule import Bookmark, OwedDay

Kind = Literal["load", "model", "job"]


class Why(StrEnum):
    DUE = "due"
    CATCH_UP = "catch_up"
    RETRY = "retry"
    INPUTS_CHANGED = "inputs_changed"
    REPAIR = "repair"

    STILL_FRESH = "still_fresh"
    NOT_YET = "not_yet"
    UNCHANGED = "unchanged"
    WAITING = "waiting"
    BACKING_OFF = "backing_off"
    ALREADY_RUNNING = "already_running"
    LOCKED = "locked"
    LEFT_TO_JOB = "left_to_job"
    NOT_SCHEDULED = "not_scheduled"
    BROKEN = "broken"

    NO_REPAIR_NEEDED = "no_repair_needed"
    TELL_OWNER = "tell_owner"


@dataclass(frozen=True)
class Start:
    """A run to begin, and what is recorded together with its beginning."""

    request: RunRequest
    slot: str
    mark: Bookmark
    owed: Sequence[OwedDay] = ()


@dataclass(frozen=True)
class Decision:
    kind: Kind
    target: str
    why: Why
    reason: str
    at: datetime | None = None
    """When it became due, or will; None where time does not decide."""
    start: Start | None = None
    run_id: str | None = None
    """The failed run that this is about."""
    tasks: frozenset[str] = frozenset()
    locks: frozenset[str] = frozenset()

    @property
    def runs(self) -> bool:
        return self.start is not None or self.why is Why.REPAIR

    def to_json(self) -> dict[str, Any]:
        shown = {"kind": self.kind, "target": self.target, "due": self.runs, "why": self.why, "reason": self.reason}
        return {**shown, "at": self.at, "tasks": sorted(self.tasks) if self.runs else [], "run_id": self.run_id}


def slot_after(bookmark: Bookmark) -> str:
    """Named for the run before it, so that two schedulers agree on it whatever their clocks say."""
    return f"{bookmark.subject}@{f'after-{bookmark.run_id}' if bookmark.run_id else 'first'}"


def subject_of(slot: str) -> str:
    return slot.rpartition("@")[0]


def backoff(failures: int, first: timedelta, longest: timedelta) -> timedelta:
    return min(first * (1 << min(max(failures - 1, 0), 20)), longest)


def some(names: Sequence[object]) -> str:
    return listed(names, 3)


@dataclass
class TickReport:
    at: datetime
    dry_run: bool = False
    decisions: list[Decision] = field(default_factory=list)
    """As they stood when the tick began."""
    started: list[Decision] = field(default_factory=list)
    """With what became due as runs ended, such as models."""
    runs: list[RunResult] = field(default_factory=list)
    """Those that have ended since the tick before."""
    findings: list[Finding] = field(default_factory=list)
    trouble: list[str] = field(default_factory=list)
    """What the tick itself could not do."""

    @property
    def failed(self) -> bool:
        return any(run.failed for run in self.runs) or bool(self.findings)

    def to_json(self) -> dict[str, Any]:
        findings = [
            {name: getattr(each, name) for name in ("code", "subject", "tables", "message")} for each in self.findings
        ]
        return {**vars(self), "findings": findings}
