"""The console's words for states, numbers, times and addresses."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from goldseam.config.durations import format_duration
from goldseam.reports.passes import Pass
from goldseam.state.task_runs import AttemptRecord, RecentRun, TaskRun, TaskState
from goldseam.state.times import is_ahead

SEVERITY = ("excluded", "ok", "waiting", "warn", "canceled", "running", "blocked", "failed")
"""The display states, mildest first."""

INCIDENT_FILTERS = {
    "still_open": "still open",
    "assigned_to": "owned by {}",
    "unassigned": "owned by nobody",
    "task": "of {}",
    "code": "with the code {}",
    "from": "opened from {}",
    "to": "opened until {}",
}
"""How Incidents names each field of its query string, with a place for the value."""

_TONES = {"broken": "failed", "incomplete": "warn", "stale": "warn", "behind": "warn"}
_LABELS = {"ok": "OK", "warn": "WARN", "failed": "FAILED", "new": "Never run"}


def display_state(task: TaskRun | AttemptRecord | RecentRun) -> str:
    """Returns the one word of `SEVERITY` that a task or an attempt is shown with."""
    if task.status:
        return task.status.lower()
    if task.state == TaskState.RUNNING:
        return "running" if getattr(task, "started_at", None) else "waiting"
    return "blocked" if task.state == TaskState.UPSTREAM_FAILED else str(task.state)


def pass_state(each: Pass) -> str:
    """Returns the one word of `SEVERITY` that a pass is shown with. A run is shown with that of its last pass."""
    return "canceled" if each.was_canceled else (each.status or "running").lower()


def task_dates(tasks: Sequence[TaskRun]) -> dict[int, str]:
    """Returns the date of each task that the run has for more than one, by its position."""
    times = Counter(task.task for task in tasks)
    return {task.position: str(task.snapshot_date) for task in tasks if task.snapshot_date and times[task.task] > 1}


def label(word: str) -> str:
    return _LABELS.get(word.lower()) or word.replace("_", " ").replace("-", " ").capitalize()


def tone(word: str) -> str:
    """Returns the stylesheet's class for a state."""
    return _TONES.get(word, word.lower())


def count(number: float | None) -> str:
    return "" if number is None else f"{number:,.0f}"


def short_count(number: float) -> str:
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{unit}"
    return f"{number:g}"


def percent(ratio: float) -> str:
    return f"{float(ratio) * 100:.3g}%"


def duration(length: timedelta | None) -> str:
    if length is None:
        return "–"
    minutes = length / timedelta(minutes=1)
    return format_duration(timedelta(minutes=round(minutes)) if minutes > 5 else length)


def age(moment: datetime, now: datetime) -> str:
    """Says how long ago something happened. Minutes will do, since a page is read for longer than a second.

    It may have happened while the page was being made, or on a host whose clock is a little ahead.
    """
    if is_ahead(moment, now):
        return wait(moment, now)
    length = _whole_minutes(max(now - moment, timedelta()))
    return f"{format_duration(length)} ago" if length else "just now"


def wait(moment: datetime, now: datetime) -> str:
    """Says how far off a time to come is."""
    length = _whole_minutes(max(moment - now, timedelta()))
    return f"in {format_duration(length)}" if length else "within a minute"


def _whole_minutes(length: timedelta) -> timedelta:
    return length - length % timedelta(minutes=1)


def day_and_time(local: datetime, this_year: int, clock: str = "%H:%M") -> str:
    """Names a local time. It gets its year if that is another, and its zone in the hour that comes twice."""
    year = "" if local.year == this_year else f" {local.year}"
    is_repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return f"{local.day} {local:%b}{year}, {local:{clock}}" + (f" {local.tzname()}" if is_repeated else "")


def address(section: str, name: object) -> str:
    return f"/{section}/{quote(str(name), safe='')}"
