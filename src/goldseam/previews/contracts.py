"""What a changed contract would make of the batches in bronze: their verdicts, and silver's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from goldseam.codes import Code, LoadError, Status
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, run_hint
from goldseam.lake.staged_files import StagedFile, staged_relation
from goldseam.lake.table import Table
from goldseam.pipeline import baseline, deliveries, rebuild, silver, versions
from goldseam.pipeline.columns import require_headers
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.quarantine import quarantine_layout
from goldseam.pipeline.rebuild import Recheck
from goldseam.pipeline.references import check_references
from goldseam.pipeline.runners_up import OtherDeliveries
from goldseam.pipeline.task import Task
from goldseam.previews.compare import silver_difference
from goldseam.previews.results import ChangedVerdict, Difference, PlannedTable
from goldseam.previews.scratch import Preview
from goldseam.publish.base import Update, WriteMode
from goldseam.publish.registry import mode_of
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import Delivery, Stage

_NOT_BY_THE_CONTRACT = (Code.RAW_VOLUME, Code.RAW_DELETES)


@dataclass(frozen=True)
class _Silver:
    difference: Difference
    whole: Callable[[], Sequence[StagedFile]]


def try_contract(
    task: Task, planned: PlannedTable, recent: int, *, is_read: bool
) -> tuple[PlannedTable, Preview | None]:
    """Checks the `recent` batches, or all if a rebuild is needed. The preview is for models, if the table `is_read`."""
    mode, name = mode_of(contract_of(task)), task.name("silver")
    landed = deliveries.at_stage(task, Stage.LANDED, Stage.ACCEPTED)
    if not landed and not deliveries.at_stage(task, Stage.EXPIRED, newest=1):
        message = "Bronze has no batch yet, so the models after it see it empty."
        return replace(planned, message=message, difference=Difference(0, 0)), Preview(task.engine, mode.schema, [])
    table, said = _writable(task)
    if table is not None:
        newest = sorted({each.batch_id for each in landed}, key=str)[-recent:]
        landed = [each for each in landed if each.batch_id in newest]
    layout = quarantine_layout(task)
    rechecks = [rebuild.check_again(task, each, mode, layout) for each in landed]
    verdicts = _verdicts(task, rechecks)
    passing = [each for each in rebuild.members_among(rechecks) if each.outcome.status is not Status.FAILED]
    result = _replayed(task, mode, table, passing) if table else _rebuilt(task, mode, passing)
    difference = result.difference
    if table and not difference.is_empty:
        said.append("Only new batches follow the contract until it is rebuilt, which also checks the older ones again.")
    failed = {str(each.delivery.batch_id) for each in rechecks if not each.belongs}
    mended = [each.batch_id for each in verdicts if each.batch_id in failed and each.status != Status.FAILED]
    if mended:
        said.append(f"The rows of batch {listed(mended)} are not counted here. They come with a replay.")
    worst = max(verdicts, key=lambda each: Status(each.status).severity, default=None)
    planned = replace(planned, status=worst.status, code=worst.code) if worst else planned
    if (orphans := check_references(task)[0]).status is Status.WARN:
        said.append(f"As silver is now, {orphans.message}")
        planned = (
            planned if planned.status == Status.FAILED else replace(planned, status=orphans.status, code=orphans.code)
        )
    planned = replace(
        planned,
        message=" ".join(said),
        difference=difference,
        checked_batches=len({each.batch_id for each in landed}),
        verdicts=verdicts,
        rebuild=None if table and difference.is_empty else f"goldseam rebuild {name}",
        replays=[f"goldseam replay {task.entity.task} --batch {batch}" for batch in mended],
    )
    return planned, Preview(task.engine, mode.schema, result.whole()) if is_read and not difference.is_empty else None


def _writable(task: Task) -> tuple[Table | None, list[str]]:
    """Returns silver if the contract can go on writing it, or else why a rebuild is needed."""
    try:
        table = silver.writable(task)
    except LoadError as error:
        if error.code is not Code.CFG_CONTRACT:
            raise
        return None, [f"{error.message.removesuffix(run_hint(error.next_command))} Loads fail until it is rebuilt."]
    if table is None:
        return None, ["Silver gets the batches that are already in bronze only from a rebuild."]
    if contract_of(task).keeps_versions and not versions.are_in_step(task.tables):
        raise LoadError(Code.OPS_BUSY, f"A load of {table.name} is under way, or was cut short. Try again after it.")
    return table, []


def _verdicts(task: Task, rechecks: Sequence[Recheck]) -> list[ChangedVerdict]:
    found = []
    for each in rechecks:
        before, after = each.delivery.outcome, _as_new(task, each.delivery) if each is rechecks[-1] else None
        after = after or each.outcome
        if (
            before is None
            or _gist(before) != _gist(after)
            or (before.status is Status.OK and after.status is Status.WARN)
        ):
            status, code, rejected = (before.status, before.code, before.rejected_rows) if before else (None, None, 0)
            batch_id = str(each.delivery.batch_id)
            found.append(
                ChangedVerdict(
                    batch_id, status, code, rejected, after.status, after.code, after.rejected_rows, after.message
                )
            )
    return found


def _as_new(task: Task, delivery: Delivery) -> Outcome | None:
    """Returns the failure of a batch that lacks a column. An old one may; the next will be like the newest."""
    try:
        require_headers(task, delivery)
    except LoadError as error:
        return Outcome.of(error)
    return None


def _gist(outcome: Outcome) -> tuple[str | None, int]:
    is_refused = outcome.status is Status.FAILED and outcome.code not in _NOT_BY_THE_CONTRACT
    return outcome.code if is_refused else None, outcome.rejected_rows


def _replayed(task: Task, mode: WriteMode, table: Table, passing: Sequence[Recheck]) -> _Silver:
    engine, wider = task.engine, table.with_columns(mode.schema)
    added = {str(each.delivery.batch_id): staged_relation(engine, each.passed, mode.batch_schema) for each in passing}
    removed = [str(each.delivery.batch_id) for each in passing if each.delivery.stage == Stage.ACCEPTED]
    update = Update(added, removed, OtherDeliveries(task, removed))
    if isinstance(mode, Versioned) and (stored := task.tables.intact("versions")):
        update = replace(update, revision=mode.revise(engine, stored.with_columns(mode.batch_schema), update))
    rewrite = mode.apply(engine, wider, update)
    new = staged_relation(engine, silver.write_rows(task, mode, rewrite.add), mode.schema)
    part = silver_difference(engine, mode, table.relation(engine, rewrite.remove), table.schema, new)
    gone = {file.path for file in rewrite.remove}
    others = [file for file in table.files if file.path not in gone]
    return _Silver(
        part.within(table.row_count or 0),
        lambda: silver.write_rows(task, mode, [wider.relation(engine, others), new]),
    )


def _rebuilt(task: Task, mode: WriteMode, passing: list[Recheck]) -> _Silver:
    engine, table = task.engine, task.tables.peek("silver")
    staged = rebuild.from_scratch(task, mode, baseline.read(task), passing).rows
    before = (
        (table.relation(engine), table.schema) if table else (staged_relation(engine, [], mode.schema), mode.schema)
    )
    return _Silver(
        silver_difference(engine, mode, *before, staged_relation(engine, staged, mode.schema)), lambda: staged
    )
