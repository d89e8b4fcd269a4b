"""Merges the small files that loads leave in bronze and quarantine, so that many small runs never slow them down."""

from goldseam.lake import compaction
from goldseam.lake.writer import Change
from goldseam.pipeline.task import Task, housekeeping


def fold_small_files(task: Task) -> None:
    """Merges one group of files in each table, which bounds the work. The commit changes no row."""
    for schema in ("bronze", "quarantine"):
        with housekeeping(task):
            table = task.tables.peek(schema)
            if table and (group := compaction.group_to_fold(table)) and task.tables.intact(schema):
                task.tables.apply(
                    table, Change(compaction.merged(task.engine, table, group), group, changes_rows=False)
                )
