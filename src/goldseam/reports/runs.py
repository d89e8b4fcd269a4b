"""Reports on runs: lists of them, and one in full."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import Connection

from goldseam.catalog.lineage import Lineage
from goldseam.codes import Code, Status, UsageError, unknown
from goldseam.codes.phrases import plural
from goldseam.config.project import ProjectConfig
from goldseam.reports.paging import PAGE_SIZE, Page, page_of
from goldseam.reports.passes import Pass, passes_of, unfinished_tasks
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


RUN_FILTERS = (Status.FAILED, runs.CANCELED, Status.WARN, Status.OK)


@dataclass(frozen=True, kw_only=True)
class RunSummary(Run):
    """A run with its passes. Its own status, code and message are those of the last."""

    passes: Sequence[Pass]
    """Its first pass, and then each repair."""
    took: timedelta | None
    """The time in its passes, without the waits between them; None while it goes on."""

    @property
    def first_failure(self) -> Pass | None:
        """The first pass in which a task failed, even if a repair has since made it good."""
        return next((each for each in self.passes if each.failed), None)

    @property
    def repair_note(self) -> str:
        """Says what it was repaired after, such as `repaired after RAW-EMPTY`; empty if it never was."""
        if not self.repairs:
            return ""
        first = self.first_failure
        cause = first.code if first and first is not self.passes[-1] else "a cancel"
        if self.status == Status.FAILED:
            return f"{plural(self.repairs, 'repair')} tried after {cause}"
        return f"{'repaired' if self.status else 'being repaired'} after {cause}"

    @property
    def dates(self) -> str:
        """The date, the range of dates or the batch that it was asked for; empty if that was left to the clock."""
        asked = (self.request.get(name) for name in ("batch_id", "first", "last"))
        return " to ".join(dict.fromkeys(filter(None, asked)))


@dataclass(frozen=True)
class RunReport:
    run: RunSummary
    tasks: Sequence[TaskRun]
    shown: Page[TaskRun]
    """One page of the tasks. Where there are several pages, those in trouble come first."""
    attempts: Sequence[AttemptRecord]
    """The attempts at the shown tasks, with those under way."""
    passes: Sequence[datetime]
    """When the run began, and each repair of it."""
    events: Page[Event]
    incidents: Sequence[Incident]
    unfinished: Sequence[Page[TaskRun]]
    """For each pass but the last, a page of the tasks that failed or were skipped, as they stood when it ended."""


def latest_runs(
    workspace: Workspace, limit: int = PAGE_SIZE, *, status: str = "", job: str = "", before: str = ""
) -> list[RunSummary]:
    """Returns the latest runs, newest first: of a `status` or a `job` only those, and only older ones than `before`.

    FAILED is every run in which a task failed, repaired or not. CANCELED finds those that ended by a cancel alone.
    """
    if status and status not in RUN_FILTERS:
        raise UsageError(unknown("status", status, RUN_FILTERS))
    workspace.close_dead_runs(workspace.config)

    def matching(connection: Connection, before: str) -> Iterator[RunSummary]:
        while found := runs.newest(connection, limit, status=status, job=job, before=before):
            yield from (run for run in _summaries(connection, found) if status != Status.FAILED or run.first_failure)
            if len(found) < limit:
                return
            before = found[-1].run_id

    with workspace.store.reading() as connection:
        return list(islice(matching(connection, before), limit))


def status_filter(*, failed: bool, canceled: bool) -> str:
    if failed and canceled:
        raise UsageError("Ask for the failed runs or for the canceled ones, not both.")
    return Status.FAILED if failed else runs.CANCELED if canceled else ""


def run_result(workspace: Workspace, run_id: str) -> RunResult:
    workspace.close_dead_runs(workspace.config)
    with workspace.store.reading() as connection:
        run = runs.get(connection, run_id)
        return RunResult.of(run, task_runs.of_run(connection, run.run_id))


def run_events(workspace: Workspace, run_id: str) -> list[Event]:
    with workspace.store.reading() as connection:
        return _reworded(events.of_run(connection, runs.get(connection, run_id).run_id))


def run_report(workspace: Workspace, run_id: str, *, page: int, event_page: int, pass_page: int = 1) -> RunReport:
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        [run] = _summaries(connection, [runs.get(connection, run_id)])
        tasks = task_runs.of_run(connection, run.run_id)
        shown = page_of(sorted(tasks, key=_trouble_first) if len(tasks) > PAGE_SIZE else tasks, page)
        ended = task_runs.attempts(connection, run.run_id, [task.position for task in shown.items])
        log = page_of(range(events.count_events(connection, run.run_id)), event_page, _EVENTS_A_PAGE)
        logged = _reworded(events.of_run(connection, run.run_id, log.skipped, log.size))
        left = unfinished_tasks(connection, tasks, run.passes)
        met = incidents.incidents_of_run(connection, run.run_id, PAGE_SIZE)
    attempts = [*ended, *_under_way(shown.items, ended)]
    return RunReport(
        run=run,
        tasks=tasks,
        shown=shown,
        attempts=attempts,
        passes=[each.started_at for each in run.passes],
        events=log.holding(_masked(workspace, config, logged)),
        incidents=met,
        unfinished=[page_of(sorted(each, key=_trouble_first), pass_page) for each in left],
    )


def lock_releases(workspace: Workspace) -> list[LockRelease]:
    with workspace.store.reading() as connection:
        return locks.releases_by_hand(connection, PAGE_SIZE)


def _summaries(connection: Connection, found: Sequence[Run]) -> list[RunSummary]:
    passes = passes_of(connection, found)

    def summary(run: Run) -> RunSummary:
        own = passes[run.run_id]
        took = sum((each.ended_at - each.started_at for each in own if each.ended_at), timedelta())
        return RunSummary(**vars(run), passes=own, took=took if run.ended_at else None)

    return list(map(summary, found))


def _reworded(logged: list[Event]) -> list[Event]:
    """Drops the code from the successes that 0.1.0 logged as `OK NONE:`."""
    old = f"{Status.OK} {Code.NONE}:"
    return [
        replace(each, message=each.message.replace(old, f"{Status.OK}:", 1)) if each.message.startswith(old) else each
        for each in logged
    ]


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
