"""The impact of a failure: its tables, and what waits for them downstream."""

from collections.abc import Iterable

from goldseam.catalog.lineage import Lineage
from goldseam.config.job import Job, JobTask, RunIf
from goldseam.config.names import model_task
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec

_STOPPED_BY_A_FAILURE = (RunIf.ALL_SUCCEEDED, RunIf.NONE_FAILED)


def specs_behind(config: ProjectConfig, names: Iterable[str]) -> list[Spec]:
    """Returns the entities and models that tasks, tables or loads' keys stand for."""
    writers, found = config.writers(), dict[str, Spec]()
    for name in names:
        spec = config.spec(name) or writers.get(name)
        found |= {each.task: each for each in ([spec] if spec else config.entities_of(name))}
    return list(found.values())


def left_out(config: ProjectConfig) -> list[str]:
    """Returns a sentence for each broken file, so that a check which passes is not taken to cover it."""
    files = dict.fromkeys(problem.file for problem in config.errors)
    return [f"{file} has an error, so what it defines may be left out. See: goldseam validate" for file in files]


def models_downstream(config: ProjectConfig, tasks: Iterable[str]) -> list[str]:
    if not config.models:
        return []
    return [model for model in Lineage.of(config).downstream(tasks) if config.models[model].enabled]


def blocked_in_job(config: ProjectConfig, job: Job, step: str) -> list[str]:
    """Returns the tables and commands of the steps that do not run once `step` has failed."""
    stopped = [step]
    for failed in stopped:
        stopped += [
            key
            for key, task in job.tasks.items()
            if failed in task.depends_on and task.run_if in _STOPPED_BY_A_FAILURE and key not in stopped
        ]
    return [name for key in stopped[1:] for name in _products(config, key, job.tasks[key])]


def _products(config: ProjectConfig, key: str, task: JobTask) -> list[str]:
    if task.command:
        return [key]
    name = task.load or model_task(task.model or "")
    return [spec.target for spec in specs_behind(config, [name]) if spec.enabled]
