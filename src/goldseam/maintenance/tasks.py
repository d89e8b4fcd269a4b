"""Opens a task outside a run, in this process, for upkeep that needs an engine and the pipeline's steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from goldseam.catalog.lineage import upstream_writers
from goldseam.codes import Code, LoadError
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, Spec
from goldseam.engines.base import EngineError
from goldseam.maintenance.results import Refusal
from goldseam.pipeline import deliveries
from goldseam.pipeline.request import Action, TaskRequest
from goldseam.pipeline.restores import require_in_step
from goldseam.pipeline.retract import finish_retractions
from goldseam.pipeline.task import Task, failure, open_task
from goldseam.runner.workers.base import Signals
from goldseam.storage.scratch import clear_scratch
from goldseam.workspace import Workspace


def request_outside_run(workspace: Workspace, config: ProjectConfig, spec: Spec, holder: str) -> TaskRequest:
    now, places = workspace.clock(), workspace.places(config)
    today = config.day_at(now, spec.date_offset if isinstance(spec, EntitySpec) else 0)
    return TaskRequest(
        action=Action.UPKEEP,
        spec=spec,
        places=places,
        run_id=holder,
        holder=holder,
        attempt_id=None,
        now=now,
        today=today,
        date=today,
        sql_dialect=config.settings.sql_dialect,
        in_full=True,
        upstream=upstream_writers(config, spec),
    )


@contextmanager
def upkeep_task(
    workspace: Workspace, config: ProjectConfig, spec: Spec, holder: str, *, dry_run: bool = False
) -> Iterator[Task]:
    """Gives a task, with what a killed one left finished; in a dry run, only on record. `holder` has the lock."""
    request = request_outside_run(workspace, config, spec, holder)
    now, places = request.now, request.places
    try:
        with open_task(request, workspace.store, Signals(lambda signal: None), workspace.engine_for) as task:
            if isinstance(spec, EntitySpec):
                require_in_step(task.tables)
                deliveries.settle(task)
                if not dry_run:
                    finish_retractions(task)
                    deliveries.tidy(task)
            yield task
            with task.tables.recording() as connection:
                task.tables.record(connection, now)
    finally:
        clear_scratch(places.scratch, places.storage_options, holder)


@contextmanager
def noting_failure(config: ProjectConfig, subject: str, refused: list[Refusal]) -> Iterator[None]:
    """Adds a failure to `refused`, so that the work on other tables goes on."""
    try:
        yield
    except (LoadError, EngineError) as error:
        outcome = failure(error)
        unreadable = isinstance(error, EngineError) and outcome.code == Code.UNEXPECTED
        message = f"A data file of {subject} cannot be read." if unreadable else outcome.message
        refused.append(Refusal(subject, outcome.code, config.redact(message)))
