"""The commands `ack`, `silence` and `unsilence`."""

from datetime import timedelta

from goldseam.alerts.dispatch import alert_context, dispatch
from goldseam.alerts.silences import silence_target
from goldseam.codes import UsageError
from goldseam.config.durations import as_duration
from goldseam.state import events, incidents, silences
from goldseam.state.events import Event
from goldseam.state.incidents import Incident
from goldseam.state.silences import Silence
from goldseam.workspace import Workspace, current_user

_LONGEST_SILENCE = timedelta(days=366)


def ack(workspace: Workspace, incident_id: int | str, *, by: str | None) -> Incident:
    """Acknowledges an incident, which stops its escalation. It stays open until it recovers."""
    with alert_context(workspace, workspace.config) as context:
        incident, by = incidents.get(context.connection, incident_id), context.clean(by or current_user())
        if incident.resolved_at:
            raise UsageError(f"Incident {incident.incident_id} is already resolved: {incident.resolved_by}.")
        if incident.acknowledged_at:
            return incident
        context.drop_held(incident.incident_id)
        said = f"Incident {incident.incident_id}, by {by}."
        events.log(context.connection, Event(context.now, incident.run_id, incident.subject, "acknowledged", said))
        return incidents.update(
            context.connection, incident.incident_id, acknowledged_at=context.now, acknowledged_by=by
        )


def silence(
    workspace: Workspace, target: str | int, duration: timedelta | str, reason: str, *, by: str | None
) -> Silence:
    """Silences a load, entity, model, job, code or incident for a while. What is still open afterwards is announced."""
    length = as_duration(duration)
    if not timedelta() < length <= _LONGEST_SILENCE:
        raise UsageError("A silence must be longer than nothing, and a year at most.")
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError("Give a reason that is not blank; it stays with the silence.")
    with alert_context(workspace, workspace.config) as context:
        name, by = silence_target(context, str(target)), context.clean(by or current_user())
        silence = Silence(name, context.clean(reason.strip()), by, context.now, context.now + length)
        silences.begin(context.connection, silence)
    return silence


def unsilence(workspace: Workspace, target: str | int, *, by: str | None) -> None:
    """Ends a silence now, and sends what it held back."""
    config = workspace.config
    with alert_context(workspace, config) as context:
        name = str(target) if str(target) in context.silenced else silence_target(context, str(target))
        if not silences.end(context.connection, name, context.now):
            raise UsageError(
                f"{name} is not silenced. Silenced now: {', '.join(sorted(context.silenced)) or 'nothing'}."
            )
        said = context.clean(f"By {by or current_user()}.")
        events.log(context.connection, Event(context.now, None, name, "unsilenced", said))
    dispatch(workspace, config)
