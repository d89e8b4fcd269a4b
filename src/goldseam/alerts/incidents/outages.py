"""Outages: failures of several loads that have one cause, because the loads share a lake or a server."""

from collections.abc import Hashable
from datetime import timedelta
from urllib.parse import urlsplit

from goldseam.alerts.context import AlertContext
from goldseam.codes import Code
from goldseam.config.project import ProjectConfig
from goldseam.state import incidents
from goldseam.state.incidents import Cause, Incident

JOINS_WITHIN = timedelta(minutes=15)
"""How long an outage takes in more loads. One that fails later is news: it has spread, or this is another."""


def outage_of(context: AlertContext, cause: Cause, owner: str | None, *, critical: bool) -> Incident | None:
    """Returns the open incident that this cause's load has joined, or should join."""
    if cause.task is None:
        return None
    alike = incidents.open_incidents(context.connection, code=cause.code, owner=owner)
    own = {
        each.incident_id for each in incidents.open_causes(context.connection, code=cause.code, subject=cause.subject)
    }
    joined = [each for each in alike if each.incident_id in own]
    fresh = [each for each in alike if abs(context.now - each.opened_at) <= JOINS_WITHIN]
    # What has gone out as an ordinary alert cannot speak for a critical load.
    fresh = [each for each in fresh if each.critical or not critical or each.announced_at is None]
    return next(iter(joined or [each for each in fresh if may_spread(context.config, each, cause.task)]), None)


def may_spread(config: ProjectConfig, incident: Incident, to_task: str) -> bool:
    shared = shared_by(config, incident.code, to_task)
    return shared is not None and any(shared_by(config, incident.code, task) == shared for task in incident.tasks)


def shared_by(config: ProjectConfig, code: str, task: str | None) -> Hashable:
    """Returns the lake or server that a task needs and the code says is broken, or None if nothing is shared."""
    if code in (Code.OPS_STORAGE, Code.CFG_STATE):
        return "the lake" if config.spec(task or "") else None
    spec = config.entities.get(task or "")
    if spec is None or code not in (Code.RAW_UNREACHABLE, Code.RAW_DENIED):
        return None
    server = _server(getattr(spec.connection, "url", None) or getattr(spec.connection, "root", ""))
    # A server may refuse one account and serve the others.
    return server and spec.connection.model_dump_json() if code == Code.RAW_DENIED else server


def _server(address: str) -> str | None:
    try:
        return urlsplit(address).netloc.rpartition("@")[2].lower() or None
    except ValueError:
        return None
