"""AWS DMS and Fabric open mirroring: flat rows with one column for the operation, in files that are named in order."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import Operation, SentFile
from goldseam.config.names import column_names
from goldseam.contracts.inputs import Envelope, chosen_by
from goldseam.contracts.parse.steps import first_of
from goldseam.engines.dialect import Dialect

_FULL_LOAD = "(?i)LOAD[0-9A-F]+"
_DIGITS = 24


@dataclass(frozen=True)
class _Marker:
    column: str
    """Its name in bronze."""
    upserts: str
    deletes: str
    unmarked: str
    """The names of the files that may lack the column, and then hold only inserts."""


_MARKERS = {
    "dms": _Marker("op", "(?i)I|U|INSERT|UPDATE", "(?i)D|DELETE", _FULL_LOAD),
    "row_marker": _Marker("rowmarker", r"[014](?:\.0+)?", r"2(?:\.0+)?", ".*"),
}


def envelope(sql: Dialect, changes: str, files: Mapping[str, SentFile], bronze: pa.Schema) -> Envelope:
    marker, upsert = _MARKERS[changes], sql.text(Operation.UPSERT)
    stem = sql.substitute("_source_file", r"^.*/|\.[^/]*$", "")
    unmarked = marked = first_of([(sql.matches(stem, marker.unmarked), upsert)])
    if marker.column in bronze.names:
        text = sql.trimmed(sql.as_text(sql.name(marker.column), bronze.field(marker.column).type))
        cases = [(marker.upserts, upsert), (marker.deletes, sql.text(Operation.DELETE))]
        is_full_load = sql.matches(stem, _FULL_LOAD)
        marked = first_of([*((sql.matches(text, each), does) for each, does in cases), (is_full_load, upsert)])
    operations = [
        (marked if any(marker.column in column_names(header) for header in file.headers) else unmarked, [name])
        for name, file in files.items()
    ]
    return Envelope({"_operation": chosen_by(sql, "_source_file", operations), "_position": _position(sql, stem)})


def _position(sql: Dialect, stem: str) -> str:
    """Sorts full loads first, then files by their number or time, then any others as they arrived; and then rows."""
    file = first_of(
        [
            (sql.matches(stem, _FULL_LOAD), f"'0 ' || upper({stem})"),
            (sql.matches(stem, f"[0-9]{{1,{_DIGITS}}}"), f"'1 ' || lpad({stem}, {_DIGITS}, '0')"),
            (sql.matches(stem, r"[0-9]{8}-[0-9]{6}[0-9-]*"), f"'2 ' || {stem}"),
        ],
        f"'3 ' || _batch_id || ' ' || {sql.in_natural_order('_source_file')}",
    )
    return f"{file} || ' ' || lpad({sql.cast('_row_number', pa.string())}, 12, '0')"
