"""Reports on runs: lists of them, and one in full."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from goldseam.catalog.lineage import Lineage
from goldseam.codes import Status, UsageError, unknown
from goldseam.config.project import ProjectConfig
from goldseam.reports.paging import PAGE_SIZE, Page, page_of
from goldseam.runner.results import RunResult
from goldseam.state import events, incidents, locks, runs, task_runs
from goldseam.state.events import Event
from goldseam.state.incidents import Incident
from goldseam.state.locks import LockRelease
from goldseam.state.runs import Run
from goldseam.state.task_runs import AttemptRecord, TaskRun, TaskState
from goldseam.workspace import Workspace

_EVENTS_A_PAGE = 100
_WITHHELD = "This may quote sensitive values, so it is not shown here. `goldseam show RUN --events` prints it."


@dataclass(frozen=True)
class RunReport:
    run: Run
    tasks: Sequence[TaskRun]
    shown: Page[TaskRun]
    """One page of the tasks. Where there are several pages, those in trouble come first."""
    attempts: Sequence[AttemptRecord]
    """The attempts at the shown tasks, with those under way."""
    passes: Sequence[datetime]
    """When the run began, and each repair of it."""
    events: Page[Event]
    incidents: Sequence[Incident]


def latest_runs(workspace: Workspace, limit: int = PAGE_SIZE, *, status: str = "", before: str = "") -> list[Run]:
    """Returns the latest runs, newest first: with a `status` only those, and with `before` only older ones than it."""
    if status and status not in list(Status):
        raise UsageError(unknown("status", status, Status))
    workspace.close_dead_runs(workspace.config)
    with workspace.store.reading() as connection:
        return runs.newest(connection, limit, status=status, before=before)


def run_result(workspace: Workspace, run_id: str) -> RunResult:
    workspace.close_dead_runs(workspace.config)
    with workspace.store.reading() as connection:
        run = runs.get(connection, run_id)
        return RunResult.of(run, task_runs.of_run(connection, run.run_id))


def run_events(workspace: Workspace, run_id: str) -> list[Event]:
    with workspace.store.reading() as connection:
        return events.of_run(connection, runs.get(connection, run_id).run_id)


def run_report(workspace: Workspace, run_id: str, *, page: int, event_page: int) -> RunReport:
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        run = runs.get(connection, run_id)
        tasks = task_runs.of_run(connection, run.run_id)
        shown = page_of(sorted(tasks, key=_trouble_first) if len(tasks) > PAGE_SIZE else tasks, page)
        ended = task_runs.attempts(connection, run.run_id, [task.position for task in shown.items])
        log = page_of(range(events.count_events(connection, run.run_id)), event_page, _EVENTS_A_PAGE)
        logged = events.of_run(connection, run.run_id, log.skipped, log.size)
        passes = events.pass_starts(connection, run.run_id) or [run.started_at]
        met = incidents.incidents_of_run(connection, run.run_id, PAGE_SIZE)
    attempts = [*ended, *_under_way(shown.items, ended)]
    return RunReport(run, tasks, shown, attempts, passes, log.holding(_masked(workspace, config, logged)), met)


def lock_releases(workspace: Workspace) -> list[LockRelease]:
    with workspace.store.reading() as connection:
        return locks.releases_by_hand(connection, PAGE_SIZE)


def _masked(workspace: Workspace, config: ProjectConfig, logged: list[Event]) -> list[Event]:
    """Withholds the details of events that may quote sensitive values."""
    if not any(event.detail for event in logged):
        return logged
    from goldseam.catalog.sensitivity import Sensitivity

    sensitivity = Sensitivity(config, workspace.catalog(config), Lineage.of(config))

    def may_quote_values(event: Event) -> bool:
        return sensitivity.may_log_values(event.task) if event.task else sensitivity.matters

    return [replace(each, detail=_WITHHELD) if each.detail and may_quote_values(each) else each for each in logged]


def _trouble_first(task: TaskRun) -> tuple[bool, ...]:
    """Returns the key that sorts tasks: failed, under way, blocked, warned, and then the rest."""
    is_going = task.state == TaskState.RUNNING and task.started_at is not None
    return not task.failed, not is_going, task.state != TaskState.UPSTREAM_FAILED, task.status != Status.WARN


def _under_way(tasks: Sequence[TaskRun], ended: Sequence[AttemptRecord]) -> Iterator[AttemptRecord]:
    last = {attempt.position: attempt for attempt in ended}
    for task in tasks:
        before = last.get(task.position)
        if task.state == TaskState.RUNNING and task.started_at and task.attempts > (before.attempt if before else 0):
            began = max(task.started_at, (before and before.ended_at) or task.started_at)
            yield AttemptRecord(task.position, task.attempts, task.task, task.state, None, None, began, None)
