"""`retract --dry-run`: works a retraction out with the pipeline's own steps, and counts what it would change."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from goldseam.codes import Code, LoadError, UsageError
from goldseam.codes.doubts import doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.engines.base import EngineError, Relation, count_rows
from goldseam.lake.staged_files import staged_relation
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries, retract, silver, versions
from goldseam.pipeline.landed import bronze_of, contract_of
from goldseam.pipeline.removals import REMOVALS
from goldseam.pipeline.restores import require_in_step
from goldseam.pipeline.task import Task
from goldseam.previews.compare import compare, silver_difference
from goldseam.previews.results import Difference, RetractionPreview
from goldseam.previews.scratch import preview_failure, reading_tasks
from goldseam.publish.history import BOUNDS
from goldseam.publish.registry import mode_of
from goldseam.runner import locking
from goldseam.runner.plan import RunRequest, plan, requested_days
from goldseam.runner.refusals import check_request
from goldseam.runner.targets import find_entity
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage
from goldseam.workspace import Workspace


def preview_retraction(workspace: Workspace, name: str, batch: str, *, purge: bool) -> RetractionPreview:
    config = workspace.config
    spec, today = find_entity(config, name), config.day_at(workspace.clock())
    request = RunRequest("retract", (spec.task,), batch_id=batch, reason="a preview", purge=purge)
    nodes = plan(config, request, requested_days(request, today))
    models = [node.task for node in nodes if isinstance(node.spec, ModelSpec)]
    preview = RetractionPreview(spec.task, spec.target, purge, spec.contract is None, models=models)
    try:
        with workspace.store.reading() as connection:
            check_request(connection, request, nodes, today)
        if unset := nodes[0].unset:
            raise LoadError(Code.CFG_INVALID, " ".join(unset))
        _require_free_lock(workspace, config, spec)
        with reading_tasks(workspace, config) as task_for:
            task = task_for(spec)
            task.request = replace(task.request, batch_id=batch, purge=purge)
            preview, outcome = _work_out(task, preview)
    except UsageError as refusal:
        outcome = Outcome.failed(Code.NONE, str(refusal))
    except (LoadError, EngineError) as error:
        outcome = preview_failure(workspace, config, spec, error)
    message = config.redact(outcome.message)
    return replace(
        preview, status=outcome.status, code=outcome.code, message=message, next_command=outcome.next_command
    )


def _require_free_lock(workspace: Workspace, config: ProjectConfig, spec: EntitySpec) -> None:
    rules = config.settings.locks
    with workspace.store.reading() as connection:
        for holding in locking.holdings(connection, spec.lock):
            if holding.alive is not False or not rules.release_dead_holders:
                raise holding.refusal(rules, workspace.clock())


def _work_out(task: Task, preview: RetractionPreview) -> tuple[RetractionPreview, Outcome]:
    require_in_step(task.tables)
    _require_settled(task)
    named = retract.named_deliveries(task)
    rows, doubts = sum(each.rows for each in named), [*retract.doubts_of(task, named)]
    preview = replace(preview, batches=[str(each.batch_id) for each in named], bronze_rows=rows)
    if task.entity.contract is None:
        preview = replace(preview, difference=Difference(rows, 0, 0, rows).within(bronze_of(task).row_count or 0))
    elif (table := silver.writable(task)) and (held := _held_by_silver(task, named)):
        update, rewrite = silver.withdrawal(task, held)
        doubts += silver.doubts_of(task, update, rewrite)
        mode, engine = mode_of(contract_of(task)), task.engine
        old = table.relation(engine, rewrite.remove)
        new = staged_relation(engine, silver.write_rows(task, mode, rewrite.add), mode.schema)
        difference = silver_difference(engine, mode, old, table.schema, new, is_exact=True)
        current = _current_difference(task, table, old, new) if mode.keeps_the_past else None
        preview = replace(preview, difference=difference.within(table.row_count or 0), current=current)
    else:
        preview = replace(preview, difference=Difference(0, 0).within(table.row_count or 0 if table else 0))
    return preview, doubted(Outcome.ok(_summary(preview, named)), doubts)


def _require_settled(task: Task) -> None:
    """Raises if a task that was cut short has left the records behind the lake. Only a lock's holder can mend that."""
    tables, contract = task.tables, task.entity.contract
    bronze, table = tables.peek("bronze"), tables.peek("silver")
    with task.store.reading() as connection:
        announced = batches.unsettled(connection, task.entity.table)
    is_behind = table is not None and any(
        (table.mark(str(each.batch_id)) == each.number) != (each.stage == Stage.ACCEPTED)
        for each in announced
        if each.stage in (Stage.LANDED, Stage.DISMISSED, Stage.ACCEPTED)
    )
    is_behind |= bronze is not None and any(REMOVALS in (each.stamp or {}) for each in tables.since_record(bronze))
    if is_behind or (contract and contract.keeps_versions and not versions.are_in_step(tables)):
        raise LoadError(
            Code.OPS_BUSY,
            f"The last task of {task.entity.task} was cut short, so the effect cannot be worked out. Finish it first.",
        )


def _held_by_silver(task: Task, named: Sequence[Delivery]) -> list[Delivery]:
    """Returns the deliveries that would leave silver: these, and those of a retraction that was cut short."""
    retracted = [*deliveries.pending_retractions(task), *(replace(each, stage=Stage.RETRACTED) for each in named)]
    return [each for each in retracted if deliveries.is_still_in_silver(task, each)]


def _current_difference(task: Task, table: Table, old: Relation, new: Relation) -> Difference:
    engine, mode = task.engine, mode_of(contract_of(task))
    every, before, after = (
        f"(SELECT * FROM {rows} AS r WHERE {BOUNDS[1]} IS NULL)" for rows in (table.relation(engine), old, new)
    )
    stored = pa.schema([field for field in mode.columns if field.name in table.schema.names])
    part = compare(engine, before, stored, after, mode.columns, mode.key, is_exact=True).difference
    return part.within(count_rows(engine, every))


def _summary(preview: RetractionPreview, named: Sequence[Delivery]) -> str:
    is_one, rows = len(named) == 1, plural(preview.bronze_rows, "row")
    subject = f"{'Batch' if is_one else 'The batches'} {listed(preview.batches)}"
    is_done = all(each.stage == Stage.RETRACTED for each in named)
    verb = f"{'is' if is_one else 'are'} already" if is_done else "would be"
    fate = f"Bronze would lose the {rows} for good." if preview.purge else f"Bronze would keep the {rows}."
    return f"{subject} {verb} retracted from {preview.table}. {fate}"
