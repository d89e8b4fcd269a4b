"""Keeps the place in silver's order of an incremental file that is read again, so that it overrules no later one.

Files that come again together are a new delivery of their own batch. Where that cannot be, `order` may doubt them.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from goldseam.batch import BatchId, FileVersion
from goldseam.pipeline.doubts import dates
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.sources.base import Plan
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage


@dataclass(frozen=True)
class Share:
    """Some of a plan's files, which make one delivery."""

    plan: Plan
    resends: Delivery | None = None
    """The delivery whose place it takes. None for a new batch."""


def shares(task: Task, plan: Plan) -> list[Share]:
    """Splits an increment's files by the batches that they had, oldest first. New and changed files come last."""
    contract = task.entity.contract
    if not (plan.files and task.entity.entity.reads_files and contract) or mode_of(contract).doubles_repeats:
        return [Share(plan)]
    found, rest = [], dict(plan.files)
    with task.store.reading() as connection:
        newest = batches.newest(connection, task.entity.table)
        for old, names in holders_of(connection, task.entity.table, plan.files):
            files = {name: plan.files[name] for name in names}
            unchanged = {name: version for name, version in files.items() if is_same(old, name, version)}
            # A failed batch that is mended must still come before those that waited behind it.
            is_mended = old.stage == Stage.LANDED and newest is not None and old.batch_id < newest.batch_id
            # A retracted batch has a place again once it is purged, unless its date was the mistake.
            has_place = old.stage != Stage.RETRACTED or (not old.parts and old.batch_id.day <= dates.horizon(task))
            is_whole = has_place and old.rows_by_file.keys() <= (files if is_mended else unchanged).keys()
            if taken := files if is_whole and is_mended else unchanged:
                found.append(Share(replace(plan, files=taken), old if is_whole else None))
                for name in taken:
                    del rest[name]
    return [*found, Share(replace(plan, files=rest))] if rest else found


def holders_of(
    connection: Connection, table: str, files: Collection[str], before: BatchId | None = None
) -> Iterator[tuple[Delivery, list[str]]]:
    """Yields the delivery that last took each of these files, with its files."""
    holders, by_batch = cursors.newest_holders(connection, table, files, before), dict[BatchId, list[str]]()
    for name in (name for name in files if name in holders):
        by_batch.setdefault(holders[name], []).append(name)
    for batch_id in sorted(by_batch):
        if landed := [each for each in batches.of_batch(connection, table, batch_id) if each.stage != Stage.PLANNED]:
            yield landed[-1], by_batch[batch_id]


def is_same(old: Delivery, name: str, version: FileVersion) -> bool:
    # A file that it took under another spelling of its name is known by its content.
    known = [old.plan.files[name]] if name in old.plan.files else old.plan.files.values()
    return any(each.digest == version.digest for each in known)
