"""The rows that come back when a batch is resent or retracted, for the write modes that keep no versions.

They are checked again from bronze and the baseline. One scan of all keys first finds the deliveries worth checking.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from goldseam.codes.doubts import Doubt
from goldseam.config.contract import Column, Contract
from goldseam.contracts.changes import lacks_key
from goldseam.contracts.inputs import Typed
from goldseam.contracts.rules import ROW, typed_rows
from goldseam.contracts.texts import with_sources
from goldseam.engines.base import Relation
from goldseam.lake.staged_files import StagedFile, stage_apart, staged_relation
from goldseam.pipeline import baseline, deliveries
from goldseam.pipeline.check import check_delivery
from goldseam.pipeline.doubts import rechecks
from goldseam.pipeline.landed import bronze_of, contract_of, sent_alike
from goldseam.pipeline.task import Task
from goldseam.publish.base import last_of_each_key
from goldseam.publish.registry import mode_of
from goldseam.state.batches import Delivery, Stage

_BATCH = "_batch_id"


@dataclass(frozen=True)
class OtherDeliveries:
    """The accepted deliveries besides the `removed` ones."""

    task: Task
    removed: Collection[str]
    doubts: list[Doubt] = field(default_factory=list)

    def ids(self) -> list[str]:
        return [each for each in deliveries.accepted_ids(self.task) if each not in self.removed]

    def rows(self, *, batch_id: str | None = None, keys: Relation | None = None) -> list[Relation]:
        task, schema, staged = self.task, mode_of(contract_of(self.task)).batch_schema, list[StagedFile]()
        task.report.step("working out the rows that come back")
        accepted = {str(each.batch_id): each for each in deliveries.at_stage(task, Stage.ACCEPTED)}
        others = [each for own, each in accepted.items() if own not in self.removed and batch_id in (None, own)]
        for group in _likeliest_first(task, others, keys) if keys else [others]:
            has_rejects = False
            for delivery in group:
                checked = check_delivery(task, delivery, keys, again=True)
                if checked.counts.total > checked.counts.erased:
                    staged += stage_apart(task.engine, checked.rows, schema, None)
                    self.doubts.extend(rechecks.doubts_of_former_names(task, delivery))
                if checked.counts.rejected:
                    self.doubts.extend(rechecks.doubts_of_new_rejects(task, delivery, checked.rejects))
                    has_rejects = True
                task.engine.drop(*checked.staged)
            if not has_rejects:
                break
        if batch_id not in accepted:
            staged += self._expired(batch_id, keys)
        return [staged_relation(task.engine, staged, schema)] if staged else []

    def _expired(self, batch_id: str | None, keys: Relation | None) -> Sequence[StagedFile]:
        sql, task = self.task.engine.dialect, self.task
        asked = f" SEMI JOIN {keys} AS k ON {sql.same(contract_of(task).key, 'b', 'k')}" if keys else ""
        of_batch = f" WHERE _batch_id = {sql.text(batch_id)}" if batch_id else ""
        old = baseline.read(task, lambda rows: f"(SELECT b.* FROM {rows} AS b{asked}{of_batch})")
        if old.broken:
            self.doubts.append(Doubt(f"{old.fault} So they did not come back."))
        self.doubts.extend(old.doubts if old.staged else ())
        return old.staged


def _likeliest_first(task: Task, among: Sequence[Delivery], keys: Relation) -> list[Sequence[Delivery]]:
    """Returns the deliveries with a key's newest row, and then those that matter only if such a row is rejected.

    A row whose key or order can no longer be read may be any key's. One that never could is in quarantine.
    """
    engine, sql, contract = task.engine, task.engine.dialect, contract_of(task)
    deciding = (*contract.key, *contract.order_by)
    columns = {name: contract.columns[name] for name in with_sources(contract, deciding)}
    whole = [each for each in among if each.rows and not each.has_lost_rows]
    if len(whole) < 2 or any(map(_depends_on_its_file, columns.values())):
        return [among]
    narrowed = contract.model_copy(update={"columns": columns, "expectations": {}})
    rows = " UNION ALL ".join(_typed(task, narrowed, whole))
    is_unreadable = f"coalesce({lacks_key(sql, contract.model_copy(update={'key': deciding}))}, FALSE)"
    asked = f"(SELECT DISTINCT {sql.names(contract.key)}, TRUE AS _asked FROM {keys} AS k)"
    found = engine.stage(
        f"SELECT r.*, {is_unreadable} AS _is_unreadable FROM ({rows}) AS r LEFT JOIN {asked} AS k "
        f"ON {sql.same(contract.key, 'r', 'k')} WHERE k._asked OR {is_unreadable}"
    )
    candidates = found
    if quarantine := task.tables.peek("quarantine"):
        known = f"{quarantine.relation(engine)} AS q ON {sql.same((_BATCH, *ROW), 'r', 'q')} AND r._is_unreadable"
        candidates = f"(SELECT r.* FROM {found} AS r ANTI JOIN {known})"
    readable = f"(SELECT * FROM {candidates} AS r WHERE NOT _is_unreadable)"
    newest = last_of_each_key(sql, readable, contract.key, (*contract.order_by, _BATCH))
    first, holders = (
        {batch_id for (batch_id,) in engine.rows(query)}
        for query in (
            f"SELECT {_BATCH} FROM {newest} AS n UNION SELECT {_BATCH} FROM {candidates} AS r WHERE _is_unreadable",
            f"SELECT DISTINCT {_BATCH} FROM {candidates} AS r",
        )
    )
    engine.drop(found)
    first |= {str(each.batch_id) for each in among if each.has_lost_rows}
    return [[each for each in among if str(each.batch_id) in ids] for ids in (first, holders - first)]


def _depends_on_its_file(column: Column) -> bool:
    """Tells whether a column's reading is detected for each file, by a name that several deliveries may share."""
    return column.kind in ("decimal", "double") or any("." in source for source in column.sources)


def _typed(task: Task, contract: Contract, among: Sequence[Delivery]) -> list[str]:
    """Selects these deliveries' rows as the contract reads them, with their batch."""
    with_batch = contract.model_copy(update={"columns": {**contract.columns, _BATCH: Column(type="string")}})
    return [
        typed_rows(
            task.engine,
            with_batch,
            replace(landed, inputs={**landed.inputs, _BATCH: Typed(_BATCH, pa.string())}),
            task.request.sql_dialect,
        )
        for landed in sent_alike(task, contract, bronze_of(task), among)
    ]
