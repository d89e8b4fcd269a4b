"""The proof that a model can be built by slices, with the queries that find those which a change reaches."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from goldseam.slices.normal_form import UNTRACEABLE, bare_names, normalized
from goldseam.slices.reach import reach_of
from goldseam.slices.scopes import ObstacleError, bare, is_within, names_read_from, output_names, source_of

CHANGED, BEFORE = "changed_", "before_"
"""In a probe, these stand before the name of a table to mean its changed rows, and its version as last read."""

_USE = "use"
_RISING = (exp.TimestampTrunc, exp.DateTrunc, exp.Year, exp.Date, exp.TsOrDsToDate, exp.Cast, exp.Paren)


@dataclass(frozen=True)
class Origin:
    """The input's column from which a slice's column is made, by a function that keeps its order."""

    column: str
    function: str | None
    """SQL over a column called `bound`. None where the column is taken as it is."""


@dataclass(frozen=True)
class Use:
    """One place in the SQL at which a table is read."""

    table: str
    columns: Collection[str]
    probe: exp.Query | None
    obstacle: str | None
    """Why there is no probe."""
    origins: Mapping[int, Origin]
    """By the place of a column in `incremental_by`."""


@dataclass(frozen=True)
class Proof:
    uses: Sequence[Use]
    written_in: str
    unplaced: Collection[str] = ()
    """Names that count as read in every table that has them."""

    def columns_read(self, table: str) -> set[str]:
        """Returns in lower case the names of the columns that the result may depend on."""
        return {name.lower() for use in self.uses if use.table == table for name in use.columns}.union(self.unplaced)

    def obstacle(self, table: str) -> str | None:
        """Says why a change in a table may alter every slice, if it may."""
        return next((use.obstacle for use in self.uses if use.table == table and use.obstacle), None)

    def probes(self, changed: Collection[str]) -> Iterator[str]:
        """Yields a SELECT of slices for each use of these tables. The uses move to their new rows one at a time."""
        for step, use in enumerate(self.uses):
            if use.table in changed and use.probe:
                probe = use.probe.copy()
                for table in (each for each in probe.find_all(exp.Table) if _USE in each.meta):
                    place = table.meta[_USE]
                    if place >= step and self.uses[place].table in changed:
                        table.set("db", exp.to_identifier((CHANGED if place == step else BEFORE) + table.db))
                yield probe.sql(dialect=self.written_in, comments=False)


def prove(sql: str, written_in: str, schemas: Mapping[str, pa.Schema], result: pa.Schema, by: Sequence[str]) -> Proof:
    """Raises `ObstacleError` if a table that the slices come from may alter them all. Other tables may."""
    for name in by:
        kind = result.field(name).type
        if pa.types.is_floating(kind) or pa.types.is_nested(kind) or pa.types.is_binary(kind):
            raise ObstacleError(f"{name} is not a date, a time, a text, a boolean or an exact number")
    try:
        proof = _prove(normalized(sql, written_in, schemas), written_in, schemas, result, by)
        return replace(proof, unplaced=bare_names(sql, written_in))
    except ObstacleError:
        raise
    except Exception as error:
        # sqlglot fails in many ways on SQL that an engine runs, and that must not fail the model.
        raise ObstacleError(UNTRACEABLE) from error


def _prove(
    tree: exp.Expr, written_in: str, schemas: Mapping[str, pa.Schema], result: pa.Schema, by: Sequence[str]
) -> Proof:
    if len(output_names(tree)) != len(result):
        raise ObstacleError(UNTRACEABLE)
    places = [result.names.index(name) for name in by]
    tables = [each for each in tree.dfs() if isinstance(each, exp.Table) and each.db]
    for place, table in enumerate(tables):
        table.meta[_USE] = place
    proof = Proof([_use(tree, table, places, schemas) for table in tables], written_in)
    givers = [name for place in places for name in _tables_behind(tree, place)]
    is_all_blocked = all(proof.obstacle(use.table) for use in proof.uses)
    for name in [use.table for use in proof.uses] if is_all_blocked else givers:
        if why := proof.obstacle(name):
            raise ObstacleError(why)
    return proof


def _name(table: exp.Table) -> str:
    return f"{table.db}.{table.name}".lower()


def _use(tree: exp.Expr, table: exp.Table, places: Sequence[int], schemas: Mapping[str, pa.Schema]) -> Use:
    name, columns = _name(table), names_read_from(table)
    try:
        reach = reach_of(tree, table)
    except ObstacleError as error:
        return Use(name, columns, None, str(error), {})
    if why := next((reach.unknown[place] for place in places if place in reach.unknown), None):
        return Use(name, columns, None, why, {})
    origins = {at: origin for at, place in enumerate(places) if (origin := _origin(tree, place, table, schemas[name]))}
    return Use(name, columns, reach.select({f"slice_{at}": place for at, place in enumerate(places)}), None, origins)


def _tables_behind(query: exp.Expr, place: int) -> Iterator[str]:
    """Yields the tables whose values a column is made of."""
    query = bare(query)
    if isinstance(query, exp.SetOperation):
        yield from (*_tables_behind(query.this, place), *_tables_behind(query.expression, place))
    elif isinstance(query, exp.Select):
        for column in query.expressions[place].find_all(exp.Column):
            source = source_of(column)
            if isinstance(source, exp.Table) and source.db:
                yield _name(source)
            elif isinstance(source, exp.Subquery) and column.name in (names := output_names(source)):
                yield from _tables_behind(source, names.index(column.name))


def _origin(tree: exp.Expr, place: int, table: exp.Table, schema: pa.Schema) -> Origin | None:
    value = _traced(tree, place, table)
    column = value.find(exp.Column) if value else None
    field = next((each for each in schema if column and each.name.lower() == column.name.lower()), None)
    if value is None or column is None or field is None:
        return None
    if value is column:
        return Origin(field.name, None)
    column.replace(exp.column("bound"))
    return Origin(field.name, value.sql(tree.meta["dialect"])) if pa.types.is_temporal(field.type) else None


def _traced(query: exp.Expr, place: int, table: exp.Table) -> exp.Expr | None:
    """Returns a result's column in terms of one of the table's, if only functions that keep the order lie between."""
    query = bare(query)
    if not isinstance(query, exp.Select):
        return None
    value = node = query.expressions[place].unalias()
    while isinstance(node, _RISING) and _keeps_order(node):
        node = node.this
    source = source_of(node) if isinstance(node, exp.Column) else None
    if source is None or not is_within(table, source) or not (source is table or isinstance(source, exp.Subquery)):
        return None
    inner = node.copy() if source is table else _traced(source, output_names(source).index(node.name), table)
    if inner is None or value is node:
        return inner
    copy: exp.Expr = value.copy()
    next(copy.find_all(exp.Column)).replace(inner)
    return copy


def _keeps_order(call: exp.Expr) -> bool:
    if isinstance(call, exp.Cast):
        return call.to.is_type("date", "timestamp", "timestamptz", "timestampntz")
    extras = (call.args.get(key) for key in ("format", "zone", "expressions"))
    return not any(extras) and len(list(call.find_all(exp.Column))) == 1
