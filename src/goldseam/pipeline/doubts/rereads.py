"""Keeps the place in silver's order of an incremental file that is read again, so that it overrules no later one.

Files that come again together are a new delivery of their own batch. Where that cannot be, the outcome says so.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from goldseam.batch import BatchId, FileVersion
from goldseam.codes import Status
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed, plural
from goldseam.engines.base import Relation
from goldseam.lake.selection import Selection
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
        for old, names in _holders(connection, task.entity.table, plan.files):
            files = {name: plan.files[name] for name in names}
            unchanged = {name: version for name, version in files.items() if _is_same(old, name, version)}
            # A failed batch that is mended must still come before those that waited behind it.
            is_mended = old.stage == Stage.LANDED and newest is not None and old.batch_id < newest.batch_id
            # A retracted batch has a place again once it is purged, unless its date was the mistake.
            has_place = old.stage != Stage.RETRACTED or (not old.parts and old.batch_id.day <= dates.horizon(task))
            is_whole = has_place and old.parts.keys() <= (files if is_mended else unchanged).keys()
            if taken := files if is_whole and is_mended else unchanged:
                found.append(Share(replace(plan, files=taken), old if is_whole else None))
                for name in taken:
                    del rest[name]
    return [*found, Share(replace(plan, files=rest))] if rest else found


def overruling(task: Task, delivery: Delivery, rows: Relation) -> Iterator[Doubt]:
    """Doubts an increment with files that first came before the batches whose rows it is about to replace."""
    contract, silver = task.entity.contract, task.tables.peek("silver")
    if contract is None or silver is None or not (delivery.batch_id.is_increment and delivery.plan.files):
        return
    mode, sql = mode_of(contract), task.engine.dialect
    if mode.doubles_repeats or (mode.replaces_by_key and mode.order_by) or not (later := _passed(task, delivery)):
        return
    theirs = Selection(silver, [{"_batch_id": later}]).relation(task.engine)
    if mode.replaces_by_key:
        shared = [name for name in mode.columns.names if name in silver.schema.names]
        differs = f"{sql.same(mode.key, 's', 'n')} AND NOT ({sql.same(shared, 's', 'n')})"
        theirs = f"(SELECT s.* FROM {theirs} AS s SEMI JOIN {rows} AS n ON {differs})"
    if beaten := dict(task.engine.rows(f"SELECT _batch_id, count(*) FROM {theirs} AS s GROUP BY 1")):
        yield Doubt(
            f"It has files that first came before batch {listed(sorted(beaten))}, and replaces "
            f"{plural(sum(beaten.values()), 'row')} of that. If those were newer, declare `order_by` and rebuild, "
            "or retract this batch."
        )


def _holders(
    connection: Connection, table: str, files: Collection[str], before: BatchId | None = None
) -> Iterator[tuple[Delivery, list[str]]]:
    """Yields the delivery that last took each of these files, with its files."""
    holders, by_batch = cursors.newest_holders(connection, table, files, before), dict[BatchId, list[str]]()
    for name in (name for name in files if name in holders):
        by_batch.setdefault(holders[name], []).append(name)
    for batch_id in sorted(by_batch):
        if landed := [each for each in batches.of_batch(connection, table, batch_id) if each.stage != Stage.PLANNED]:
            yield landed[-1], by_batch[batch_id]


def _is_same(old: Delivery, name: str, version: FileVersion) -> bool:
    # A file that it took under another spelling of its name is known by its content.
    known = [old.plan.files[name]] if name in old.plan.files else old.plan.files.values()
    return any(each.digest == version.digest for each in known)


def _passed(task: Task, new: Delivery) -> list[str]:
    """Returns the accepted batches that came after some unchanged or never accepted file of this one, and before it."""
    table, places = new.table_name, []
    with task.store.reading() as connection:
        for old, names in _holders(connection, table, new.plan.files, before=new.batch_id):
            # This run may just have published what was left of it.
            is_unused = not old.outcome or old.outcome.status is Status.FAILED or old.checked_by == task.request.run_id
            if is_unused or any(_is_same(old, name, new.plan.files[name]) for name in names):
                places.append(old.batch_id)
        since = batches.from_batch_on(connection, table, str(min(places))) if places and new.number == 1 else []
    accepted = (each for each in since if each.stage == Stage.ACCEPTED and min(places) < each.batch_id < new.batch_id)
    # The same run may have read the files before those again too.
    return [str(each.batch_id) for each in accepted if each.run_id != new.run_id]
