"""The life of an incident: its first cause opens it, like causes join it, and clearing the last resolves it."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from goldseam.alerts.context import AlertContext
from goldseam.alerts.impact import models_downstream, specs_behind
from goldseam.alerts.incidents.outages import outage_of
from goldseam.alerts.message import MessageKind
from goldseam.alerts.routing import channels_for
from goldseam.codes import LoadError, Urgency, UsageError, is_transient
from goldseam.codes.phrases import listed
from goldseam.config.specs import owner_of
from goldseam.state import incidents
from goldseam.state.incidents import Cause, Incident
from goldseam.state.outbox import Notification, SendStatus, notifications
from goldseam.state.runs import Run
from goldseam.state.times import is_ahead

AUTO_REPAIRS = 5
"""How often the scheduler repairs a run that failed for a transient code before anyone is told."""
BLIP = timedelta(minutes=2)
"""How long a channel or the state store may fail, while it will be tried again, before anyone is told."""


@dataclass(frozen=True)
class Finding:
    code: str
    subject: str
    """A table, a task, a load's key, a job or a channel. One incident stays open while it is reported."""
    tables: Sequence[str] = ()
    message: str = ""
    role: str | None = None
    """The role that is told. By default, the code's own."""
    owner: str | None = None
    """Its owner. By default, who holds the role for the subject or its first table, or else for the project."""
    critical: bool = False
    """It passes through quiet hours, as it also does when its table is `critical`."""
    next_command: str = ""
    """What to type next. By default, the command that shows the runbook."""
    run_id: str | None = None
    lock_holder: str | None = None

    @classmethod
    def of(cls, error: LoadError, subject: str, tables: Sequence[str] = (), run_id: str | None = None) -> "Finding":
        found = cls(error.code, subject, tables, error.message, run_id=run_id)
        return replace(found, next_command=error.next_command or "", lock_holder=error.lock_holder)


def awaits_repair(run: Run, code: str) -> bool:
    return run.slot is not None and is_transient(code) and run.repairs < AUTO_REPAIRS


@dataclass(frozen=True)
class Assignment:
    """The owner of a cause, and how soon they must hear of it."""

    role: str
    owner: str | None
    urgent: bool = True
    critical: bool = False
    wait: timedelta = timedelta()


def add_cause(context: AlertContext, cause: Cause, assignment: Assignment) -> Incident:
    connection = context.connection
    incidents.lock(connection)
    incident = _incident_for(context, cause, assignment)
    before = incidents.open_causes(connection, code=cause.code, subject=cause.subject, task=cause.task)
    own = [each for each in before if each.incident_id == incident.incident_id]
    same = next((each.cause_id for each in own if each.snapshot_date == cause.snapshot_date), 0)
    incidents.causes.save(connection, replace(cause, cause_id=same, incident_id=incident.incident_id))
    clear(context, [each for each in before if each not in own], f"it now belongs to {assignment.owner or 'nobody'}")
    causes = incidents.open_causes(connection, incident_id=incident.incident_id)
    summary = _summary(context, causes) | {"critical": assignment.critical}
    if cause.subject != incident.subject:
        # It is no longer one load's, which may therefore open another.
        subjects = sorted({each.subject for each in incidents.causes_of(connection, incident.incident_id)})
        summary |= {"subject": listed(subjects, 3), "open_key": f"outage {incident.incident_id}"}
        summary["critical"] |= incident.critical
    return incidents.update(connection, incident.incident_id, **summary)


def clear(context: AlertContext, causes: Sequence[Cause], by: str) -> None:
    """Clears causes, and resolves each incident that has none left."""
    connection = context.connection
    for cause in causes:
        incidents.causes.update(connection, replace(cause, cleared_at=context.now))
    for incident_id in dict.fromkeys(cause.incident_id for cause in causes):
        if left := incidents.open_causes(connection, incident_id=incident_id):
            incidents.update(connection, incident_id, **_summary(context, left))
        else:
            ending = _summary(context, incidents.causes_of(connection, incident_id))
            incidents.update(connection, incident_id, resolved_at=context.now, resolved_by=context.clean(by), **ending)
            context.drop_held(incident_id)


def report(
    context: AlertContext, code: str, findings: Iterable[Finding], scope: Collection[str] | None
) -> list[Incident]:
    by_subject: dict[str, Finding] = {}
    for finding in findings:
        if finding.code != code:
            raise UsageError(f"A finding of {finding.code} was reported among those of {code}.")
        earlier = by_subject.get(finding.subject)
        by_subject[finding.subject] = _joined(earlier, finding) if earlier else finding
    standing = [add_finding(context, finding) for finding in by_subject.values()]
    gone = [
        cause
        for cause in incidents.open_causes(context.connection, code=str(code), task=None)
        if cause.subject not in by_subject and (scope is None or cause.subject in scope)
    ]
    clear(context, gone, "the monitor no longer finds it")
    return standing


def add_finding(context: AlertContext, finding: Finding, wait: timedelta = timedelta()) -> Incident:
    config, code = context.config, str(finding.code)
    kind, specs = config.runbooks.spec(code), specs_behind(config, [finding.subject, *finding.tables])
    role = finding.role or kind.role_for(in_model=bool(specs) and specs[0].task in config.models)
    watch = config.watched.get(finding.subject)
    holder = (watch.owner if watch else None) or owner_of(specs[0].roles if specs else config.settings.roles, role)
    downstream = models_downstream(config, [finding.subject, *(spec.task for spec in specs)])
    cause = Cause(
        code=code,
        subject=context.clean(finding.subject),
        run_id=finding.run_id,
        message=context.clean(finding.message),
        next_command=context.clean(finding.next_command or f"goldseam runbook {code}"),
        lock_holder=finding.lock_holder,
        tables=list(finding.tables),
        impact=downstream,
        seen_at=context.now,
    )
    critical = finding.critical or any(spec.critical for spec in specs)
    return add_cause(
        context, cause, Assignment(str(role), finding.owner or holder, kind.urgency is Urgency.URGENT, critical, wait)
    )


def _joined(first: Finding, second: Finding) -> Finding:
    tables = list(dict.fromkeys([*first.tables, *second.tables]))
    message = f"{first.message}\n{second.message}"
    return replace(first, tables=tables, message=message, critical=first.critical or second.critical)


def _incident_for(context: AlertContext, cause: Cause, assignment: Assignment) -> Incident:
    due_at = context.now + assignment.wait
    alike = {"subject": cause.subject, "code": cause.code, "owner": assignment.owner}
    outage = outage_of(context, cause, assignment.owner, critical=assignment.critical)
    found = [outage] if outage else incidents.open_incidents(context.connection, **alike)
    if found and (found[0].urgent or not assignment.urgent):
        return found[0]
    if found:
        # What was only a line in a digest has now failed a task.
        incident = incidents.update(
            context.connection, found[0].incident_id, urgent=True, announced_at=None, due_at=due_at
        )
    else:
        fresh = Incident(
            incident_id=0,
            code=cause.code,
            subject=cause.subject,
            role=assignment.role,
            owner=assignment.owner,
            urgent=assignment.urgent,
            first_run_id=cause.run_id,
            opened_at=context.now,
            due_at=due_at,
            dedup_key=f"goldseam-{uuid.uuid4().hex}",
        )
        incident = incidents.insert(context.connection, fresh)
    for channel in channels_for(context.config, incident, incident.owner) if incident.urgent else ():
        about: dict[str, Any] = {"incident_id": incident.incident_id, "code": cause.code, "owner": incident.owner}
        held = Notification(
            event=MessageKind.OPENED, channel=channel, status=SendStatus.HELD, queued_at=context.now, **about
        )
        notifications.insert(context.connection, held)
    return incident


def _summary(context: AlertContext, causes: Sequence[Cause]) -> dict[str, Any]:
    """Returns an incident's fields that sum up its causes. Its message is that of the latest run's first cause."""
    of_tasks = [cause for cause in causes if cause.task]
    latest = max(
        reversed(of_tasks or causes), key=lambda cause: (not is_ahead(cause.seen_at, context.now), cause.seen_at)
    )
    lead = next(cause for cause in of_tasks or causes if cause.run_id == latest.run_id)
    tables = list(dict.fromkeys(table for cause in causes for table in cause.tables))
    tasks = [cause.task for cause in of_tasks] or [spec.task for spec in specs_behind(context.config, tables)]
    differ = any(cause.task != lead.task and cause.message != lead.message for cause in of_tasks)
    return {
        "tasks": list(dict.fromkeys(tasks)),
        "tables": tables,
        "impact": list(dict.fromkeys(name for cause in causes for name in cause.impact if name not in tables)),
        "message": f"{lead.task}: {lead.message}" if differ else lead.message,
        "next_command": lead.next_command,
        "run_id": lead.run_id,
    }
