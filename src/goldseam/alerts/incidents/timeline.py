"""All that depends on time, as one function of the state and the clock. It only fills the outbox."""

from collections import defaultdict
from datetime import timedelta

from goldseam.alerts import wording
from goldseam.alerts.context import Desk
from goldseam.alerts.impact import spec_of
from goldseam.alerts.incidents import lifecycle
from goldseam.alerts.routing import channels_for, channels_of
from goldseam.alerts.silences import is_quiet, is_silenced
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.state import digest_items, incidents, notifications
from goldseam.state.digest_items import DigestItem
from goldseam.state.incidents import Cause, Incident
from goldseam.state.notifications import Notification, SendStatus


def advance(desk: Desk) -> None:
    _clear_what_is_retired(desk)
    for incident in incidents.open_incidents(desk.connection):
        announce(desk, incident)
        _escalate(desk, incident)
    _say_what_is_resolved(desk)
    _send_digests(desk)


def announce(desk: Desk, incident: Incident) -> None:
    """Tells the owner, unless that has been done or must wait."""
    config, connection = desk.config, desk.connection
    if incident.announced_at or incident.due_at > desk.now or _is_looked_after(desk, incident):
        return
    if incident.urgent:
        channels = channels_for(config, incident, incident.owner)
        if not channels or _sleeps(desk, incident, incident.owner):
            return
        causes = incidents.open_causes(connection, incident_id=incident.incident_id)
        desk.queue(wording.opened(desk, incident, causes), channels, to_resolve=True)
        desk.drop_held(incident.incident_id)
    elif incident.owner and channels_of(config, incident.owner, urgent=False):
        shared = {name: getattr(incident, name) for name in ("code", "subject", "tables", "message", "next_command")}
        item = DigestItem(owner=incident.owner, incident_id=incident.incident_id, noted_at=desk.now, **shared)
        digest_items.insert(connection, item)
    else:
        return
    incidents.update(connection, incident.incident_id, announced_at=desk.now)


def _is_looked_after(desk: Desk, incident: Incident) -> bool:
    return incident.acknowledged_at is not None or is_silenced(desk.silenced, incident)


def _sleeps(desk: Desk, incident: Incident, owner: str | None) -> bool:
    return not incident.critical and is_quiet(desk.config, owner, desk.now)


def _escalate(desk: Desk, incident: Incident) -> None:
    """Each owner who was asked has their `escalate_after` to answer; then their `escalate_to` is asked."""
    config, asked = desk.config, [incident.owner, *incident.escalated_to]
    last = config.settings.owners.get(asked[-1] or "")
    if not incident.urgent or last is None or last.escalate_to is None or last.escalate_to in asked:
        return
    is_unreachable = not channels_for(config, incident, incident.owner)
    since = incident.escalated_at or incident.announced_at or (incident.opened_at if is_unreachable else None)
    if since is None or desk.now - since < last.escalate_after:
        return
    if _is_looked_after(desk, incident) or _sleeps(desk, incident, last.escalate_to):
        return
    causes = incidents.open_causes(desk.connection, incident_id=incident.incident_id)
    if all(cause.overtaken for cause in causes):
        return
    message = wording.escalated(desk, incident, causes, last.escalate_to)
    desk.queue(message, channels_for(config, incident, last.escalate_to), to_resolve=True)
    chain = [*incident.escalated_to, last.escalate_to]
    incidents.update(desk.connection, incident.incident_id, escalated_at=desk.now, escalated_to=chain)


def _say_what_is_resolved(desk: Desk) -> None:
    """Only to channels that did get the bad news, and so never before it."""
    connection, columns = desk.connection, notifications.notifications.c
    told = defaultdict[tuple[int, str], list[Notification]](list)
    for row in notifications.find(connection, columns.open_problem > "", status=SendStatus.SENT):
        if row.incident_id:
            told[row.incident_id, row.channel].append(row)
    for (incident_id, name), rows in told.items():
        incident, channel = incidents.get(connection, incident_id), desk.config.settings.channels.get(name)
        # Resolving a page wakes nobody, and stops the pager's own escalation.
        may_wake = channel is not None and channel.type != "pagerduty"
        if incident.resolved_at is None or (may_wake and _sleeps(desk, incident, rows[0].owner)):
            continue
        message = wording.resolved(desk, incident, lifecycle.causes_of(desk, incident_id), rows[0].owner)
        desk.queue(message, [name] if channel else [])
        for row in rows:
            notifications.update(connection, row, open_problem=None)


def _send_digests(desk: Desk) -> None:
    by_owner = defaultdict[str, list[DigestItem]](list)
    for item in digest_items.ready(desk.connection):
        by_owner[item.owner].append(item)
    for name, items in by_owner.items():
        owner = desk.config.settings.owners.get(name)
        gathers_for = (owner.digest_every if owner else None) or timedelta()
        is_gathering = bool(gathers_for) and desk.now - items[0].noted_at < gathers_for
        if not is_gathering and not is_quiet(desk.config, name, desk.now):
            desk.queue(wording.digest(desk.config, name, items), channels_of(desk.config, name, urgent=False))
            digest_items.remove(desk.connection, items)


def _clear_what_is_retired(desk: Desk) -> None:
    """What will never run again can never recover."""
    for cause in incidents.open_causes(desk.connection):
        if why := _why_retired(desk.config, cause):
            lifecycle.clear(desk, [cause], why)


def _why_retired(config: ProjectConfig, cause: Cause) -> str | None:
    if cause.task is None:
        is_gone = cause.code == Code.OPS_NOTIFY and cause.subject not in config.settings.channels
        return "the channel was removed" if is_gone else None
    if spec := spec_of(config, cause.task):
        return None if spec.enabled else f"{cause.task} was parked"
    job = config.jobs.get(cause.subject)
    # A file with a mistake is left out of the config too, and its tasks are not gone.
    return None if config.errors or (job and cause.task in job.tasks) else f"{cause.task} was removed"
