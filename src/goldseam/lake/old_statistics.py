"""Takes columns' statistics out of a table's log, wherever it holds them.

Delta has no commit for that, short of dropping the table's history. Statistics are optional in every action, so the
files that hold them are written again without: each version keeps its number, its files, its marks and its stamp,
less those columns' `VALUES`.
"""

import json
import os
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.lake.table import STAMP, VALUES, Table, storage_errors
from goldseam.storage.base import Entry

_ACTIONS = ("add", "remove")
_BY_COLUMN = ("minValues", "maxValues", "nullCount")
_HOLDERS = (b'"stats"', f'"{VALUES}"'.encode())


def keep_only(table: Table, columns: Collection[str], *, dry_run: bool) -> int:
    """Leaves only these columns' statistics in the log, and counts the files that held others.

    A handle that was opened before still has them, so the table must be opened again.
    """
    with storage_errors(table.name):
        entries = sorted(table.folder.walk("_delta_log"), key=lambda entry: entry.path)
        holders = {entry.path for entry in entries if _cleaned(table, entry.path, columns) is not None}
        if holders and not dry_run:
            # Spark's checksums would no longer fit, and some repeat the statistics. A reader needs none of them.
            table.folder.delete([entry.path for entry in entries if entry.path.endswith(".crc")])
            for entry in entries:
                if entry.path in holders or _must_stay_in_order(table, entry):
                    _rewrite(table, entry, columns)
    return len(holders)


def _must_stay_in_order(table: Table, entry: Entry) -> bool:
    """Readers date a version by its file. An object store dates a file anew, so every commit's must be, in order."""
    return not table.folder.is_local and entry.path.endswith(".json")


def _rewrite(table: Table, entry: Entry, columns: Collection[str]) -> None:
    table.folder.write(entry.path, _cleaned(table, entry.path, columns) or table.folder.read(entry.path))
    if table.folder.is_local:
        os.utime(table.folder.uri(entry.path), (entry.modified.timestamp(),) * 2)


def _cleaned(table: Table, path: str, columns: Collection[str]) -> bytes | None:
    """Returns a file of the log without the other columns' statistics. None if it has none."""
    if path.endswith(".json"):
        lines = table.folder.read(path).splitlines()
        cleaned = [_cleaned_line(line, columns) if any(key in line for key in _HOLDERS) else line for line in lines]
        return None if cleaned == lines else b"\n".join(cleaned)
    if not path.endswith(".parquet"):
        return None
    before = after = pq.ParquetFile(pa.BufferReader(table.folder.read(path))).read()
    for place, kind in enumerate(before.column_names):
        if kind in _ACTIONS:
            after = after.set_column(place, kind, _cleaned_actions(before[kind].combine_chunks(), columns))
    if all(after[kind].equals(before[kind]) for kind in _ACTIONS if kind in before.column_names):
        return None
    pq.write_table(after, sink := pa.BufferOutputStream(), store_schema=False)
    return bytes(sink.getvalue())


def _cleaned_line(line: bytes, columns: Collection[str]) -> bytes:
    actions = json.loads(line)
    for file in filter(None, map(actions.get, _ACTIONS)):
        if stats := _cleaned_stats(file.get("stats"), columns):
            file["stats"] = stats
    info = actions.get("commitInfo")
    if isinstance(info, dict) and isinstance(stamp := info.get(STAMP), dict) and VALUES in stamp:
        stamp[VALUES] = {name: values for name, values in stamp[VALUES].items() if name in columns}
    return line if actions == json.loads(line) else json.dumps(actions, separators=(",", ":")).encode()


def _cleaned_actions(actions: pa.StructArray, columns: Collection[str]) -> pa.StructArray:
    children = {field: actions.field(field.name) for field in actions.type}
    for field, values in list(children.items()):
        if field.name == "stats":
            children[field] = pa.array([_cleaned_stats(each, columns) for each in values.to_pylist()], field.type)
        elif field.name == "stats_parsed" and any(
            name not in columns for part in field.type if part.name in _BY_COLUMN for name in part.type.names
        ):
            del children[field]
    return pa.StructArray.from_arrays(list(children.values()), fields=list(children), mask=actions.is_null())


def _cleaned_stats(text: str | None, columns: Collection[str]) -> str | None:
    stats: dict[str, Any] = json.loads(text or "{}", parse_float=_exact_float)
    parts = {part: stats[part] for part in _BY_COLUMN if stats.get(part)}
    if all(name in columns for values in parts.values() for name in values):
        return text
    for part, values in parts.items():
        stats[part] = {name: value for name, value in values.items() if name in columns and value is not None}
    return json.dumps(stats)


def _exact_float(text: str) -> float | None:
    """Returns None for a wide decimal. Written back as a double, it would be a wrong bound."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else None
