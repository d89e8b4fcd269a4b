"""Quiet hours and silences."""

from collections.abc import Collection, Sequence
from datetime import datetime

from goldseam.alerts.context import AlertContext
from goldseam.alerts.impact import specs_behind
from goldseam.codes import UsageError, suggestion
from goldseam.config.names import load_of
from goldseam.config.owners import quiet_span
from goldseam.config.project import ProjectConfig
from goldseam.state import incidents
from goldseam.state.incidents import Incident


def is_quiet(config: ProjectConfig, owner: str | None, now: datetime) -> bool:
    known = config.settings.owners.get(owner or "")
    if known is None or known.quiet_hours is None:
        return False
    start, end = quiet_span(known.quiet_hours)
    local = now.astimezone(config.zone).time()
    return start <= local < end if start <= end else not end <= local < start


def covers(silenced: Collection[str], names: Sequence[str | None], tasks: Sequence[str]) -> bool:
    """Tells whether any of `names` is silenced, or every one of `tasks`, itself or through its load."""
    each_task = all(task in silenced or load_of(task) in silenced for task in tasks)
    return any(name in silenced for name in names) or (bool(tasks) and each_task)


def is_silenced(silenced: Collection[str], incident: Incident) -> bool:
    return covers(silenced, (str(incident.incident_id), incident.code, incident.subject), incident.tasks)


def silence_target(context: AlertContext, target: str) -> str:
    """Returns the name under which an incident, a load, a task, a table, a job, a channel or a code is silenced."""
    if target.removeprefix("#").isdecimal():
        return str(incidents.get(context.connection, target).incident_id)
    config = context.config
    names = [*config.loads, *config.specs, *config.jobs, *config.watched, *config.settings.channels]
    names += config.runbooks.codes
    for spelling in (target, target.upper(), target.lower()):
        if spelling in names:
            return spelling
    specs = specs_behind(config, [target.lower()]) or [spec for spec in config.specs.values() if spec.name == target]
    if len(specs) == 1:
        return specs[0].task
    if specs:
        raise UsageError(f"'{target}' could be {' or '.join(spec.task for spec in specs)}. Name one in full.")
    raise UsageError(
        f"'{target}' is not a load, an entity, a model, a job, a code or an incident's id.{suggestion(target, names)}"
    )
