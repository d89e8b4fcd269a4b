"""Tells a delivery's files and rows from those that have landed before, and doubts what may be doubled or replaced."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from goldseam.batch import BatchId, FileVersion, Position
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed
from goldseam.engines.base import Relation
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries
from goldseam.pipeline.bronze_rows import are_among
from goldseam.pipeline.doubts.dates import asked
from goldseam.pipeline.task import Task
from goldseam.publish.registry import merges_repeats, mode_of
from goldseam.sources.base import Plan
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

Files = Mapping[str, FileVersion]


def without_respelled(task: Task, plan: Plan, position: Position) -> Plan:
    """Returns the plan without the very files that have landed under other names, before `root` or `path` changed."""
    if not (respelled := dict(_spellings(plan.files, position.files))):
        return plan
    deliveries.record_respelled(task, respelled, plan.files)
    files = {name: version for name, version in plan.files.items() if name not in respelled}
    return replace(plan, files=files, nothing=None if files else "Every file has been loaded under another name.")


def landed_files(task: Task, batch_id: BatchId, files: Files) -> Files:
    """Returns the newest version of every file that has landed before an increment of these files."""
    if not (batch_id.is_increment and files):
        return {}
    with task.store.reading() as connection:
        return cursors.newest_files(connection, task.entity.table, read_again_too=True)


def superseded_names(new: Delivery, landed: Files) -> list[str]:
    """Returns the files whose earlier rows an increment ends without bringing any under their name.

    Such a file is now empty, or has come again under another spelling of its name.
    """
    before = {name: landed[name] for name in new.plan.files if name in landed}
    others = (other for files in (new.plan.files, before) for _, other in _spellings(files, landed))
    return sorted({*before, *others} - new.rows_by_file.keys())


def doubts_of_namesakes(files: Files, landed: Files) -> Iterator[Doubt]:
    """Doubts that a file is a resend where it takes the place of one from another folder."""
    moved = (name for name, new in files.items() if name in landed and landed[name].root not in (None, new.root))
    if names := [name for name in moved if landed[name].digest != files[name].digest]:
        yield Doubt(
            f"It replaces the rows of {listed(names)}, read from another `root`. If those were other files, and "
            "not earlier versions, copy them here under new names. Without `order_by` they then count as the newest."
        )


def _spellings(files: Files, landed: Files) -> Iterator[tuple[str, str]]:
    """Yields each file's name with every other name under which that very file has landed."""
    by_version: dict[FileVersion, list[str]] = {}
    for name, version in landed.items() if files else ():
        by_version.setdefault(version, []).append(name)
    for name, version in files.items():
        yield from ((name, other) for other in by_version.get(version, ()) if _differ_in_root(name, other))


def former_names(files: Files, landed: Files) -> dict[str, str]:
    """Returns the name under which each of these new files seems to have landed before it was moved or packed."""
    by_name: dict[str, list[str]] = {}
    for old in sorted(landed.keys() - files.keys()) if files else ():
        by_name.setdefault(old.removesuffix(".gz").rpartition("/")[2], []).append(old)
    return {
        name: old
        for name, version in files.items()
        for old in by_name.get(name.removesuffix(".gz").rpartition("/")[2], ())
        if landed[old].digest == version.digest
        or _differ_in_root(name.removesuffix(".gz"), old.removesuffix(".gz"))
        or name.removesuffix(".gz") == old.removesuffix(".gz")
    }


def _differ_in_root(name: str, other: str) -> bool:
    return name.endswith(f"/{other}") or other.endswith(f"/{name}")


def doubts_of_repeats(task: Task, bronze: Table, new: Delivery, rows: Relation, landed: Files) -> Iterator[Doubt]:
    contract = task.entity.contract
    if contract and not mode_of(contract).doubles_repeats:
        yield from _doubts_of_retracted(task, new, landed)
        return
    # Each snapshot in bronze stands alone, so without silver only increments add up.
    if contract is None and not new.batch_id.is_increment:
        return
    causes = [*_other_mode(task, new), *_copies(new, landed)]
    if not new.batch_id.is_increment:
        causes += [*_same_read(task, new), *_same_rows(task, bronze, new, rows)]
    undo = f'goldseam retract {task.entity.task} --batch {new.batch_id} --reason "doubled"'
    for cause in causes:
        yield Doubt(f"{cause} To withdraw this whole batch, run `{undo}`.")


def _doubts_of_retracted(task: Task, new: Delivery, landed: Files) -> Iterator[Doubt]:
    """Doubts a retracted file that comes back moved, packed or renamed. A key would merge its rows in silence."""
    fresh = {name: file for name, file in _with_rows(new).items() if name not in landed}
    retracted = deliveries.at_stage(task, Stage.RETRACTED) if fresh and landed else []
    out = {name: file for each in retracted for name, file in _with_rows(each).items()}
    digests = {file.digest for file in out.values()} - {None}
    if back := {*former_names(fresh, out), *(name for name, file in fresh.items() if file.digest in digests)}:
        undo = f'goldseam retract {task.entity.task} --batch {new.batch_id} --reason "came back"'
        yield Doubt(
            f"Files of a retracted batch seem to be back under other names: {listed(sorted(back))}. To withdraw this "
            f"whole batch, run `{undo}`."
        )


def _with_rows(delivery: Delivery) -> Files:
    rows = delivery.rows_by_file
    return {name: file for name, file in delivery.plan.files.items() if rows.get(name)}


def doubts_of_return(task: Task, back: Delivery) -> Iterator[Doubt]:
    """Doubts a retracted batch that is taken back after a reset has brought its rows again."""
    with task.store.reading() as connection:
        later = batches.rereading(connection, back.table_name)
    holders = [str(each.batch_id) for each in later if str(back.batch_id) in each.rereads and each.rows]
    if holders and not merges_repeats(task.entity.contract):
        yield Doubt(
            f"Batch {listed(holders)} has read the source again since, so these rows may be there twice.",
            command=f'goldseam retract {task.entity.task} --batch {back.batch_id} --reason "doubled"',
        )


def _counted(task: Task, newest: int | None = None) -> list[Delivery]:
    """Returns the deliveries whose rows the entity's readers see."""
    return deliveries.at_stage(task, Stage.ACCEPTED if task.entity.contract else Stage.LANDED, newest=newest)


def _other_mode(task: Task, new: Delivery) -> Iterator[str]:
    # Rows that are new by a cursor are compared with bronze.
    if new.batch_id.is_increment and task.entity.entity.cursor:
        return
    for last in _counted(task, newest=1):
        if last.batch_id.is_increment != new.batch_id.is_increment:
            yield f"`mode` has changed since batch {last.batch_id}, so its rows may be here again. A `key` merges them."


def _copies(new: Delivery, landed: Files) -> Iterator[str]:
    """Finds new names for what has landed before. Content that the feed has already repeated is its habit."""
    by_digest: dict[str | None, list[str]] = {}
    by_name: dict[str, list[str]] = {}
    for name in landed.keys() - new.rows_by_file.keys():
        by_digest.setdefault(landed[name].digest, []).append(name)
        by_name.setdefault(name.rpartition("/")[2], []).append(name)
    if not by_name:
        return
    pairs = []
    for name in [name for name in _with_rows(new) if name not in landed]:
        twins = by_digest.get(new.plan.files[name].digest, [])
        namesakes = by_name.get(name.rpartition("/")[2], [])
        moved = [old for old in namesakes if _differ_in_root(name, old)]
        moved += [old for old in (name.removesuffix(".gz"), f"{name}.gz") if old in landed]
        pairs += [f"{name} as {old}" for old in (twins if len(twins) == 1 else moved[:1])]
    if pairs:
        yield f"Files seem to have landed before under other names: {listed(pairs)}. A `key` merges their rows."


def _same_read(task: Task, new: Delivery) -> Iterator[str]:
    """Finds another date for which the source was asked the very same."""
    entity, day = task.entity.entity, new.batch_id.day
    if entity.is_dated and asked(task, day) in (asked(task, day + timedelta(days=step)) for step in (-1, 1)):
        others = (each.batch_id for each in _counted(task) if each.batch_id != new.batch_id and each.rows)
        if same := [each for each in others if asked(task, each.day) == asked(task, day)]:
            yield (
                f"The {{date}} format names the same source as it did for batch {listed(same)}. "
                "Declare a `key`, `write: replace` or `mode: incremental`."
            )


def _same_rows(task: Task, bronze: Table, new: Delivery, rows: Relation) -> Iterator[str]:
    """Finds that a source with no date still has the last snapshot's rows, or some of its very files."""
    entity = task.entity.entity
    # Whoever declares `append` wants a copy of the source for each day.
    if entity.is_dated or entity.contract is None or entity.contract.write:
        return
    others = [each for each in _counted(task, newest=2) if each.batch_id != new.batch_id]
    for last in (each for each in others[-1:] if each.rows and not each.batch_id.is_increment):
        held = deliveries.landed_rows(task, bronze, last)
        has_old_files = any(new.plan.files.get(name) == each for name, each in _with_rows(last).items())
        if has_old_files or (last.rows <= new.rows and are_among(task.engine, held, rows, bronze.schema)):
            yield f"It brings rows of batch {last.batch_id} again. Declare a `key`, `write` or `mode: incremental`."
