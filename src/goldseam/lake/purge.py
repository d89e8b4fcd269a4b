"""Deletes a table's past: every file but those of its newest version, and every earlier commit and checkpoint."""

import json
import os
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.lake.compaction import file_name, is_data_file
from goldseam.lake.table import Table, storage_errors

_LOG = "_delta_log/"
_LAST_CHECKPOINT = f"{_LOG}_last_checkpoint"


def purge(table: Table, commit: Callable[[Table], Table]) -> list[str]:
    """Leaves only the version that `commit` makes, which must add and remove nothing. It is safe to kill and repeat.

    Returns the files in the table's folder that are none of Delta's, which stay.
    """
    with storage_errors(table.name):
        # Listed first: a writer that is still at work on one of these files can then no longer commit it.
        listed = [entry.path for entry in table.folder.walk()]
    # A second version would make a table that has only been created look as if it had been loaded with no rows.
    has_past = table.version > 0 or bool(table.files)
    table = commit(table) if has_past else table
    live = {file_name(file.path) for file in table.files}
    spent = [path for path in listed if (is_data_file(path) and file_name(path) not in live) or _is_draft(path)]
    with storage_errors(table.name):
        if has_past:
            _checkpoint(table)
            spent += sorted(path for path in listed if path.startswith(_LOG) and path != _LAST_CHECKPOINT)
        table.folder.delete(list(dict.fromkeys(spent)))
    if table.folder.is_local:
        _remove_empty_folders(table.folder.location)
    return [
        path for path in listed if not (path.startswith((_LOG, "_goldseam/")) or is_data_file(path) or _is_draft(path))
    ]


def _is_draft(path: str) -> bool:
    """Tells whether a file is a write that a kill cut short, or one of Hadoop's checksums."""
    return file_name(path).startswith(".") and path.endswith((".tmp", ".crc"))


def _checkpoint(table: Table) -> None:
    """Writes a checkpoint without the tombstones of removed files, which have their partition values."""
    table.delta.create_checkpoint()
    path = f"{_LOG}{table.version:020}.checkpoint.parquet"
    actions = pq.ParquetFile(pa.BufferReader(table.folder.read(path))).read()
    actions = actions.filter(actions["remove"].is_null())
    pq.write_table(actions, sink := pa.BufferOutputStream(), store_schema=False)
    table.folder.write(path, bytes(sink.getvalue()))
    table.folder.write(_LAST_CHECKPOINT, json.dumps({"version": table.version, "size": actions.num_rows}).encode())


def _remove_empty_folders(root: str) -> None:
    """A partition's folder is named by its value."""
    for folder, _, files in os.walk(root, topdown=False):
        if not files:
            with suppress(OSError):
                os.rmdir(folder)
