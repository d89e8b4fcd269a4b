"""The console's words for states, numbers, times and addresses."""

from datetime import datetime, timedelta
from typing import Protocol
from urllib.parse import quote

from goldseam.config.durations import format_duration
from goldseam.state.task_runs import TaskState

SEVERITY = {
    name: rank
    for rank, name in enumerate(("excluded", "ok", "waiting", "warn", "canceled", "running", "blocked", "failed"))
}

_LABELS = {"ok": "OK", "warn": "WARN", "failed": "FAILED", "new": "Never run"}
_TONES = {"stale": "warn"}


class _Ending(Protocol):
    @property
    def state(self) -> str: ...

    @property
    def status(self) -> str | None: ...


def standing(task: _Ending) -> str:
    """One word for a task or an attempt: a key of `SEVERITY`."""
    if task.status:
        return task.status.lower()
    if task.state == TaskState.RUNNING:
        return "running" if getattr(task, "started_at", None) else "waiting"
    return "blocked" if task.state == TaskState.UPSTREAM_FAILED else str(task.state)


def label(word: str) -> str:
    return _LABELS.get(word.lower()) or word.replace("_", " ").replace("-", " ").capitalize()


def tone(word: str) -> str:
    """The stylesheet's class."""
    return _TONES.get(word, word).lower()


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
    """To the minute, since a page is read for longer than a second."""
    minutes = abs(now - moment) // timedelta(minutes=1)
    if not minutes:
        return "just now" if moment <= now else "within a minute"
    length = format_duration(timedelta(minutes=minutes))
    return f"{length} ago" if moment <= now else f"in {length}"


def address(section: str, name: object) -> str:
    return f"/{section}/{quote(str(name), safe='')}"
