"""`versions.T`, from which silver is worked out where the contract has deletes or a history.

Its commit comes just before silver's, and both carry one random mark. Silver's commit decides: if the marks differ, a
task was killed in between, and the next one takes the versions back to where they were.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from goldseam.lake.compaction import SMALL_FILE_BYTES, small_files
from goldseam.lake.staged_files import Layout, StagedFile, stage_apart, stage_files, staged_relation
from goldseam.lake.table import Table, needs_rebuild
from goldseam.lake.writer import Change
from goldseam.pipeline.tables import LockedTables
from goldseam.pipeline.task import Task
from goldseam.publish.revision import Revision
from goldseam.publish.versioned import Versioned

_STEP = "versions"
"""The mark that a commit to the versions shares with the commit to silver that follows it."""
_BASE = "base"
"""The mark that names the table's last version which was in step with silver."""


def are_in_step(tables: LockedTables) -> bool:
    return _step(tables.peek("versions")) == _step(tables.peek("silver"))


def writable(task: Task, mode: Versioned, *, is_first: bool) -> Table:
    """Returns the versions that silver was worked out from. There are none if silver `is_first` to be written."""
    tables, layout = task.tables, Layout(mode.batch_schema)
    table = tables.intact("versions")
    if is_first and table is not None:
        return tables.overwrite("versions", layout, Change(marks={_STEP: 0}))
    if not is_first and not are_in_step(tables):
        _roll_back(task, table)
    return tables.prepare("versions", layout)


def commit(task: Task, mode: Versioned, revision: Revision) -> dict[str, int]:
    """Commits a revision. Returns the marks for silver's commit, without which it is undone."""
    engine, table = task.engine, revision.stored
    remove, kept = revision.removed.removal(engine)
    if small := small_files(table, remove):
        remove += small
        kept += stage_apart(engine, table.relation(engine, small), table.schema, mode.versions_apart)
    change = _marked(task, mode, Change([*revision.added, *kept], remove))
    task.tables.apply(table, change)
    return {_STEP: change.marks[_STEP]}


def overwrite(task: Task, mode: Versioned, staged: Sequence[StagedFile]) -> dict[str, int]:
    """Replaces every version by the files of the batches, in their order. Returns the marks for silver's commit."""
    change = _marked(task, mode, Change(_packed(task, mode, staged)))
    task.tables.overwrite("versions", Layout(mode.batch_schema), change)
    return {_STEP: change.marks[_STEP]}


def clear(task: Task) -> None:
    """Empties the table, once silver has been rebuilt under a contract that does not need it."""
    if (table := task.tables.writable("versions")) is not None:
        task.tables.overwrite(
            "versions", Layout(table.schema), Change(marks={_STEP: _step(task.tables.peek("silver"))})
        )


def _step(table: Table | None) -> int:
    return (table.mark(_STEP) if table else None) or 0


def _marked(task: Task, mode: Versioned, change: Change) -> Change:
    marks, table = {_STEP: secrets.randbits(62) + 1}, task.tables.peek("versions")
    if table and are_in_step(task.tables):
        marks[_BASE] = table.version
    return replace(change, marks=marks, indexed=(*mode.key, *mode.order_by))


def _roll_back(task: Task, table: Table | None) -> None:
    engine, name, step = task.engine, task.name("versions"), _step(task.tables.peek("silver"))
    number = table.mark(_BASE) if table else None
    base = task.lake.open(name, number) if table and number is not None and table.log_entry(number) else None
    if table is None or base is None or _step(base) != step or base.missing_files():
        raise needs_rebuild(task.name("silver"), f"does not match {name}, from which it is worked out")
    task.report.note(f"The last commit to {name} never reached silver, and is undone.")
    then, now = ({file.path for file in each.files} for each in (base, table))
    is_rewritten = base.schema != table.schema
    lost = base.relation(engine, [file for file in base.files if is_rewritten or file.path not in now])
    change = Change(stage_files(engine, f"SELECT * FROM {lost} AS v", Layout(base.schema)), marks={_STEP: step})
    if is_rewritten:
        task.tables.overwrite("versions", Layout(base.schema), change)
    else:
        task.tables.apply(table, replace(change, remove=[file for file in table.files if file.path not in then]))


def _packed(task: Task, mode: Versioned, staged: Sequence[StagedFile]) -> list[StagedFile]:
    """Joins the small files of neighbouring batches, as the commits of those batches would have."""
    groups: list[list[StagedFile]] = [[]]
    for file in staged:
        if sum(each.size for each in groups[-1]) + file.size > SMALL_FILE_BYTES:
            groups.append([])
        groups[-1].append(file)
    packed: list[StagedFile] = []
    for group in groups:
        rows = staged_relation(task.engine, group, mode.batch_schema) if len(group) > 1 else None
        packed += stage_apart(task.engine, rows, mode.batch_schema, mode.versions_apart) if rows else group
    return packed
