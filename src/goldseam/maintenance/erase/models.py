"""The models that may hold erased rows, and which of them must be built again."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter

from goldseam.catalog.lineage import Lineage
from goldseam.config.project import ProjectConfig
from goldseam.lake.lake import Lake
from goldseam.state import tables
from goldseam.state.store import Store


def reading_from(config: ProjectConfig, store: Store, lake: Lake, sources: Collection[str]) -> dict[str, set[str]]:
    """Returns the models that are made from these tables, or were at a build in their log, each with what it reads.

    They come in the order of building.
    """
    with store.reading() as connection:
        records = tables.records(connection, list(config.models))
    reads = Lineage.of(config).reads
    inputs = {task: {*reads[task], *(records[task].inputs if task in records else ())} for task in reads}
    ever = {task: inputs[task].union(*_logged_inputs(lake, task)) for task in inputs}
    reached = set(sources)
    while more := {task for task in inputs if task not in reached and ever[task] & reached}:
        reached |= more
    return {
        task: inputs[task] for task in TopologicalSorter(reads).static_order() if task in inputs and task in reached
    }


def outdated(
    store: Store,
    models: Mapping[str, set[str]],
    built: Collection[str],
    changing: Collection[str],
    damaged: Collection[str],
) -> Sequence[str]:
    """Returns those of the `built` models that are behind their inputs, or will be once these tables have changed."""
    with store.reading() as connection:
        records = tables.with_inputs(connection, list(models))
    due: list[str] = []
    for task in (task for task in models if task in built):
        is_behind = task in damaged or task not in records or records[task].behind(records)
        if is_behind or models[task].intersection([*changing, *due]):
            due.append(task)
    return due


def _logged_inputs(lake: Lake, task: str) -> list[Collection[str]]:
    table = lake.open(task)
    return [entry.stamp.get("inputs") or () for entry in table.log() if entry.stamp] if table else []
