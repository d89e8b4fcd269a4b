"""The quarantine table: rejected rows as they were sent, with every rule that they broke."""

from collections.abc import Sequence

import pyarrow as pa

from goldseam.contracts.inputs import text_as_sent
from goldseam.contracts.rules import ROW
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.writer import Change
from goldseam.pipeline import deliveries
from goldseam.pipeline.bronze_rows import ADDED, data_fields, sent_files
from goldseam.pipeline.check import CheckedBatch
from goldseam.pipeline.landed import bronze_of
from goldseam.pipeline.task import Task

_CARRIED = ("_batch_id", "_delivery", *ROW, "_malformed")


def quarantine_layout(task: Task) -> Layout:
    existing = task.tables.peek("quarantine")
    fields = [pa.field(field.name, pa.string()) for field in data_fields(bronze_of(task).schema)]
    fields += [
        *map(ADDED.field, _CARRIED),
        *(pa.field(name, pa.string()) for name in ("_run_id", "_reason", "_reasons")),
    ]
    known = list(existing.schema) if existing else []
    names = {field.name for field in known}
    return Layout(pa.schema([*known, *(field for field in fields if field.name not in names)]))


def stage_rejects(task: Task, checked: CheckedBatch, layout: Layout) -> list[StagedFile]:
    if not checked.counts.rejected:
        return []
    sql, bronze = task.engine.dialect, bronze_of(task)
    files = sent_files(checked.delivery)
    values = {f.name: text_as_sent(sql, f, files, "b") for f in data_fields(bronze.schema)}
    values |= {name: f"b.{name}" for name in _CARRIED}
    values |= {"_run_id": sql.text(task.request.run_id), "_reason": sql.substitute("r._reasons", ",.*", "")}
    values["_reasons"] = "r._reasons"
    selected = ", ".join(f"{values.get(name, 'NULL')} AS {sql.name(name)}" for name in layout.schema.names)
    same_row = " AND ".join(f"b.{name} = r.{name}" for name in ROW)
    rows = checked.suspects or deliveries.landed_rows(task, bronze, checked.delivery)
    return stage_files(
        task.engine, f"SELECT {selected} FROM {rows} AS b JOIN {checked.rejects} AS r ON {same_row}", layout
    )


def replace_rejects(task: Task, checks: Sequence[CheckedBatch]) -> None:
    """Writes these deliveries' rejects, in the place of those that an earlier check found."""
    task.tables.intact("quarantine")
    layout = quarantine_layout(task)
    quarantine = task.tables.prepare("quarantine", layout)
    earlier = [deliveries.live_rows_of(each.delivery) for each in checks]
    remove, staged = Selection(quarantine, earlier).removal(task.engine)
    staged += [file for checked in checks for file in stage_rejects(task, checked, layout)]
    if staged or remove:
        task.tables.apply(quarantine, Change(staged, remove, note={"batch_id": str(checks[0].delivery.batch_id)}))
