"""The scheduler's health, and the heartbeat by which an outside service notices when ticks stop."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from goldseam.alerts.channels.base import SendError, Sending
from goldseam.alerts.channels.posting import refusal
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.http import is_loopback
from goldseam.state import schedule
from goldseam.state.times import is_ahead
from goldseam.workspace import Workspace

TIMEOUT_SECONDS = 5.0

_LEAST_GAP = timedelta(minutes=10)
_AFTER_ONE_TICK = timedelta(minutes=90)


@dataclass(frozen=True)
class SchedulerHealth:
    last_tick_at: datetime | None
    has_stopped: bool
    """Something is scheduled, and the next tick is well overdue by the pace of the last two."""
    is_needed: bool
    """The project has a `freshness`, a trigger or a watched table."""
    message: str
    trouble: str | None = None
    """What the last tick could not do."""


def scheduler_health(workspace: Workspace, config: ProjectConfig | None = None) -> SchedulerHealth:
    config = config or workspace.config
    with workspace.store.reading() as connection:
        return health_of(connection, config, workspace.clock())


def health_of(connection: Connection, config: ProjectConfig, now: datetime) -> SchedulerHealth:
    """Returns when the last tick was, and whether ticks have stopped."""
    last = schedule.ticks.get(connection, duty=schedule.TICK)
    is_needed = (
        any(load.freshness for load in config.loads.values())
        or any(job.trigger and job.enabled for job in config.jobs.values())
        or bool(config.settings.watch)
    )
    remedy = " Run `goldseam serve` with its scheduler, or call `goldseam tick` every few minutes."
    if last is None:
        return SchedulerHealth(None, False, is_needed, "The scheduler has never ticked." + remedy * is_needed)
    if is_ahead(last.done_at, now):
        message = f"The last tick is dated {config.local_time(last.done_at)}, so its clock or this one is wrong."
        return SchedulerHealth(last.done_at, is_needed, is_needed, message + remedy * is_needed, last.trouble)
    gap = now - last.done_at
    pace = _AFTER_ONE_TICK if last.gap_seconds is None else timedelta(seconds=2.5 * last.gap_seconds)
    has_stopped = is_needed and gap > max(pace, _LEAST_GAP)
    ago = f"{format_duration(gap)} ago."
    message = (
        f"The scheduler has stopped: its last tick was {ago}{remedy}" if has_stopped else f"The last tick was {ago}"
    )
    return SchedulerHealth(last.done_at, has_stopped, is_needed, message, last.trouble)


def send_heartbeat(config: ProjectConfig) -> str | None:
    """Calls `heartbeat_url`, and returns why that failed, if it did. The reason never holds the URL."""
    url = config.settings.heartbeat_url
    if unset := config.unset_under("heartbeat_url"):
        return f"heartbeat_url was not called: {', '.join(unset)} is not set."
    if not url:
        return None
    if not url.strip().lower().startswith(("http://", "https://")):
        return "heartbeat_url is not an http:// or https:// address."
    try:
        _get(url.strip())
    except SendError as error:
        return f"heartbeat_url could not be called: {error.reason}."
    return None


def _get(url: str) -> None:
    import httpx

    def call(sending: Sending) -> None:
        is_local = is_loopback(httpx.URL(url).host)
        with httpx.stream("GET", url, timeout=sending.timeout_seconds, trust_env=not is_local) as reply:
            if not reply.is_success:
                raise refusal(reply.status_code)

    Sending(call, TIMEOUT_SECONDS).complete()
