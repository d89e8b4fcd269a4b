"""AWS DMS and Fabric open mirroring: flat rows with one column for the operation, in files that are named in order."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import Header, Operation, SentFile
from goldseam.config.names import column_names
from goldseam.contracts.inputs import Envelope, chosen_by
from goldseam.contracts.parse.steps import first_of
from goldseam.engines.dialect import Dialect

_FULL_LOAD = "(?i)LOAD[0-9A-F]+"
_DIGITS = 24
_NUMBER = f"[0-9]{{1,{_DIGITS}}}"
_TIME = "[0-9]{8}-[0-9]{6}[0-9-]*"
_AROUND_STEM = r"^.*/|\.[^/]*$"


@dataclass(frozen=True)
class _Marker:
    column: str
    """Its name in bronze."""
    upserts: str
    deletes: str
    unmarked: str
    """The names of the files that may lack the column, and then hold only inserts."""


FORMATS = {
    "dms": _Marker("op", "(?i)I|U|INSERT|UPDATE", "(?i)D|DELETE", _FULL_LOAD),
    "row_marker": _Marker("rowmarker", r"[014](?:\.0+)?", r"2(?:\.0+)?", ".*"),
}


def is_numbered(file: str) -> bool:
    """Tells whether a file of changes has its number or its time for a name."""
    return re.fullmatch(f"{_NUMBER}|{_TIME}", re.sub(_AROUND_STEM, "", file)) is not None


def has_place(file: str) -> bool:
    return is_numbered(file) or re.fullmatch(_FULL_LOAD, re.sub(_AROUND_STEM, "", file)) is not None


def format_of(file: str, header: Header, read: Collection[str]) -> str | None:
    """Returns the format that a file is plainly in, unless its marker is among the columns that are `read`."""
    if "__rowMarker__" in header and FORMATS["row_marker"].column not in read:
        return "row_marker"
    is_dms = header[:1] == ("Op",) and re.fullmatch(_TIME, re.sub(_AROUND_STEM, "", file))
    return "dms" if is_dms and FORMATS["dms"].column not in read else None


def envelope(sql: Dialect, changes: str, files: Mapping[str, SentFile], bronze: pa.Schema) -> Envelope:
    marker, upsert = FORMATS[changes], sql.text(Operation.UPSERT)
    stem = sql.substitute("_source_file", _AROUND_STEM, "")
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
            (sql.matches(stem, _NUMBER), f"'1 ' || lpad({stem}, {_DIGITS}, '0')"),
            (sql.matches(stem, _TIME), f"'2 ' || {stem}"),
        ],
        f"'3 ' || _batch_id || ' ' || {sql.in_natural_order('_source_file')}",
    )
    return f"{file} || ' ' || lpad({sql.cast('_row_number', pa.string())}, 12, '0')"
