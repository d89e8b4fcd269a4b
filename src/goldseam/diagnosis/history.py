"""A failure's past: what changed since the last good run, and its earlier episodes and incidents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from goldseam.alerts.impact import specs_behind
from goldseam.batch import BatchId
from goldseam.codes import Code, Status
from goldseam.config.names import column_names
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.diagnosis.report import Changes, Episode, Precedent
from goldseam.diagnosis.symptom import Symptom
from goldseam.state import batches, incidents, latest_outcomes, locks, runs, tables, task_runs
from goldseam.state.batches import Delivery
from goldseam.state.incidents import Cause, Incident
from goldseam.state.monitors import volume_anomalies
from goldseam.state.task_runs import AttemptRow, TaskRun


def changes_since_good_run(connection: Connection, symptom: Symptom) -> Changes | None:
    """Returns what changed since the task's last good run, or None if it has never succeeded."""
    this = symptom.task_run
    if this is None or (good := task_runs.last_good(connection, this)) is None:
        return None
    before, now = runs.get(connection, good.run_id), runs.get(connection, this.run_id)
    accepted, delivered = _deliveries(connection, this)
    had, has = (_columns(accepted), _columns(delivered)) if accepted and delivered else ([], [])
    return Changes(
        good.run_id,
        good.ended_at,
        [column for column in has if column not in had],
        [column for column in had if column not in has],
        accepted.rows if accepted else good.total_rows or None,
        delivered.rows if delivered else this.total_rows or None,
        before.config_hash,
        now.config_hash,
        before.git_commit,
        now.git_commit,
        _changed_inputs(connection, this.task),
    )


def _deliveries(connection: Connection, this: TaskRun) -> tuple[Delivery | None, Delivery | None]:
    """Returns the last good delivery before the one that this task checked, and that one."""
    if this.table_name is None or this.task == this.load_key:
        return None, None
    landed = [each for each in batches.of_batch(connection, this.table_name, this.batch_id or "") if each.landed_at]
    own = [each for each in landed if this.run_id in (each.run_id, each.checked_by)]
    # A later run may have checked the same delivery again.
    alike = [each for each in landed if each.outcome and each.outcome.code == this.code]
    delivered = next(reversed(own or alike), None)
    return batches.last_good(connection, this.table_name, this.batch_id, before=delivered), delivered


def _columns(delivery: Delivery) -> list[str]:
    return list(dict.fromkeys(name for header in delivery.sent.headers for name in column_names(header)))


def _changed_inputs(connection: Connection, task: str) -> list[str]:
    built = tables.records(connection, [task]).get(task)
    return built.behind(tables.records(connection, built.inputs)) if built else []


_ATTEMPTS_BACK = 2000
_ACTIONS = {"replay": "a replay", "dismiss": "dismissing the batch", "retract": "a retraction", "rebuild": "a rebuild"}


@dataclass
class _Stretch:
    """An episode, as places in the task's attempts, oldest first."""

    attempts: list[int]
    ending: int | None = None


def precedent_of(connection: Connection, symptom: Symptom) -> Precedent:
    """Returns the failure's episodes. It reads attempts, since a repair writes over the task's outcome."""
    this = symptom.task_run
    if this is None or this.code != symptom.code:
        return Precedent()
    last = latest_outcomes.latest(connection, [this.task]).get(this.task)
    attempts = task_runs.judged_attempts(connection, this.task, _ATTEMPTS_BACK, last.ended_at if last else None)
    own = {at for at, each in enumerate(attempts) if (each.run_id, each.position) == (this.run_id, this.position)}
    stretches = _stretches(attempts, symptom.code)
    place = max((number for number, each in enumerate(stretches) if own.intersection(each.attempts)), default=None)
    if place is None:
        return Precedent()
    current = stretches[place]
    if this.action == "load" and this.failed and this.batch_id and not BatchId.parse(this.batch_id).is_increment:
        # A later date's success does not bring this date's rows.
        mended = (at for at, each in enumerate(attempts) if at > max(own) and each.batch_id == this.batch_id)
        current = _Stretch(current.attempts, next((at for at in mended if attempts[at].status != Status.FAILED), None))
    last_time = _episode(connection, symptom, attempts, stretches[place - 1]) if place else None
    return Precedent(_episode(connection, symptom, attempts, current), place, last_time)


def _stretches(attempts: Sequence[AttemptRow], code: str) -> list[_Stretch]:
    """Splits the attempts into episodes. One lasts until the task does better, which another failure is not."""
    found: list[_Stretch] = []
    for at, attempt in enumerate(attempts):
        ongoing = found[-1] if found and found[-1].ending is None else None
        if attempt.code == code and ongoing:
            ongoing.attempts.append(at)
        elif attempt.code == code:
            found.append(_Stretch([at]))
        elif ongoing and Status(attempt.status).severity < Status(attempts[ongoing.attempts[-1]].status).severity:
            ongoing.ending = at
    return found


def _episode(connection: Connection, symptom: Symptom, attempts: Sequence[AttemptRow], stretch: _Stretch) -> Episode:
    began_at = attempts[stretch.attempts[0]].ended_at
    if stretch.ending is None:
        return Episode(began_at, None, None)
    last_bad, good = attempts[stretch.attempts[-1]], attempts[stretch.ending]
    causes = []
    if symptom.table and good.batch_id and _was_sent_again(connection, symptom.table, last_bad, good):
        causes.append("the batch was sent again")
    # A repair writes its own config over the run's, so the run before is the one to compare with.
    previous = next((each for each in reversed(attempts[: stretch.ending]) if each.run_id != good.run_id), None)
    if previous and previous.config_hash != good.config_hash:
        causes.append("the config changed")
    if symptom.code == Code.OPS_LOCK and (
        release := locks.forced_release_between(connection, symptom.load, last_bad.ended_at, good.ended_at)
    ):
        causes.append(f"{release.released_by} released the lock ({release.released_reason})")
    after = f", after {' and '.join(causes)}" if causes else ""
    return Episode(began_at, good.ended_at, _action(last_bad, good) + after)


def _action(last_bad: AttemptRow, good: AttemptRow) -> str:
    if good.attempt > 1 and good.repairs:
        return f"a repair of run {good.run_id}"
    if (good.run_id, good.position) == (last_bad.run_id, last_bad.position):
        return f"a retry in run {good.run_id}"
    if good.action in _ACTIONS:
        return f"{_ACTIONS[good.action]} ({good.started_by}, run {good.run_id})"
    is_next_batch = good.batch_id and last_bad.batch_id and good.batch_id != last_bad.batch_id
    return f"{f'batch {good.batch_id} in ' if is_next_batch else ''}run {good.run_id}"


def _was_sent_again(connection: Connection, table: str, last_bad: AttemptRow, good: AttemptRow) -> bool:
    deliveries = batches.of_batch(connection, table, good.batch_id) if good.batch_id == last_bad.batch_id else []
    return any(each.number > 1 and each.run_id == good.run_id for each in deliveries)


OPEN, RESOLVED = "OPEN", "RESOLVED"
"""The status of an incident's symptom that no task ended with."""


def symptoms_of(connection: Connection, config: ProjectConfig, incident: Incident) -> list[Symptom]:
    """Returns what keeps an incident open, newest first; or, once it is resolved, what did."""
    causes = incidents.causes_of(connection, incident.incident_id)[::-1]
    standing = [cause for cause in causes if cause.cleared_at is None] or causes
    return [_symptom(connection, incident, cause, spec) for cause in standing for spec in _specs(config, cause)]


def _specs(config: ProjectConfig, cause: Cause) -> Sequence[Spec | None]:
    # A channel may share its name with a load.
    names = [cause.task] if cause.task else [] if cause.code == Code.OPS_NOTIFY else cause.tables or [cause.subject]
    return specs_behind(config, names) or [None]


def _symptom(connection: Connection, incident: Incident, cause: Cause, spec: Spec | None) -> Symptom:
    name = cause.task or (spec.task if spec else None)
    task = _task_run(connection, cause, name) if name and cause.run_id else None
    if task and task.code == incident.code:
        return Symptom.of(task, spec)
    status = RESOLVED if incident.resolved_at else OPEN
    symptom = Symptom(status, incident.code, cause.message, incident.role, incident.owner, cause.run_id, name)
    symptom = replace(symptom, next_command=cause.own_command, lock_holder=cause.lock_holder)
    if task:
        symptom = replace(symptom, batch_id=task.batch_id, day=task.snapshot_date)
    if spec is None:
        return replace(symptom, name=cause.subject, target=next(iter(cause.tables), None))
    return replace(symptom, load=spec.lock, table=spec.table, target=spec.target, spec=spec)


def _task_run(connection: Connection, cause: Cause, name: str) -> TaskRun | None:
    """Returns the task behind a cause. A run of several dates has the task once for each."""
    days = [cause.snapshot_date] if cause.snapshot_date else []
    if cause.code == Code.RAW_VOLUME and not days:
        days = [each.day for each in volume_anomalies.find(connection, run_id=cause.run_id, source_name=name)]
    own = [task for task in task_runs.of_run(connection, cause.run_id or "") if task.task == name]
    return next(reversed([task for task in own if task.snapshot_date in days] or own), None)


def earlier_incidents(connection: Connection, incident: Incident) -> Precedent:
    earlier = incidents.resolved_before(connection, incident)
    return Precedent(_incident_episode(incident), len(earlier), _incident_episode(earlier[0]) if earlier else None)


def _incident_episode(incident: Incident) -> Episode:
    return Episode(incident.opened_at, incident.resolved_at, incident.resolved_by)
