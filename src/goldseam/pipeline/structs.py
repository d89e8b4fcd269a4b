"""Lets a struct gain fields, as a table gains columns: bronze's type grows, and what lacks a field has null in it."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import SENT_ELSEWHERE
from goldseam.engines.base import ParquetScan
from goldseam.formats.base import Part
from goldseam.lake.table import Table
from goldseam.pipeline.task import Task


def widened(task: Task, bronze: Table | None, parts: list[Part]) -> tuple[Table | None, list[Part]]:
    """Returns bronze and the parts with one type for each nested column, where they differ only in their fields."""
    held = {field.name: field.type for field in bronze.schema} if bronze else {}
    as_text, types = set(map(normalize, task.entity.entity.as_text)), dict[str, pa.DataType | None](held)
    for name, kind in (each for part in parts for each in _nested(part).items()):
        so_far = types.get(name, kind)
        types[name] = None if so_far is None or name in as_text else _union(so_far, kind)
    wide = {name: kind for name, kind in types.items() if kind is not None}
    parts = [_read_as(task, part, wide) for part in parts]
    if bronze and (grown := [pa.field(name, wide[name]) for name in held if wide.get(name, held[name]) != held[name]]):
        task.report.note(f"The source has new fields in {', '.join(field.name for field in grown)}.")
        bronze = task.tables.keep(task.tables.writer.add_columns(bronze, grown))
    return bronze, parts


def _nested(part: Part) -> dict[str, pa.DataType]:
    fields = part.scan.schema if isinstance(part.scan, ParquetScan) else ()
    named = zip(column_names(part.header), fields, strict=False)
    return {name: field.type for name, field in named if pa.types.is_nested(field.type)}


def _union(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """Returns the type with the fields of both. None where a field has changed its type or its letter case."""
    if old == new:
        return old
    if pa.types.is_list(old) and pa.types.is_list(new):
        item = _union(old.value_type, new.value_type)
        return None if item is None else pa.list_(item)
    if not (pa.types.is_struct(old) and pa.types.is_struct(new)):
        return None
    fields = {field.name: field.type for field in old}
    for field in new:
        fields[field.name] = _union(fields.get(field.name, field.type), field.type)
    is_sound = all(kind is not None for kind in fields.values()) and len(set(map(str.casefold, fields))) == len(fields)
    return pa.struct(fields.items()) if is_sound else None


def _read_as(task: Task, part: Part, types: dict[str, pa.DataType]) -> Part:
    """Has a part's files read in these types. The engines match a struct's fields by name."""
    changed = {name: kind for name, kind in _nested(part).items() if types.get(name, kind) != kind}
    if not changed or not isinstance(part.scan, ParquetScan):
        return part
    schema, names = part.scan.schema, column_names(part.header)
    for name, sent in changed.items():
        _require_fields(task, part, name, sent, types[name])
        schema = schema.set(at := names.index(name), schema.field(at).with_type(types[name]))
    return replace(part, scan=replace(part.scan, schema=schema))


def _require_fields(task: Task, part: Part, name: str, sent: pa.DataType, wide: pa.DataType) -> None:
    """Raises if a part lacks a field that the contract needs, since in bronze that would look like null."""
    for column in task.entity.contract.columns.values() if task.entity.contract else ():
        paths = [steps[1:] for each in column.sources if normalize((steps := each.split("."))[0]) == name]
        is_lost = any(_has(wide, path) for path in paths) and not any(_has(sent, path) for path in paths)
        if is_lost and not column.may_be_absent:
            raise LoadError(Code.RAW_SCHEMA, f"{part.name} lacks {column.sources[0]}, {SENT_ELSEWHERE}")


def _has(kind: pa.DataType, steps: Sequence[str]) -> bool:
    if not steps:
        return True
    if pa.types.is_list(kind):
        return _has(kind.value_type, steps[1:])
    fields = kind if pa.types.is_struct(kind) else ()
    return any(normalize(field.name) == normalize(steps[0]) and _has(field.type, steps[1:]) for field in fields)
