"""A failure's past: what changed since the last good run, and its earlier episodes and incidents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from goldseam.alerts.impact import specs_behind
from goldseam.batch import BatchId
from goldseam.codes.registry import Code, Status
from goldseam.config.names import column_names
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.diagnosis.report import Changes, Episode, Precedent
from goldseam.diagnosis.symptom import Symptom
from goldseam.state import batches, incidents, runs, tables, task_runs
from goldseam.state.batches import Delivery
from goldseam.state.incidents import Cause, Incident, incident_causes
from goldseam.state.locks import lock_history
from goldseam.state.task_runs import TaskRun, task_attempts
from goldseam.state.volume_anomalies import volume_anomalies

_GOOD = (Status.OK, Status.WARN)


def changes_since_good_run(connection: Connection, symptom: Symptom) -> Changes | None:
    """None for a task that has never succeeded."""
    this = symptom.task_run
    if this is None or (good := _last_good(connection, this)) is None:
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


def _last_good(connection: Connection, this: TaskRun) -> TaskRun | None:
    past = task_runs.task_runs.c
    conditions: list[ColumnElement[bool]] = [
        past.status.in_(_GOOD),
        (past.run_id != this.run_id) | (past.position < this.position),
    ]
    conditions += [past.ended_at <= this.ended_at] if this.ended_at else []
    # Giving up a batch or rewriting bronze succeeds without showing that the task can load.
    conditions.append(past.action.not_in(("dismiss", "rebuild_bronze")))
    return next(iter(task_runs.history(connection, this.task, 1, *conditions)), None)


def _deliveries(connection: Connection, this: TaskRun) -> tuple[Delivery | None, Delivery | None]:
    """The last delivery that was good before the one that this task checked, and that one."""
    if this.table_name is None or this.task == this.load_key:
        return None, None
    column = batches.batches.c
    landed = [each for each in batches.of_batch(connection, this.table_name, this.batch_id or "") if each.landed_at]
    own = [each for each in landed if this.run_id in (each.run_id, each.checked_by)]
    # A later run may have checked the same delivery again.
    delivered = next(
        reversed(own or [each for each in landed if each.outcome and each.outcome.code == this.code]), None
    )
    earlier = [column.batch_id <= this.batch_id] if this.batch_id else []
    if delivered:
        earlier.append((column.batch_id != str(delivered.batch_id)) | (column.delivery < delivered.number))
    good = batches.find(connection, this.table_name, column.status.in_(_GOOD), *earlier, newest=1)
    return next(iter(good), None), delivered


def _columns(delivery: Delivery) -> list[str]:
    return list(dict.fromkeys(name for header in delivery.sent.headers for name in column_names(header)))


def _changed_inputs(connection: Connection, task: str) -> list[str]:
    built = tables.records(connection, [task]).get(task)
    return built.behind(tables.records(connection, built.inputs)) if built else []


_ATTEMPTS_BACK = 2000
_ACTIONS = {"replay": "a replay", "dismiss": "dismissing the batch", "rebuild": "a rebuild"}

_AttemptRow = Row[Any]


@dataclass
class _Stretch:
    """Places in the task's attempts, oldest first."""

    attempts: list[int]
    ending: int | None = None


def precedent_of(connection: Connection, symptom: Symptom) -> Precedent:
    """From attempts, since a repair writes over the outcome of the task that it mends."""
    this = symptom.task_run
    if this is None or this.code != symptom.code:
        return Precedent()
    attempts = _attempts(connection, this.task)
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


def _attempts(connection: Connection, task: str) -> Sequence[_AttemptRow]:
    attempt, run = task_attempts.c, runs.runs.c
    tasks = task_runs.task_runs
    same_task = (attempt.run_id == tasks.c.run_id) & (attempt.position == tasks.c.position)
    query = (
        select(task_attempts, run.action, run.started_by, run.repairs, run.config_hash)
        .join_from(tasks, task_attempts, same_task)
        .join(runs.runs, run.run_id == attempt.run_id)
        .where(tasks.c.task == task, attempt.status.is_not(None))
        .order_by(attempt.ended_at.desc(), run.run_number.desc(), attempt.position.desc(), attempt.attempt.desc())
    )
    return connection.execute(query.limit(_ATTEMPTS_BACK)).all()[::-1]


def _stretches(attempts: Sequence[_AttemptRow], code: str) -> list[_Stretch]:
    """One lasts until the task does better. Failing in another way is not better."""
    found: list[_Stretch] = []
    for at, attempt in enumerate(attempts):
        ongoing = found[-1] if found and found[-1].ending is None else None
        if attempt.code == code:
            ongoing.attempts.append(at) if ongoing else found.append(_Stretch([at]))
        elif ongoing and Status(attempt.status).severity < Status(attempts[ongoing.attempts[-1]].status).severity:
            ongoing.ending = at
    return found


def _episode(connection: Connection, symptom: Symptom, attempts: Sequence[_AttemptRow], stretch: _Stretch) -> Episode:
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
    if symptom.code == Code.OPS_LOCK and (release := _release(connection, symptom.load, last_bad, good)):
        causes.append(f"{release.released_by} released the lock ({release.released_reason})")
    after = f", after {' and '.join(causes)}" if causes else ""
    return Episode(began_at, good.ended_at, _action(last_bad, good) + after)


def _action(last_bad: _AttemptRow, good: _AttemptRow) -> str:
    if good.attempt > 1 and good.repairs:
        return f"a repair of run {good.run_id}"
    if (good.run_id, good.position) == (last_bad.run_id, last_bad.position):
        return f"a retry in run {good.run_id}"
    if good.action in _ACTIONS:
        return f"{_ACTIONS[good.action]} ({good.started_by}, run {good.run_id})"
    is_next_batch = good.batch_id and last_bad.batch_id and good.batch_id != last_bad.batch_id
    return f"{f'batch {good.batch_id} in ' if is_next_batch else ''}run {good.run_id}"


def _was_sent_again(connection: Connection, table: str, last_bad: _AttemptRow, good: _AttemptRow) -> bool:
    deliveries = batches.of_batch(connection, table, good.batch_id) if good.batch_id == last_bad.batch_id else []
    return any(each.number > 1 and each.run_id == good.run_id for each in deliveries)


def _release(connection: Connection, load: str | None, last_bad: _AttemptRow, good: _AttemptRow) -> Row[Any] | None:
    held = lock_history.c
    by_another = (held.load_key == load) & (held.released_by != held.run_id)
    query = select(lock_history).where(by_another, held.released_at.between(last_bad.ended_at, good.ended_at))
    return connection.execute(query.order_by(held.holding_id.desc()).limit(1)).first()


OPEN, RESOLVED = "OPEN", "RESOLVED"
"""In the place of a status, for what no task ended with."""


def symptoms_of(connection: Connection, config: ProjectConfig, incident: Incident) -> list[Symptom]:
    """What keeps it open, newest first; or once it is resolved, what did."""
    causes = incidents.causes(connection, incident_causes.c.incident_id == incident.incident_id)[::-1]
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
    """A run of several dates has the task once for each."""
    days = [cause.snapshot_date] if cause.snapshot_date else []
    if cause.code == Code.RAW_VOLUME and not days:
        days = [each.day for each in volume_anomalies.find(connection, run_id=cause.run_id, source_name=name)]
    own = [task for task in task_runs.of_run(connection, cause.run_id or "") if task.task == name]
    return next(reversed([task for task in own if task.snapshot_date in days] or own), None)


def earlier_incidents(connection: Connection, incident: Incident) -> Precedent:
    column = incidents.incidents.c
    alike = (column.subject == incident.subject, column.code == incident.code, column.resolved_at.is_not(None))
    earlier = incidents.find(connection, *alike, column.incident_id < incident.incident_id)
    return Precedent(_incident_episode(incident), len(earlier), _incident_episode(earlier[0]) if earlier else None)


def _incident_episode(incident: Incident) -> Episode:
    return Episode(incident.opened_at, incident.resolved_at, incident.resolved_by)
