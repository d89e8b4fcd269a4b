"""Binds a model's SELECT for Spark, to read temporary views in the place of the lake's tables."""

from collections.abc import Mapping

import pyarrow as pa
from sqlglot import exp

from goldseam.engines.base import Cause, Engine, EngineError, ParquetScan, Relation
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.engines.translate.sql import parse, translated
from goldseam.engines.types import plain_schema


def bound_query(engine: Engine, select: str, written_in: str, views: Mapping[str, Relation]) -> str:
    sql = engine.dialect
    if written_in == sql.sqlglot:
        return _with_views(select, views)
    schemas = {name: engine.schema(f"SELECT * FROM {view}") for name, view in views.items()}
    wanted = _embedded_schema(select, written_in, schemas)
    query = _with_views(translated(select, written_in, sql.sqlglot, schemas), views)
    places = [f"c{index}" for index in range(len(wanted))]
    values = (
        f"{sql.cast(place, field.type)} AS {sql.name(field.name)}" for place, field in zip(places, wanted, strict=True)
    )
    return f"SELECT {', '.join(values)} FROM ({query}) AS q({', '.join(places)})"


def _embedded_schema(select: str, written_in: str, schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """Returns the schema that DuckDB gives its own SQL, so that a table's schema does not depend on its engine."""
    with embedded_engine() as engine:
        empty = {name: engine.scan(ParquetScan((), schema)) for name, schema in schemas.items()}
        return plain_schema(engine.schema(engine.bind(select, written_in, empty)))


def _with_views(select: str, views: Mapping[str, Relation]) -> str:
    """Replaces the tables' names with their views'. The rest reaches Spark exactly as it was written."""
    tree = parse(select, "spark")
    if not isinstance(tree, exp.Query):
        raise EngineError(Cause.SQL, "Only one statement that reads, such as a SELECT, can be run here.")
    edits, shorthands = [], dict[str, str]()
    for table in tree.find_all(exp.Table):
        if view := views.get(f"{table.db}.{table.name}".lower()):
            edits.append((table.args["db"].meta["start"], table.this.meta["end"] + 1, view))
            shorthands |= {} if table.alias else {table.name.lower(): view}
    aliases = {alias.name.lower() for alias in tree.find_all(exp.TableAlias)}
    for column in tree.find_all(exp.Column):
        if (view := shorthands.get(column.table.lower())) and (column.db or column.table.lower() not in aliases):
            edits.append((column.parts[0].meta["start"], column.args["table"].meta["end"] + 1, view))
    for start, end, view in sorted(edits, reverse=True):
        select = select[:start] + view + select[end:]
    return select
