"""Adds the columns that a file's folder gives it: those of `key=value` names, or of the Delta table there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from goldseam.config.names import normalize
from goldseam.engines.arrow import repeated
from goldseam.engines.base import ArrowScan, CsvScan
from goldseam.formats.base import FolderColumn, Part


def with_folder_columns(part: Part, columns: Sequence[FolderColumn]) -> Part:
    """Puts the columns after the file's own. One that the file has keeps the file's values."""
    own, width, scan = set(map(normalize, part.header)), len(part.header), part.scan
    added = {f"_folder_{place}": each for place, each in enumerate(columns) if normalize(each.name) not in own}
    if not added or not width:
        return part
    if isinstance(scan, CsvScan):
        texts = tuple(None if each.value is None else str(each.value) for each in added.values())
        scan = replace(scan, columns=(*scan.columns, *added), constants=texts)
    else:
        fields = list(scan.schema)
        fields[width:width] = (pa.field(name, each.type) for name, each in added.items())
        values = {
            name: each.value.replace(tzinfo=UTC) if _is_zoneless(each) else each.value for name, each in added.items()
        }
        if isinstance(scan, ArrowScan):
            scan = ArrowScan(pa.schema(fields), partial(_with_values, scan, pa.schema(fields), values))
        else:
            files = tuple(replace(file, constants=values) for file in scan.files)
            scan = replace(scan, files=files, schema=pa.schema(fields))
    zoneless = {place for place, each in enumerate(added.values(), width) if _is_zoneless(each)}
    header = (*part.header, *(each.name for each in added.values()))
    return replace(part, header=header, scan=scan, zoneless=part.zoneless | zoneless)


def _with_values(scan: ArrowScan, schema: pa.Schema, values: Mapping[str, object]) -> Iterator[pa.RecordBatch]:
    for batch in scan.batches():
        own = iter(batch.columns)
        columns = [repeated(values[f.name], f.type, len(batch)) if f.name in values else next(own) for f in schema]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _is_zoneless(column: FolderColumn) -> bool:
    return isinstance(column.value, datetime) and column.value.tzinfo is None
