"""The one commit that publishes a delivery to silver. The write mode decides which rows that leaves."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.engines.base import Relation
from goldseam.engines.types import type_name
from goldseam.lake.staged_files import Layout, StagedFile, stage_files, staged_relation
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import deliveries
from goldseam.pipeline.check import CheckedBatch, check_delivery, contract_of
from goldseam.pipeline.doubts import dates, rechecks
from goldseam.pipeline.task import Task, housekeeping
from goldseam.publish.base import Rewrite, Update, WriteMode, union
from goldseam.publish.registry import mode_of
from goldseam.state.batches import IN_BRONZE, Delivery, Stage

_FINGERPRINT = "shape"
"""The mark that holds the write mode's fingerprint. Silver lacks it until its first rows are committed."""

# Small files are folded into the next write, so that many small runs never slow a table down.
_SMALL_FILE_BYTES = 2_000_000
_SMALL_FILES = 16


def writable(task: Task) -> Table | None:
    """Returns silver, if it has been written. Raises if the contract no longer fits it."""
    silver, contract = task.tables.intact("silver"), contract_of(task)
    if silver is None or silver.mark(_FINGERPRINT) is None:
        return None
    mode = mode_of(contract)
    wanted = {field.name: field.type for field in mode.schema}
    changes = [
        f"{f.name} was {type_name(f.type)} and is {type_name(wanted[f.name]) if f.name in wanted else 'gone'}"
        for f in silver.schema
        if wanted.get(f.name) != f.type
    ]
    changes += [f"{name} is new and required" for name in mode.not_null if name not in silver.schema.names]
    changes += ["its key, order_by or write mode has changed"] if silver.mark(_FINGERPRINT) != mode.fingerprint else []
    if changes:
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract no longer fits {silver.name}: {'; '.join(changes)}.",
            next_command=f"goldseam rebuild {silver.name}",
        )
    return silver


def publish(task: Task, checked: Sequence[CheckedBatch], outcome: Outcome, is_last: bool) -> Outcome:
    """Publishes the first of these deliveries. The others are what is left of those that it takes files from."""
    task.report.step("writing silver")
    delivery, mode = checked[0].delivery, mode_of(contract_of(task))
    earlier = [
        *deliveries.displaced_by(task, delivery, Stage.ACCEPTED),
        *[delivery] * (delivery.stage == Stage.ACCEPTED),
    ]
    removed = sorted({str(each.batch_id) for each in earlier})
    others = _Others(task, removed)
    update = Update({str(each.delivery.batch_id): each.rows for each in checked}, removed, others)
    deliveries.announce(task, delivery)
    rewrite = _rewrite(task, mode, update)
    outcome = dates.with_overruled(task, doubted(outcome, others.doubts), rewrite.overruled if rewrite else {})
    # The outcome travels with the commit, so that it is never on record without having happened.
    note = {"batch_id": str(delivery.batch_id), "outcome": outcome.to_json(), "is_last": is_last}
    change = Change(marks={**checked[0].marks, str(delivery.batch_id): delivery.number}, note=note)
    if rewrite:
        _commit(task, mode, rewrite, change)
    else:
        rows = mode.from_scratch(
            task.engine.dialect, mode.union(task.engine.dialect, update.added.values()), update.added
        )
        overwrite(task, mode, replace(change, add=write_rows(task, rows, mode.schema)))
    with housekeeping(task):
        deliveries.record_accepted(task, delivery, outcome)
        deliveries.tidy(task)
        task.engine.drop(*(staged for each in checked for staged in each.staged))
    return outcome


def withdraw(task: Task, retracted: Sequence[Delivery], outcome: Outcome | None) -> Outcome | None:
    """Takes these deliveries' rows out, and puts back those that they had beaten. With `outcome`, it ends the task."""
    task.report.step("writing silver")
    mode, removed = mode_of(contract_of(task)), sorted(str(each.batch_id) for each in retracted)
    others = _Others(task, removed)
    if rewrite := _rewrite(task, mode, Update({}, removed, others)):
        outcome = outcome and doubted(outcome, others.doubts)
        note = {"outcome": outcome.to_json(), "is_last": True} if outcome else {}
        _commit(task, mode, rewrite, Change(marks=dict.fromkeys(removed, 0), note=note), is_last=outcome is not None)
    return outcome


def provide(task: Task) -> None:
    """Gives silver the contract's columns while no row has come, so that models can read it. Raises if damaged."""
    silver, schema = task.tables.intact("silver"), mode_of(contract_of(task)).schema
    is_due = silver is None or (silver.mark(_FINGERPRINT) is None and (silver.version == 0 or silver.schema != schema))
    if is_due and not deliveries.at_stage(task, *IN_BRONZE, newest=1):
        # With no fingerprint, the contract may still change freely.
        task.tables.overwrite("silver", Layout(schema), Change())


def overwrite(task: Task, mode: WriteMode, change: Change) -> None:
    """Replaces silver's rows and schema by the files that `change` adds."""
    task.report.committing()
    task.tables.overwrite("silver", Layout(mode.schema), _of_mode(change, mode))


def write_rows(task: Task, rows: Relation, schema: pa.Schema) -> list[StagedFile]:
    return stage_files(task.engine, f"SELECT * FROM {rows} AS r", Layout(schema))


def _rewrite(task: Task, mode: WriteMode, update: Update) -> Rewrite | None:
    """Returns how silver's files are to change. None if it has never been written."""
    if writable(task) is None:
        return None
    silver = task.tables.prepare("silver", Layout(mode.schema))
    return _with_small_files(task, silver, mode.apply(task.engine, silver, update))


def _commit(task: Task, mode: WriteMode, rewrite: Rewrite, change: Change, *, is_last: bool = True) -> None:
    silver, sql = task.tables.trust("silver"), task.engine.dialect
    staged = write_rows(task, union(sql, mode.schema, rewrite.add), silver.schema) if rewrite.add else []
    if is_last:
        task.report.committing()
    task.tables.apply(silver, _of_mode(replace(change, add=staged, remove=rewrite.remove), mode))


def _of_mode(change: Change, mode: WriteMode) -> Change:
    return replace(change, marks={**change.marks, _FINGERPRINT: mode.fingerprint}, indexed=mode.key)


def _with_small_files(task: Task, silver: Table, rewrite: Rewrite) -> Rewrite:
    removed = {file.path for file in rewrite.remove}
    small = [file for file in silver.files if file.size < _SMALL_FILE_BYTES and file.path not in removed]
    if len(small) < _SMALL_FILES or not rewrite.add:
        return rewrite
    return replace(rewrite, remove=[*rewrite.remove, *small], add=[silver.relation(task.engine, small), *rewrite.add])


@dataclass(frozen=True)
class _Others:
    """The accepted deliveries besides the `removed` ones, checked again from bronze when a write mode asks."""

    task: Task
    removed: Collection[str]
    doubts: list[Doubt] = field(default_factory=list)

    def newest_id(self) -> str | None:
        newest = deliveries.at_stage(self.task, Stage.ACCEPTED, newest=len(self.removed) + 1)
        return max({str(each.batch_id) for each in newest}.difference(self.removed), default=None)

    def rows(self, *, batch_id: str | None = None, keys: Relation | None = None) -> list[Relation]:
        task, schema, staged = self.task, mode_of(contract_of(self.task)).batch_schema, []
        task.report.step("working out the rows that come back")
        for delivery in deliveries.at_stage(task, Stage.ACCEPTED):
            if (own_id := str(delivery.batch_id)) not in self.removed and batch_id in (None, own_id):
                checked = check_delivery(task, delivery, keys, again=True)
                if checked.counts.total:
                    staged += write_rows(task, checked.rows, schema)
                    self.doubts.extend(rechecks.doubts_of_former_names(task, delivery))
                if checked.counts.rejected:
                    self.doubts.extend(rechecks.doubts_of_new_rejects(task, delivery, checked.rejects))
                task.engine.drop(*checked.staged)
        return [staged_relation(task.engine, staged, schema)] if staged else []
