"""Builds OpenLineage's run event for a start or an end. Each pass of a run is a parent, each attempt its child."""

from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

import attrs
from openlineage.client import event_v2
from openlineage.client.facet_v2 import (
    RunFacet,
    error_message_run,
    job_type_job,
    nominal_time_run,
    ownership_job,
    parent_run,
)
from openlineage.client.uuid import generate_static_uuid

from goldseam.codes.outcome import COUNTS
from goldseam.codes.phrases import without_samples
from goldseam.config.project import ProjectConfig
from goldseam.config.settings import OpenLineage
from goldseam.config.specs import ModelSpec
from goldseam.integrations.openlineage.datasets import PRODUCER, Datasets
from goldseam.integrations.openlineage.transition import Transition
from goldseam.pipeline.request import Action
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace


@attrs.define
class GoldseamRunFacet(RunFacet):
    """The facet that leads from an event back to `goldseam diagnose`."""

    run_id: str
    status: str | None
    code: str | None
    owner: str | None = None
    batch_id: str | None = None
    rows: dict[str, int] | None = None


class _Identity(NamedTuple):
    namespace: str
    job: str
    run_id: str


def run_event(
    workspace: Workspace, config: ProjectConfig, settings: OpenLineage, transition: Transition
) -> event_v2.RunEvent:
    run, task = transition.run, transition.task
    ancestors = [_Identity(*settings.parent.rsplit("/", 2))] if settings.parent else []
    own = _Identity(settings.namespace, run.job or run.action, _uuid(run))
    spec = config.specs.get(task.task) if task else None
    if task:
        ancestors.append(own)
        own = own._replace(job=_job_name(run, task), run_id=_uuid(run, task.position, task.attempts))
    kind = "JOB" if not task else "COMMAND" if not spec else "MODEL" if isinstance(spec, ModelSpec) else "TASK"
    about: dict[str, Any] = {"jobType": job_type_job.JobTypeJobFacet("BATCH", "GOLDSEAM", kind, producer=PRODUCER)}
    if spec and (owners := [ownership_job.Owner(name, role.upper()) for role, name in spec.roles if name]):
        about["ownership"] = ownership_job.OwnershipJobFacet(owners, producer=PRODUCER)
    datasets = task and spec and Datasets(config, workspace.catalog(config), spec, task, transition)
    return event_v2.RunEvent(
        eventType=event_v2.RunState(transition.kind),
        eventTime=transition.at.isoformat(),
        producer=PRODUCER,
        run=event_v2.Run(own.run_id, _run_facets(config, transition, ancestors)),
        job=event_v2.Job(own.namespace, own.job, about),
        inputs=datasets.inputs() if datasets else [],
        outputs=datasets.outputs() if datasets else [],
    )


def _run_facets(config: ProjectConfig, transition: Transition, ancestors: list[_Identity]) -> dict[str, Any]:
    run, task = transition.run, transition.task
    subject = task or run
    own = GoldseamRunFacet(run.run_id, subject.status, subject.code, producer=PRODUCER)
    facets: dict[str, Any] = {"goldseam_outcome": own}
    if task:
        own.owner, own.batch_id = task.owner, task.batch_id
        own.rows = {name.removesuffix("_rows"): getattr(task, name) for name in COUNTS} if task.status else None
    if ancestors:
        root, parent = ancestors[0], ancestors[-1]
        facets["parent"] = parent_run.ParentRunFacet(
            parent_run.Run(parent.run_id),
            parent_run.Job(parent.namespace, parent.job),
            parent_run.Root(parent_run.RootRun(root.run_id), parent_run.RootJob(root.namespace, root.job)),
            producer=PRODUCER,
        )
    if task and task.snapshot_date:
        start = datetime.combine(task.snapshot_date, time(), config.zone)
        end = start + timedelta(days=1)
        facets["nominalTime"] = nominal_time_run.NominalTimeRunFacet(
            start.isoformat(), end.isoformat(), producer=PRODUCER
        )
    if transition.kind == "FAIL":
        # The message is the one that alerts carry, less its rows. A traceback may quote a row, so there is none.
        message = f"{subject.code}: {without_samples(subject.message or '')}"
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(message, "PYTHON", producer=PRODUCER)
    return facets


def _job_name(run: Run, task: TaskRun) -> str:
    """Returns a task's job name. Work with other inputs and outputs is another job."""
    if task.action == Action.COMMAND:
        return f"{run.job}.{task.task}"
    return task.task if task.action in (Action.LOAD, Action.BUILD) else f"{task.task}.{task.action}"


def _uuid(run: Run, *attempt: int) -> str:
    """Derives a run's UUID, so that the process which closes a dead run ends what the dead one started."""
    return str(generate_static_uuid(run.started_at, "/".join([run.holder, *map(str, attempt)]).encode()))
