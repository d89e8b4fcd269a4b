"""Finds the tables that refer to erased rows by a column with no `subject`, going by its name and its values."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from goldseam.codes.phrases import plural
from goldseam.config.names import normalize, schema_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.engines.base import count_rows
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.lake.lake import Lake
from goldseam.lake.table import Table
from goldseam.maintenance.erase.survey import Survey
from goldseam.pipeline.erasures.matching import arrow_in

_GENERIC = {"id", "key", "code", "no", "nr", "number", "name", "uuid"}


def references(
    config: ProjectConfig, lake: Lake, subject: str, surveys: Mapping[str, Survey], values: Sequence[str]
) -> Iterator[str]:
    """Yields a warning for each such column. `surveys` are by task."""
    referents = defaultdict[str, set[str]](set)
    for task, found in surveys.items():
        spec = config.entities[task]
        for name, erased in found.referents.items():
            for each in _referring_names(spec, subject, name):
                referents[each].update(erased, values if name in _declared(spec, subject) else ())
    for spec in config.entities.values():
        if table := lake.open(spec.target):
            yield from _in_table(spec, table, subject, referents, surveys.get(spec.task))


def _declared(spec: EntitySpec, subject: str) -> list[str]:
    return [name for name, each in spec.contract.subjects.items() if each == subject] if spec.contract else []


def _referring_names(spec: EntitySpec, subject: str, column: str) -> set[str]:
    """Returns how other tables may name a column: `id` of `customers` is `customer_id`."""
    name, table = normalize(column), normalize(spec.name)
    owners = {table, table.removesuffix("s"), re.sub("ies$", "y", table)}
    owners |= {normalize(subject)} if normalize(subject) in table or column in _declared(spec, subject) else set()
    return {f"{owner}_{name}" for owner in owners} | ({name} - _GENERIC)


def _in_table(
    spec: EntitySpec, table: Table, subject: str, referents: Mapping[str, set[str]], own: Survey | None
) -> Iterator[str]:
    for field in (each for each in table.schema if not each.name.startswith("_") and not pa.types.is_nested(each.type)):
        name = normalize(field.name)
        is_named = (
            values
            for each, values in referents.items()
            if name == each.replace("_", "") or f"_{name}".endswith(f"_{each}")
        )
        if not (values := set[str]().union(*is_named)):
            continue
        with embedded_engine() as engine:
            sql, rows = engine.dialect, table.relation(engine)
            if own and (gone := own.gone.get(schema_of(table.name))):
                same = sql.same(gone.column_names, "r", "g")
                rows = f"(SELECT r.* FROM {rows} AS r ANTI JOIN {engine.stream_in(gone.to_reader())} AS g ON {same})"
            is_one = f"{sql.as_text(sql.names([field.name], 'r'), field.type)} = v._value"
            count = count_rows(
                engine, f"(SELECT 1 FROM {rows} AS r SEMI JOIN {arrow_in(engine, '_value', values)} AS v ON {is_one})"
            )
        if count and field.name in _declared(spec, subject):
            yield (
                f"{table.name} keeps {plural(count, 'row')} whose {field.name} is that of an erased row, but was not "
                "among the values. Erase that value too."
            )
        elif count:
            yield (
                f"{table.name} keeps {plural(count, 'row')} whose {field.name} is that of an erased row. That column "
                f"has no `subject: {subject}`: declare it, and erase by its value."
            )
