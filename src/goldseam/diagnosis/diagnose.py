"""What went wrong in a run, with its runbook already answered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from goldseam.codes.errors import UsageError, unknown
from goldseam.config.project import ProjectConfig
from goldseam.diagnosis.diagnoser import causes_in
from goldseam.diagnosis.report import Diagnosis, Failure
from goldseam.state import incidents, runs, task_runs
from goldseam.state.incidents import Incident
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    from goldseam.diagnosis.diagnoser import Diagnoser
    from goldseam.project import Project


class Diagnosing(ProjectCore):
    def diagnose(self, run_id: str = "last", *, task: str | None = None) -> Diagnosis:
        """Each cause of a run's FAILED and WARN tasks, with its runbook's checks answered; with `task`, its alone."""
        config = self.config
        self.close_dead_runs(config)
        with self.store.reading() as connection:
            run = runs.get(connection, run_id)
            tasks = task_runs.of_run(connection, run.run_id)
        if task is not None and task not in (names := {each.task for each in tasks}):
            raise UsageError(unknown("task", task, names))
        failures = []
        if causes := causes_in(config, [each for each in tasks if task in (None, each.task)]):
            with self._diagnoser(config) as diagnoser:
                failures = [diagnoser.explain(subjects, tasks) for subjects in causes]
        message = run.message or "Still running."
        return Diagnosis(run.run_id, run.status, run.code, message, run.config_hash, run.git_commit, failures)

    def diagnose_incident(self, incident: Incident | int | str) -> Failure:
        """The same for an incident, which may be a monitor's finding with no failed task behind it."""
        from goldseam.diagnosis.history import earlier_incidents, subjects_of

        config = self.config
        with self.store.reading() as connection:
            found = incidents.get(connection, incident.incident_id if isinstance(incident, Incident) else incident)
            subjects, history = subjects_of(connection, config, found), earlier_incidents(connection, found)
            first = subjects[0].task_run
            tasks = task_runs.of_run(connection, first.run_id) if first else []
        with self._diagnoser(config) as diagnoser:
            failure = diagnoser.explain(subjects, tasks)
        return failure if first else replace(failure, precedent=history)

    @contextmanager
    def _diagnoser(self, config: ProjectConfig) -> Iterator["Diagnoser"]:
        from goldseam.diagnosis.command_checks import CommandChecks
        from goldseam.diagnosis.diagnoser import Diagnoser
        from goldseam.engines.duckdb.engine import embedded_engine

        with embedded_engine(config.settings.engine) as engine:
            yield Diagnoser(config, self.catalog(config), engine, partial(CommandChecks, cast("Project", self)))
