"""What went wrong in a run, with its runbook already answered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from goldseam.codes.errors import UsageError, unknown
from goldseam.config.project import ProjectConfig
from goldseam.diagnosis.diagnoser import Diagnoser, causes_in
from goldseam.diagnosis.history import earlier_incidents, symptoms_of
from goldseam.diagnosis.report import Diagnosis, Failure
from goldseam.state import incidents, runs, task_runs
from goldseam.state.incidents import Incident
from goldseam.workspace import Workspace


def diagnose(workspace: Workspace, run_id: str, *, task: str | None) -> Diagnosis:
    """Each cause of a run's FAILED and WARN tasks, with its runbook's checks answered; with `task`, its alone."""
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        run = runs.get(connection, run_id)
        tasks = task_runs.of_run(connection, run.run_id)
    if task is not None and task not in (names := {each.task for each in tasks}):
        raise UsageError(unknown("task", task, names))
    failures = []
    if causes := causes_in(config, [each for each in tasks if task in (None, each.task)]):
        with _diagnoser(workspace, config) as diagnoser:
            failures = [diagnoser.explain(symptoms, tasks) for symptoms in causes]
    message = run.message or "Still running."
    return Diagnosis(run.run_id, run.status, run.code, message, run.config_hash, run.git_commit, failures)


def diagnose_incident(workspace: Workspace, incident: Incident | int | str) -> Failure:
    """The same for an incident, which may be a monitor's finding with no failed task behind it."""
    config = workspace.config
    with workspace.store.reading() as connection:
        found = incidents.get(connection, incident.incident_id if isinstance(incident, Incident) else incident)
        symptoms, history = symptoms_of(connection, config, found), earlier_incidents(connection, found)
        first = symptoms[0].task_run
        tasks = task_runs.of_run(connection, first.run_id) if first else []
    with _diagnoser(workspace, config) as diagnoser:
        failure = diagnoser.explain(symptoms, tasks)
    return failure if first else replace(failure, precedent=history)


@contextmanager
def _diagnoser(workspace: Workspace, config: ProjectConfig) -> Iterator[Diagnoser]:
    # A run with nothing to explain needs neither.
    from goldseam.diagnosis.command_checks import CommandChecks
    from goldseam.engines.duckdb.engine import embedded_engine

    with embedded_engine(config.settings.engine) as engine:
        yield Diagnoser(config, workspace.catalog(config), engine, partial(CommandChecks, workspace))
