"""The rows of a model's test: YAML's texts as typed values, and expected rows matched with those that came."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from goldseam.codes import UsageError, suggestion
from goldseam.config.names import find_column
from goldseam.engines.types import type_name

Row = Mapping[str, Any]


def typed_rows(written: Sequence[Row], schema: pa.Schema, where: str) -> list[Row]:
    """Returns rows with the schema's names and values of its types. A value that would be rounded is refused."""
    rows: list[Row] = []
    for row in written:
        typed = {}
        for key, text in row.items():
            if (name := find_column(key, schema.names)) is None:
                hint = suggestion(key, schema.names) or f" It has: {', '.join(schema.names[:30])}."
                raise UsageError(f"{where} has no column {key}.{hint}")
            if name in typed:
                raise UsageError(f"A row of {where} has the column {name} twice.")
            kind = schema.field(name).type
            try:
                typed[name] = _typed(text, kind)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError, pa.ArrowException):
                raise UsageError(
                    f"{text!r} is not a value for {name} of {where}, which is {type_name(kind)}."
                ) from None
        rows.append(typed)
    return rows


def _typed(text: Any, kind: pa.DataType) -> Any:
    if text is None:
        return None
    if pa.types.is_map(kind):
        return [(_typed(key, kind.key_type), _typed(each, kind.item_type)) for key, each in text.items()]
    if pa.types.is_struct(kind):
        return dict.fromkeys(kind.names) | {key: _typed(each, kind.field(key).type) for key, each in text.items()}
    if pa.types.is_list(kind) and isinstance(text, list):
        return [_typed(each, kind.value_type) for each in text]
    if pa.types.is_timestamp(kind):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return pa.scalar(text, pa.string()).cast(kind).as_py()


def unmatched(expected: Sequence[Row], found: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Pairs as many rows as can be, in any order, and returns those of each side that are left."""
    fits = [
        [at for at, row in enumerate(found) if all(_same(v, row[k]) for k, v in wanted.items())] for wanted in expected
    ]
    taken_by: dict[int, int] = {}

    # A row that names few columns may have to give its partner up to one that names more.
    def place(wanted: int, tried: set[int]) -> bool:
        for at in sorted(fits[wanted], key=taken_by.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in taken_by or place(taken_by[at], tried):
                    taken_by[at] = wanted
                    return True
        return False

    missing = [row for wanted, row in enumerate(expected) if not place(wanted, set())]
    return missing, [row for at, row in enumerate(found) if at not in taken_by]


def _same(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=1e-9) or (math.isnan(wanted) and math.isnan(found))
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_same(each, found[key]) for key, each in wanted.items())
    if isinstance(wanted, list | tuple) and isinstance(found, list | tuple):
        return len(wanted) == len(found) and all(map(_same, wanted, found))
    return bool(wanted == found)


def as_yaml(value: Any) -> str:
    """Returns a row or a value on one line, as it could be written in `expect`."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {as_yaml(each)}' for name, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, str):
        is_plain = value.isidentifier() and value.lower() != "null"
        return value if is_plain else json.dumps(value, ensure_ascii=False)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
