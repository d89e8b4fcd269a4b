"""Finds the rows that an erasure leaves, although they refer to an erased row or have a value in another column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from goldseam.codes.phrases import plural
from goldseam.config.names import normalize, schema_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.lake.lake import Lake
from goldseam.lake.table import Table
from goldseam.maintenance.erase.rows import Going
from goldseam.maintenance.erase.survey import Survey
from goldseam.pipeline.bronze_rows import data_fields
from goldseam.pipeline.erased_values import DISTINCTIVE
from goldseam.pipeline.erasures.matching import arrow_in

_GENERIC = {"id", "key", "code", "no", "nr", "number", "name", "uuid"}
_MOST_SOUGHT = 100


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
        own, warned = surveys.get(spec.task), set[str]()
        with embedded_engine() as engine:
            for table in filter(None, map(lake.open, dict.fromkeys([spec.target, f"bronze.{spec.table}"]))):
                left = _Left(engine, table, own)
                yield from _referring(spec, left, subject, referents, warned)
                if own and not warned and schema_of(table.name) == "bronze":
                    yield from _mentioning(left, values)


@dataclass(frozen=True)
class _Left:
    """What an erasure leaves of a table."""

    engine: Engine
    table: Table
    survey: Survey | None

    @property
    def fields(self) -> list[pa.Field]:
        return data_fields(self.table.schema)

    @cached_property
    def rows(self) -> Relation:
        rows = self.table.relation(self.engine)
        return Going(self.engine, self.table, self.survey).left_of(rows) if self.survey else rows

    def text(self, field: pa.Field) -> str:
        return self.engine.dialect.as_text(self.engine.dialect.names([field.name], "r"), field.type)


def _declared(spec: EntitySpec, subject: str) -> list[str]:
    return [name for name, each in spec.contract.subjects.items() if each == subject] if spec.contract else []


def _referring_names(spec: EntitySpec, subject: str, column: str) -> set[str]:
    """Returns how other tables may name a column: `id` of `customers` is `customer_id`."""
    name, table = normalize(column), normalize(spec.name)
    owners = {table, table.removesuffix("s"), re.sub("ies$", "y", table)}
    owners |= {normalize(subject)} if normalize(subject) in table or column in _declared(spec, subject) else set()
    return {f"{owner}_{name}" for owner in owners} | ({name} - _GENERIC)


def _referring(
    spec: EntitySpec, left: _Left, subject: str, referents: Mapping[str, set[str]], warned: set[str]
) -> Iterator[str]:
    """Goes by a column's name, and then by its values. `warned` are the columns that need no second warning."""
    columns = spec.contract.columns if spec.contract else {}
    read_as = {normalize(source): name for name, column in columns.items() for source in column.sources}
    for field in left.fields:
        column = read_as.get(field.name, field.name) if schema_of(left.table.name) == "bronze" else field.name
        name = normalize(column)
        named = (each for each in referents if name == each.replace("_", "") or f"_{name}".endswith(f"_{each}"))
        if column in warned or not (values := set[str]().union(*(referents[each] for each in named))):
            continue
        erased = arrow_in(left.engine, "_value", values)
        theirs = f"(SELECT 1 FROM {left.rows} AS r SEMI JOIN {erased} AS v ON {left.text(field)} = v._value)"
        if count := count_rows(left.engine, theirs):
            warned.add(column)
            keeps = f"{left.table.name} keeps {plural(count, 'row')} whose {field.name} is that of an erased row"
            if column in _declared(spec, subject):
                yield f"{keeps}, but was not among the values. If it is the same person, erase that value too."
            else:
                yield f"{keeps}. That column has no `subject: {subject}`: declare it, and erase by its value."


def _mentioning(left: _Left, values: Sequence[str]) -> Iterator[str]:
    """Finds values inside any column. A bare number is too likely to be something else."""
    sought = [each for each in values if len(each) >= DISTINCTIVE and any(map(str.isalpha, each))]
    fields = [each for each in left.fields if each.type == pa.string() or pa.types.is_nested(each.type)]
    if not (fields and 0 < len(sought) <= _MOST_SOUGHT):
        return
    any_of = "|".join(re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", each) for each in sought)
    pattern = left.engine.dialect.text(rf"(?:^|[^\w.+-])(?:{any_of})(?:$|[^\w.-]|\.(?:$|\W))")
    counts = ", ".join(f"count(*) FILTER (regexp_matches({left.text(each)}, {pattern}))" for each in fields)
    for field, count in zip(fields, left.engine.rows(f"SELECT {counts} FROM {left.rows} AS r")[0], strict=True):
        if count:
            yield (
                f"{left.table.name} keeps {plural(count, 'row')} with a value inside {field.name}, where the contract "
                "reads no subject. Declare where it stands and erase again, or have the batch resent without it."
            )
