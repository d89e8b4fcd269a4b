"""Runs, incidents and locks as they went, a page at a time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from goldseam.alerts.silences import is_silenced
from goldseam.codes.errors import UsageError, unknown
from goldseam.codes.registry import Status
from goldseam.config.project import ProjectConfig
from goldseam.reports.paging import PAGE_SIZE, Page, page_of
from goldseam.state import incidents, notifications, runs, silences, standings, task_runs
from goldseam.state.events import Event
from goldseam.state.incidents import Incident
from goldseam.state.notifications import Notification
from goldseam.state.runs import Run
from goldseam.state.silences import Silence
from goldseam.state.standings import Attempt, Release
from goldseam.state.task_runs import TaskRun, TaskState
from goldseam.workspace import ProjectCore

_EVENTS_A_PAGE = 100
_WITHHELD = "This may quote sensitive values, so it is not shown here. `goldseam show RUN --events` prints it."

_steady = threading.local()


@dataclass(frozen=True)
class RunReport:
    run: Run
    tasks: Sequence[TaskRun]
    shown: Page[TaskRun]
    """Those in trouble first."""
    attempts: Sequence[Attempt]
    """At the shown tasks, with those under way."""
    passes: Sequence[datetime]
    """When the run began, and each repair of it."""
    events: Page[Event]
    incidents: Sequence[Incident]


@dataclass(frozen=True)
class IncidentReport:
    incident: Incident
    notifications: Sequence[Notification]
    silences: Sequence[Silence]
    """Those in force that cover it."""
    run: Run | None
    """The last run that met it."""


class History(ProjectCore):
    @property
    def config(self) -> ProjectConfig:
        held: tuple[History, ProjectConfig] | None = getattr(_steady, "held", None)
        return held[1] if held and held[0] is self else super().config

    @contextmanager
    def steady_config(self, just_seen: ProjectConfig | None = None) -> Iterator[ProjectConfig]:
        """Within it this thread looks at the files once, however many verbs it calls."""
        before, config = getattr(_steady, "held", None), just_seen or self.config
        _steady.held = self, config
        try:
            yield config
        finally:
            _steady.held = before

    def run_history(self, *, status: str = "", before: str = "") -> list[Run]:
        """A page of runs, newest first, from the one before the run `before`."""
        if status and status not in list(Status):
            raise UsageError(unknown("status", status, Status))
        self.close_dead_runs(self.config)
        with self.store.reading() as connection:
            return runs.newest(connection, PAGE_SIZE, status=status, before=before)

    def run_report(self, run_id: str = "last", *, page: int = 1, event_page: int = 1) -> RunReport:
        config = self.config
        self.close_dead_runs(config)
        with self.store.reading() as connection:
            run = runs.get(connection, run_id)
            tasks = task_runs.of_run(connection, run.run_id)
            shown = page_of(sorted(tasks, key=_calmness) if len(tasks) > PAGE_SIZE else tasks, page)
            ended = standings.attempts(connection, run.run_id, [task.position for task in shown.items])
            log = page_of(range(standings.count_events(connection, run.run_id)), event_page, _EVENTS_A_PAGE)
            logged = standings.some_events(connection, run.run_id, log.skipped, log.size)
            passes = standings.pass_starts(connection, run.run_id) or [run.started_at]
            met = standings.incidents_of_run(connection, run.run_id, PAGE_SIZE)
        attempts = [*ended, *_under_way(shown.items, ended)]
        return RunReport(run, tasks, shown, attempts, passes, log.holding(self._masked(config, logged)), met)

    def incident_history(self, *, owner: str = "", page: int = 1) -> Page[Incident]:
        """The resolved ones, newest first."""
        with self.store.reading() as connection:
            shown = page_of(range(standings.count_resolved(connection, owner)), page)
            return shown.holding(standings.some_resolved(connection, owner, shown.skipped, shown.size))

    def incident_report(self, incident_id: int | str) -> IncidentReport:
        self.close_dead_runs(self.config)
        with self.store.reading() as connection:
            incident = incidents.get(connection, incident_id)
            told = notifications.find(connection, incident_id=incident.incident_id)
            in_force = silences.active(connection, self.clock())
            met = runs.with_ids(connection, [incident.run_id]) if incident.run_id else []
        covering = [each for each in in_force if is_silenced({each.target}, incident)]
        return IncidentReport(incident, told, covering, met[0] if met else None)

    def lock_releases(self) -> list[Release]:
        """The latest that a person made, or that followed a holder's proved death."""
        with self.store.reading() as connection:
            return standings.releases_by_hand(connection, PAGE_SIZE)

    def _masked(self, config: ProjectConfig, logged: list[Event]) -> list[Event]:
        if not any(event.detail for event in logged):
            return logged
        from goldseam.catalog.lineage import Lineage
        from goldseam.catalog.sensitivity import Sensitivity

        sensitivity = Sensitivity(config, self.catalog(config), Lineage.of(config))

        def may_quote_values(event: Event) -> bool:
            return sensitivity.may_log_values(event.task) if event.task else sensitivity.matters

        return [replace(each, detail=_WITHHELD) if each.detail and may_quote_values(each) else each for each in logged]


def _calmness(task: TaskRun) -> int:
    is_going = task.state == TaskState.RUNNING and task.started_at is not None
    return [task.failed, is_going, task.state == TaskState.UPSTREAM_FAILED, task.status == Status.WARN, True].index(
        True
    )


def _under_way(tasks: Sequence[TaskRun], ended: Sequence[Attempt]) -> Iterator[Attempt]:
    last = {attempt.position: attempt for attempt in ended}
    for task in tasks:
        before = last.get(task.position)
        if task.state == TaskState.RUNNING and task.started_at and task.attempts > (before.attempt if before else 0):
            began = max(task.started_at, (before and before.ended_at) or task.started_at)
            yield Attempt(task.position, task.attempts, task.task, task.state, None, None, began, None)
