"""Turns the outcomes of tasks into incidents and digests."""

from dataclasses import replace
from datetime import date, timedelta

from goldseam.alerts.context import AlertContext
from goldseam.alerts.impact import blocked_in_job, models_downstream
from goldseam.alerts.incidents import lifecycle, timeline
from goldseam.alerts.incidents.lifecycle import Assignment, awaits_repair
from goldseam.alerts.incidents.outages import may_spread
from goldseam.alerts.routing import channels_of
from goldseam.alerts.silences import covers
from goldseam.batch import BatchId
from goldseam.codes import Code, Role, Status, Urgency
from goldseam.config.common import Roles
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import inherit_roles, owner_of
from goldseam.pipeline.rest_days import has_rested
from goldseam.runner.plan import RunRequest
from goldseam.state import incidents, task_runs
from goldseam.state.gaps import gaps
from goldseam.state.incidents import Cause
from goldseam.state.outbox import DigestItem, digest_items
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun
from goldseam.state.times import is_ahead

GROUPING_WAIT = timedelta(seconds=30)
"""How long a failure waits for others of its load while they still run."""

_SLOW = "slow"
_LOAD_NO_BATCH = ("rebuild_bronze", "rebuild_silver", "retract")
# A replay reads only bronze, so it cannot show that these are over.
_AT_THE_SOURCE = (Code.RAW_UNREACHABLE, Code.RAW_DENIED, Code.RAW_EMPTY, Code.RAW_UNREADABLE, Code.CFG_DATE_FIX)


def subject_of(run: Run, task: TaskRun) -> str:
    return task.load_key or run.job or task.task


def task_ended(context: AlertContext, run: Run, task: TaskRun) -> None:
    connection = context.connection
    incidents.lock(connection)
    standing = incidents.open_causes(connection, subject=subject_of(run, task), task=task.task)
    slow = [cause for cause in standing if cause.action == _SLOW and cause.run_id == run.run_id]
    failures = [cause for cause in standing if cause.action != _SLOW]
    lifecycle.clear(context, slow, f"{task.task} ended {task.status or task.state} in run {run.run_id}")
    if task.succeeded:
        _recover(context, run, task, failures)
    if task.status == Status.WARN or (task.failed and _is_known_gap(context, task)):
        _warn(context, run, task)
    elif task.failed and is_reported(context.config, run, task):
        for cause in failures:
            incidents.causes.update(connection, cause, overtaken=cause.code != task.code)
        assignment = Assignment(
            str(task.role), task.owner, True, _is_critical(context.config, run, task), GROUPING_WAIT
        )
        lifecycle.add_cause(context, _failure(context, run, task), assignment)


def task_slow(context: AlertContext, run: Run, task: TaskRun, expected: timedelta) -> None:
    message = f"It is still running after the expected {format_duration(expected)}."
    cause = _cause(context, run, task, Code.OPS_SLOW, message, f"goldseam show {run.run_id}")
    owner = owner_of(_roles(context.config, run, task), Role.PLATFORM)
    assignment = Assignment(str(Role.PLATFORM), owner, critical=_is_critical(context.config, run, task))
    timeline.announce(context, lifecycle.add_cause(context, replace(cause, action=_SLOW), assignment))


def stop_grouping(context: AlertContext, run: Run, task: TaskRun | None = None) -> None:
    """Announces the incidents that expect no more failures: the run has ended, or all that shares their outage."""
    connection = context.connection
    incidents.lock(connection)
    waiting = [each for each in incidents.open_incidents(connection, run_id=run.run_id) if each.due_at > context.now]
    to_come = task_runs.unfinished(connection, [run.run_id]) if task and waiting else []
    for incident in waiting:
        if any(
            (load or run.job or name) == incident.subject or may_spread(context.config, incident, name)
            for name, load, _ in to_come
        ):
            continue
        timeline.announce(context, incidents.update(connection, incident.incident_id, due_at=context.now))


def is_reported(config: ProjectConfig, run: Run, task: TaskRun) -> bool:
    code = task.code or Code.UNEXPECTED
    return config.runbooks.spec(code).urgency is not Urgency.SILENT and not awaits_repair(run, code)


def _is_known_gap(context: AlertContext, task: TaskRun) -> bool:
    """Tells whether a date has failed again as it did before a later one loaded. Its owner was paged for that."""
    day = _snapshot_date(context.config, task)
    same = {"task": task.task, "snapshot_date": day, "code": task.code, "passed_over": True}
    gap = gaps.get(context.connection, table_name=task.table_name, batch_id=str(day)) if day else None
    # A date that has loaded since, and then failed anew, is a new gap.
    return gap is not None and any(
        cause.cleared_at and cause.cleared_at >= gap.since
        for cause in incidents.causes.find(context.connection, **same)
    )


def _recover(context: AlertContext, run: Run, task: TaskRun, causes: list[Cause]) -> None:
    day = _snapshot_date(context.config, task)
    if causes and (spec := context.config.entities.get(task.task)) and has_rested(spec, task):
        # A holiday without rows does not show that another date's trouble is over.
        causes = [cause for cause in causes if cause.snapshot_date == day]
    ended = [
        replace(cause, passed_over=bool(day and cause.snapshot_date and cause.snapshot_date != day))
        for cause in causes
        if _is_ended_by(cause, task.action, day)
    ]
    if task.action == "dismiss":
        first, through = run.request["batch_id"], RunRequest.from_json(run.request).last
        dates = {cause.cause_id: cause.snapshot_date for cause in causes if not _is_ended_by(cause, task.action, day)}
        ended += [it for it in causes if (at := dates.get(it.cause_id)) and BatchId(at).is_among(first, through)]
    if task.action == "load":
        # A clock that was ahead, or a slip of the hand, asked for a date that no load reaches for a long time.
        ahead = (
            cause for cause in causes if is_ahead(cause.seen_at, context.now) or _was_too_early(context, cause, day)
        )
        ended += [cause for cause in ahead if not _is_ended_by(cause, task.action, day)]
    lifecycle.clear(context, ended, f"{'repair' if run.repairs else run.action} {run.run_id}")


def _was_too_early(context: AlertContext, cause: Cause, loaded: date | None) -> bool:
    """Tells whether nothing had come for a date that is still to come, and a date after that attempt has now loaded."""
    spec = context.config.entities.get(cause.task or "")
    if not (spec and loaded and cause.snapshot_date and cause.code == Code.RAW_EMPTY):
        return False
    return (
        context.config.day_at(cause.seen_at, spec.date_offset)
        < loaded
        <= context.config.day_at(context.now, spec.date_offset)
        < cause.snapshot_date
    )


def _is_ended_by(cause: Cause, action: str, day: date | None) -> bool:
    if action in _LOAD_NO_BATCH:
        return cause.action == action
    if action in ("replay", "dismiss") and cause.code in _AT_THE_SOURCE:
        return action == "dismiss" and day is not None and day == cause.snapshot_date
    if day is None or cause.snapshot_date is None:
        return True
    # Neither an earlier date, nor another of the same range, says that the table is current again.
    return day == cause.snapshot_date or day > (cause.through or cause.snapshot_date)


def _warn(context: AlertContext, run: Run, task: TaskRun) -> None:
    if not task.owner or not channels_of(context.config, task.owner, urgent=False):
        return
    if covers(context.silenced, (task.code, subject_of(run, task)), [task.task]):
        return
    spec = context.config.spec(task.task)
    has_rejects = spec is not None and task.code == Code.RAW_QUARANTINE and task.batch_id is not None
    verb = f"quarantine {task.table_name} --batch {task.batch_id}" if has_rejects else f"diagnose {run.run_id}"
    item = DigestItem(
        owner=task.owner,
        code=str(task.code),
        subject=task.task,
        batch_id=task.batch_id,
        tables=[spec.target] if spec else [],
        message=task.message,
        next_command=f"goldseam {verb}",
        run_id=run.run_id,
        noted_at=context.now,
        ready=False,
    )
    digest_items.insert(context.connection, item)


def _failure(context: AlertContext, run: Run, task: TaskRun) -> Cause:
    command = task.next_command or f"goldseam diagnose {run.run_id}"
    day, last = _snapshot_date(context.config, task), run.request.get("last")
    through = day and (date.fromisoformat(last) if last else day)
    cause = _cause(context, run, task, str(task.code), task.message, command)
    return replace(
        cause, snapshot_date=day, through=through, own_command=task.next_command, lock_holder=task.lock_holder
    )


def _cause(context: AlertContext, run: Run, task: TaskRun, code: str, message: str, command: str) -> Cause:
    config = context.config
    spec, job = config.spec(task.task), config.jobs.get(run.job or "")
    in_job = blocked_in_job(config, job, task.job_step) if job and task.job_step else []
    return Cause(
        code=str(code),
        subject=subject_of(run, task),
        task=task.task,
        action=str(task.action),
        run_id=run.run_id,
        message=message,
        next_command=command,
        tables=[spec.target] if spec else [],
        impact=list(dict.fromkeys([*models_downstream(config, [task.task]), *in_job])),
        seen_at=context.now,
    )


def _snapshot_date(config: ProjectConfig, task: TaskRun) -> date | None:
    """Returns the date of a task's snapshot, or None if it has no dates that succeed or fail on their own."""
    spec = config.entities.get(task.task)
    if spec is None or spec.mode != "snapshot" or task.action in _LOAD_NO_BATCH:
        return None
    return task.snapshot_date or BatchId.parse(task.batch_id or "").day


def _roles(config: ProjectConfig, run: Run, task: TaskRun) -> Roles:
    if spec := config.spec(task.task):
        return spec.roles
    job = config.jobs[run.job or ""]
    return inherit_roles(job.tasks[task.task].roles, job.roles, config.settings.roles)


def _is_critical(config: ProjectConfig, run: Run, task: TaskRun) -> bool:
    holder = config.spec(task.task) or config.jobs.get(run.job or "")
    return holder is not None and holder.critical
