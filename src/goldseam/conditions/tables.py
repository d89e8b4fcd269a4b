"""The project's tables and how they depend on each other, including those of files that cannot be read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import PurePosixPath

from sqlalchemy import Connection

from goldseam.catalog.lineage import Lineage
from goldseam.conditions.validity import Validity
from goldseam.config.names import load_of, model_name
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec
from goldseam.state import latest_outcomes, tables, task_runs


@dataclass(frozen=True, slots=True)
class Listed:
    """A table of the project."""

    task: str
    table: str
    file: str
    is_model: bool
    spec: Spec | None = None
    """None while its file cannot be read."""
    enabled: bool = True
    domain: str | None = None
    freshness: timedelta | None = None
    date_offset: int | None = None
    """None unless its source is asked for a date."""


def list_tables(connection: Connection, config: ProjectConfig) -> Mapping[str, Listed]:
    """Returns every table by its task's name. A mistake in a file does not take its tables off the list."""
    declared = config.derived(_declared)
    return {**declared, **{each.task: each for each in _unread(connection, config)}} if config.errors else declared


def lineage_of(connection: Connection, listed: Mapping[str, Listed], config: ProjectConfig, found: Validity) -> Lineage:
    """Returns the lineage, in which a model whose SQL cannot be read keeps the inputs that it was built from."""
    writers = config.derived(_writers)
    if not found.errors:
        return Lineage(found.reads, writers)
    unread = [task for task, each in listed.items() if each.is_model and not found.reads.get(task)]
    built = {task: tuple(record.inputs) for task, record in tables.records(connection, unread).items()}
    return Lineage({**found.reads, **built}, {each.table: task for task, each in listed.items()} | writers)


def unread_files(config: ProjectConfig, folder: str) -> list[str]:
    """Returns the files of loads, models or jobs that have defined nothing, because of an error."""
    files = dict.fromkeys(each.file for each in config.errors if PurePosixPath(each.file).is_relative_to(folder))
    read = (
        {*(spec.file for spec in config.specs.values()), *(job.path for job in config.job_files.values())}
        if files
        else ()
    )
    return [file for file in files if file in config.files and file not in read]


def _declared(config: ProjectConfig) -> dict[str, Listed]:
    def listed(spec: Spec) -> Listed:
        known = Listed(spec.task, spec.target, spec.file, False, spec, spec.enabled, spec.domain)
        if isinstance(spec, ModelSpec):
            return replace(known, is_model=True, freshness=spec.model.freshness)
        offset = spec.date_offset if spec.entity.is_dated else None
        return replace(known, freshness=config.loads[spec.lock].freshness, date_offset=offset)

    return {task: listed(spec) for task, spec in config.specs.items()}


def _writers(config: ProjectConfig) -> dict[str, str]:
    return {table: spec.task for table, spec in config.writers().items()}


def _unread(connection: Connection, config: ProjectConfig) -> Iterator[Listed]:
    """Yields the models that unreadable files stand for, and the entities that have run and that such a file names."""
    for file in unread_files(config, "models"):
        if (task := f"gold.{model_name(file)}") not in config.models:
            yield Listed(task, task, file, is_model=True)
    texts = {file: config.contents[file].replace(b"\0", b"") for file in unread_files(config, "loads")}
    for task in latest_outcomes.latest(connection) if texts else ():
        load, name = load_of(task), task.partition(".")[2]
        words = [word.encode() for word in (name, *load.split("_"))]
        # The mistake may be in the load's own name, so the file that has most of its words is taken.
        shared, file = max((sum(word in text for word in words), file) for file, text in texts.items())
        is_named = shared >= len(words) - 1 and (words[0] in texts[file] or words[-1] in texts[file])
        if is_named and load != "gold" and load not in config.loads and (table := task_runs.table_of(connection, task)):
            schema = "silver" if tables.records(connection, [f"silver.{table}"]) else "bronze"
            if f"{schema}.{table}" not in config.derived(_writers):
                yield Listed(task, f"{schema}.{table}", file, is_model=False)
