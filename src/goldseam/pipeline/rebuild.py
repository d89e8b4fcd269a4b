"""`rebuild`: writes bronze anew in its declared layout, or silver and quarantine from bronze and the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError, Status
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural, run_hint
from goldseam.config.definitions import definition_of
from goldseam.contracts.binding import require_known_columns
from goldseam.contracts.twins import twin_doubts
from goldseam.lake.staged_files import Layout, StagedFile, row_count, stage_apart, stage_files, staged_relation
from goldseam.lake.writer import Change
from goldseam.pipeline import baseline, deletes, deliveries, losses, silver, versions
from goldseam.pipeline.baseline import Baseline
from goldseam.pipeline.bronze_files import require_partition_columns
from goldseam.pipeline.bronze_rows import ADDED
from goldseam.pipeline.check import check_delivery, judge
from goldseam.pipeline.columns import require_known_keys
from goldseam.pipeline.doubts import feeds, padding
from goldseam.pipeline.doubts.rechecks import doubts_of_former_names
from goldseam.pipeline.doubts.stored import of_keys_as_text, standing
from goldseam.pipeline.erasures import keeping_out
from goldseam.pipeline.landed import bronze_of, contract_of
from goldseam.pipeline.quarantine import quarantine_layout, stage_rejects
from goldseam.pipeline.restores import require_known_batches
from goldseam.pipeline.task import Task, housekeeping
from goldseam.publish.base import WriteMode
from goldseam.publish.history import BOUNDS
from goldseam.publish.registry import mode_of
from goldseam.publish.versioned import Versioned
from goldseam.state import batches, tables
from goldseam.state.batches import Delivery, Stage


def rebuild_bronze(task: Task) -> list[Outcome]:
    task.report.step("rewriting bronze")
    rows = _rewrite(task, "bronze", task.entity.partition_by)
    for schema in ("audit", "keys"):
        _rewrite(task, schema, ())
    lost = losses.record_losses(task)
    deliveries.tidy(task)
    rewritten = Outcome.ok(f"{task.name('bronze')} was rewritten with {plural(rows, 'row')}.", rows=rows)
    if task.tables.peek("keys") is None and any(each.key_list for each in deliveries.at_stage(task, Stage.ACCEPTED)):
        doubt = Doubt(f"{task.name('keys')} is lost, so a rebuild of silver would date past deletes by the next run.")
        rewritten = doubted(rewritten, [doubt])
    return [losses.with_losses(task, rewritten, lost)]


def _rewrite(task: Task, schema: str, partition_by: tuple[str, ...]) -> int:
    engine, table = task.engine, task.tables.writable(schema)
    if table is None:
        with task.tables.recording() as connection:
            tables.forget(connection, task.name(schema))
        return 0
    sound = task.tables.before_foreign_changes(table)
    missing = {file.path for file in sound.missing_files()}
    rows = sound.relation(engine, [file for file in sound.files if file.path not in missing])
    layout = Layout(sound.schema, partition_by)
    require_partition_columns(layout)
    staged = stage_files(engine, f"SELECT * FROM {rows} AS r", layout)
    return task.tables.overwrite(schema, layout, Change(staged)).row_count or 0


@dataclass(frozen=True)
class Recheck:
    delivery: Delivery
    outcome: Outcome
    passed: list[StagedFile]
    rejects: list[StagedFile]
    doubts: tuple[Doubt, ...] = ()
    waiting: tuple[Doubt, ...] = ()
    source_tables: frozenset[str] = frozenset()

    @property
    def belongs(self) -> bool:
        """Whether silver should hold it: it was accepted, or landed while the entity had no contract."""
        earlier = self.delivery.outcome
        unjudged = self.delivery.stage == Stage.LANDED and earlier is not None and earlier.status is not Status.FAILED
        return self.delivery.stage == Stage.ACCEPTED or unjudged

    @property
    def more_rejects(self) -> int:
        earlier = self.delivery.outcome
        return max(self.outcome.rejected_rows - earlier.rejected_rows, 0) if earlier else 0

    def deleting(self, deleted: Mapping[str, int]) -> "Recheck":
        return replace(self, outcome=replace(self.outcome, deleted_rows=deleted.get(str(self.delivery.batch_id), 0)))


@dataclass(frozen=True)
class Built:
    rows: Sequence[StagedFile]
    versions: Sequence[StagedFile] = ()
    deleted: Mapping[str, int] = field(default_factory=dict)
    """By batch."""
    doubts: Sequence[Doubt] = ()


def rebuild_silver(task: Task) -> list[Outcome]:
    contract, tables = contract_of(task), task.tables
    in_bronze = deliveries.at_stage(task, *batches.IN_BRONZE)
    if tables.intact("bronze") is None and in_bronze and task.request.force:
        tables.prepare("bronze", Layout(ADDED, tuple(name for name in task.entity.partition_by if name in ADDED.names)))
    if bronze_of(task).files:
        if contract.changes != "debezium":
            require_known_columns(contract, bronze_of(task).schema.names)
        require_known_keys(task, contract.columns)
    require_known_batches(tables)
    for schema in ("silver", "quarantine", "versions"):
        tables.writable(schema)
    # An increment cannot be loaded again by its date, so what is left of it stays.
    accepted = [each for each in in_bronze if each.stage == Stage.ACCEPTED and each.batch_id.is_increment]
    left = {each.key: each for each in losses.remains(task, accepted)} if task.request.force else {}
    in_bronze = [left.get(each.key, each) for each in in_bronze]
    keeping_out.require_none_in_bronze(task, in_bronze)
    mode, rejects_layout = mode_of(contract), quarantine_layout(task)
    old = baseline.read(task, force=task.request.force)
    if old.broken and not task.request.force:
        message = f"{task.name('silver')} is unchanged. {old.fault} A forced rebuild drops them for good."
        raise LoadError(Code.CFG_CONTRACT, message, next_command=f"goldseam rebuild {task.name('silver')} --force")
    rechecks = [check_again(task, each, mode, rejects_layout) for each in in_bronze]
    members = members_among(rechecks)
    failing = [each.outcome for each in members if each.outcome.status is Status.FAILED]
    if failing and not task.request.force:
        return [_refusal(task, failing)]
    passing = [each for each in members if each.outcome.status is not Status.FAILED]
    task.report.step("writing silver")
    if old.broken or not old.is_in_place:
        baseline.rewrite(task, old)
    built = from_scratch(task, mode, old, passing)
    passing = [each.deleting(built.deleted) for each in passing]
    members = [each.deleting(built.deleted) for each in members]
    review = _review(task, passing)
    outcome = _with_baseline(_summary(task, passing, failing, row_count(built.rows)), old)
    outcome = doubted(outcome, (*built.doubts, *review.doubts, *_doubts_of_unjudged(task)))
    if mode.keeps_the_past and (before := tables.peek("silver")) and BOUNDS[1] not in before.schema.names:
        outcome = outcome.noting(f"It now has every version of a key: its readers need `{BOUNDS[1]} is null`.")
    outcome = losses.with_losses(task, outcome, list(left.values()))
    retracted = [each for each in in_bronze if each.stage == Stage.RETRACTED]
    deliveries.announce(task, *(each.delivery for each in members if each.delivery.key not in left))
    kept = {each.delivery.batch_id: each.delivery.number for each in passing}
    marks = {**review.marks, **dict(each.key for each in old.expired), **{str(each.batch_id): 0 for each in retracted}}
    marks |= {str(each.delivery.batch_id): kept.get(each.delivery.batch_id, 0) for each in members}
    marks |= versions.overwrite(task, mode, built.versions) if isinstance(mode, Versioned) else {}
    note = {
        "outcome": outcome.to_json(),
        "is_last": True,
        "definition": definition_of(task.entity, task.request.sql_dialect),
    }
    silver.overwrite(task, mode, Change(built.rows, marks=marks, note=note))
    with housekeeping(task):
        if not contract.keeps_versions:
            versions.clear(task)
        tables.overwrite("quarantine", rejects_layout, Change([file for each in rechecks for file in each.rejects]))
        deliveries.record_remains(task, list(left.values()))
        deliveries.record_withdrawn(task, retracted)
        deliveries.record_rebuilt(task, [(each.delivery, each.outcome) for each in members], kept)
        deliveries.tidy(task)
    return [outcome]


def members_among(rechecks: Sequence[Recheck]) -> list[Recheck]:
    """Returns those that silver should hold. Where a batch has two, the later delivery is the one that counts."""
    return list({each.delivery.batch_id: each for each in rechecks if each.belongs}.values())


def from_scratch(task: Task, mode: WriteMode, old: Baseline, passing: list[Recheck]) -> Built:
    """Stages all of silver. It commits nothing."""
    return _from_versions(task, mode, old, passing) if isinstance(mode, Versioned) else _whole(task, mode, old, passing)


def check_again(task: Task, delivery: Delivery, mode: WriteMode, rejects_layout: Layout) -> Recheck:
    task.report.step(f"checking batch {delivery.batch_id}")
    try:
        checked = check_delivery(task, delivery, again=True)
    except LoadError as error:
        if error.code not in (Code.RAW_SCHEMA, Code.OPS_IDEMPOTENCY):
            raise
        failed = replace(Outcome.of(error), batch_id=str(delivery.batch_id), total_rows=delivery.rows)
        return Recheck(delivery, failed.withholding(), [], [])
    doubts = (*standing(task.entity.entity, delivery), *checked.doubts, *doubts_of_former_names(task, delivery))
    recheck = Recheck(delivery, judge(task, checked), [], [], doubts, checked.waiting, checked.source_tables)
    if recheck.belongs:
        apart = mode.versions_apart if isinstance(mode, Versioned) else None
        recheck.passed.extend(stage_apart(task.engine, checked.rows, mode.batch_schema, apart))
    if recheck.belongs or _has_rejects(delivery):
        recheck.rejects.extend(stage_rejects(task, checked, rejects_layout))
    task.engine.drop(*checked.staged)
    return recheck


def _review(task: Task, passing: Sequence[Recheck]) -> padding.Review:
    """Finds the doubts that take all of silver's deliveries to see."""
    members = [each.delivery for each in passing]
    keys = padding.review_all(task, bronze_of(task), members)
    feed = feeds.review(task, members, {name for each in passing for name in each.source_tables}, is_all=True)
    moved = twin_doubts(contract_of(task), (header for each in members for header in each.sent.headers))
    waiting = passing[-1].waiting if passing else ()
    doubts = (*keys.doubts, *moved, *of_keys_as_text(task, *members), *feed.doubts, *waiting)
    return padding.Review(doubts, {**keys.marks, **feed.marks})


def _has_rejects(delivery: Delivery) -> bool:
    """Returns whether quarantine has its rejects. One that waits, or failed for its columns, has none there."""
    return delivery.outcome is not None and delivery.outcome.rejected_rows > 0


def _with_baseline(outcome: Outcome, old: Baseline) -> Outcome:
    if old.expired:
        outcome = outcome.noting(f"The baseline stood for {plural(len(old.expired), 'expired one')}.")
    return doubted(outcome, [*old.doubts, *[Doubt(f"{old.fault} They were dropped.")] * bool(old.broken)])


def _doubts_of_unjudged(task: Task) -> list[Doubt]:
    expired = deliveries.at_stage(task, Stage.EXPIRED)
    lost = [each.batch_id for each in expired if each.rows and not (each.kept_in or each.dismissed_reason)]
    return [Doubt(f"Silver lacks batch {listed(lost)}, which expired before there was a contract.")] if lost else []


def _whole(task: Task, mode: WriteMode, old: Baseline, passing: list[Recheck]) -> Built:
    staged = [*old.staged, *(file for each in passing for file in each.passed)]
    ids = [*old.ids, *(str(each.delivery.batch_id) for each in passing)]
    reduced = staged_relation(task.engine, staged, mode.batch_schema)
    rows = mode.from_scratch(task.engine, reduced, ids)
    return Built(staged if rows is reduced and len(ids) < 2 else silver.write_rows(task, mode, [rows]))


def _from_versions(task: Task, mode: Versioned, old: Baseline, passing: list[Recheck]) -> Built:
    engine, schema = task.engine, mode.batch_schema
    staged = [*old.staged, *(file for each in passing for file in each.passed)]
    if implied := mode.deletes(engine.dialect, staged_relation(engine, staged, schema)):
        staged += stage_apart(engine, implied, schema, None)
    every = staged_relation(engine, staged, schema)
    rewrite = mode.from_versions(engine, every)
    deleted, doubts = deletes.recount(task, every, [*old.expired, *(each.delivery for each in passing)])
    return Built(silver.write_rows(task, mode, rewrite.add), staged, deleted, (*rewrite.doubts, *doubts))


def _refusal(task: Task, failing: list[Outcome]) -> Outcome:
    first, table = failing[0], task.name("silver")
    others = f" and {len(failing) - 1} more" if len(failing) > 1 else ""
    lead = f"{table} is unchanged, because batch {first.batch_id}{others} would now fail:"
    refused = replace(first, message=f"{lead} {first.message}")
    if first.next_command:
        return refused
    command = f"goldseam rebuild {table} --force"
    message = f"{refused.message} A forced rebuild leaves such batches out.{run_hint(command)}"
    return replace(refused, message=message, next_command=command)


def _summary(task: Task, passing: list[Recheck], failing: list[Outcome], rows: int) -> Outcome:
    outcomes = [*(each.outcome for each in passing), *failing]
    message = f"{task.name('silver')} was rebuilt: {plural(rows, 'row')} from {len(passing):,} of its batches."
    if failing:
        message += f" Left out: {listed((each.batch_id for each in failing), 10)}."
    if any(BatchId.parse(each.batch_id or "").is_increment for each in failing):
        message += " They hold back later increments until they pass or are dismissed."
    rebuilt = replace(
        Outcome.ok(message, rows=sum(each.total_rows for each in outcomes)),
        rejected_rows=sum(each.rejected_rows for each in outcomes),
        duplicate_rows=sum(each.duplicate_rows for each in outcomes),
        withheld_rows=sum(each.withheld_rows for each in outcomes),
        deleted_rows=sum(each.deleted_rows for each in outcomes),
        erased_rows=sum(each.erased_rows for each in outcomes),
    )
    if more := sum(each.more_rejects for each in passing):
        message += f" Quarantine has {plural(more, 'more row')}."
        rebuilt = replace(rebuilt, status=Status.WARN, code=Code.RAW_QUARANTINE, message=message)
    return doubted(rebuilt, _unanswered(task, passing))


def _unanswered(task: Task, passing: list[Recheck]) -> list[Doubt]:
    """Returns the batches' doubts, but for those that asked for a read from the start which has since been made."""
    doubts: list[Doubt] = []
    for each in passing:
        if task.entity.entity.cursor and each.delivery.plan.cursor is None:
            doubts = [doubt for doubt in doubts if doubt.command != f"goldseam reset-cursor {task.entity.task}"]
        doubts += each.doubts
    return doubts
