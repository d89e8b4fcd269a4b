"""Converts Arrow values to the plain types of `engines.types`, and refuses any that would change."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.engines.types import plain_type
from goldseam.formats.values.text import decoded, exact_text, map_entries, within_years

NANOSECONDS = "holds times with nanoseconds, and Delta keeps microseconds"

# Where the calendar of the readers that are written in Rust ends.
_LAST_YEAR = 262_142

types = pa.types


class Unfit(Exception):
    """A column that no Delta type holds exactly. The text completes "the column ..." and has none of its values."""


def plain_values(array: pa.Array) -> pa.Array:
    if fault := _nesting_fault(array.type):
        raise Unfit(fault)
    return map_leaves(array, _plain_leaf)


def map_leaves(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Rebuilds structs, lists and maps around what `change` makes of the values inside them."""
    array = decoded(array)
    kind = array.type
    if not (types.is_struct(kind) or types.is_map(kind) or is_list(kind)):
        return change(array)
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(kind):
        children = [map_leaves(child, change) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, [field.name for field in kind], mask=nulls) if children else array
    lists = map_entries(array) if types.is_map(kind) else array
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])
    values = map_leaves(lists.flatten(), change)
    if types.is_map(kind):
        return pa.MapArray.from_arrays(offsets, *values.flatten(), mask=nulls)
    return pa.ListArray.from_arrays(offsets, values, mask=nulls)


def leaves(array: pa.Array) -> list[pa.Array]:
    """Returns the values inside a column's structs, lists and maps, or the column itself if it is flat."""
    found = []

    def note(leaf: pa.Array) -> pa.Array:
        found.append(leaf)
        return leaf

    map_leaves(array, note)
    return found


def _nesting_fault(kind: pa.DataType) -> str | None:
    if types.is_struct(kind):
        names = [field.name.casefold() for field in kind]
        if not names or not all(names) or len(set(names)) < len(names):
            return "has nested fields whose names are missing or differ only in case"
    faults = (_nesting_fault(kind.field(index).type) for index in range(kind.num_fields))
    return next(filter(None, faults), None)


def is_moment(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _plain_leaf(array: pa.Array) -> pa.Array:
    target = plain_type(array.type)
    if target == pa.string():
        return exact_text(array)
    if not is_moment(target):
        return array.cast(target)
    if not within_years(array, last=_LAST_YEAR):
        raise Unfit(f"holds dates outside the years 1 to {_LAST_YEAR}, which some readers of Delta tables cannot take")
    try:
        return array.cast(target)
    except pa.ArrowInvalid:
        raise Unfit(NANOSECONDS if types.is_timestamp(target) else "holds dates with a time of day") from None
