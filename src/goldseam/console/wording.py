"""The console's words for states, numbers, times and addresses."""

from datetime import datetime, timedelta
from urllib.parse import quote

from goldseam.config.durations import format_duration
from goldseam.state.task_runs import AttemptRecord, RecentRun, TaskRun, TaskState

SEVERITY = ("excluded", "ok", "waiting", "warn", "canceled", "running", "blocked", "failed")
"""The display states, mildest first."""

_TONES = {"broken": "failed", "incomplete": "warn", "stale": "warn", "behind": "warn"}
_LABELS = {"ok": "OK", "warn": "WARN", "failed": "FAILED", "new": "Never run"}


def display_state(task: TaskRun | AttemptRecord | RecentRun) -> str:
    """Returns the one word of `SEVERITY` that a task or an attempt is shown with."""
    if task.status:
        return task.status.lower()
    if task.state == TaskState.RUNNING:
        return "running" if getattr(task, "started_at", None) else "waiting"
    return "blocked" if task.state == TaskState.UPSTREAM_FAILED else str(task.state)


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
    """Says how long ago a time is, or how far off. Minutes will do, since a page is read for longer than a second."""
    minutes = abs(now - moment) // timedelta(minutes=1)
    if not minutes:
        return "just now" if moment <= now else "within a minute"
    length = format_duration(timedelta(minutes=minutes))
    return f"{length} ago" if moment <= now else f"in {length}"


def address(section: str, name: object) -> str:
    return f"/{section}/{quote(str(name), safe='')}"
