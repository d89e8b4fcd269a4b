"""Follows a change in one use of a table out through the query, and gives SQL for the rows that it can alter.

Everything else is taken as unchanged. Several changes are a sequence of such steps.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from goldseam.slices.joins import ChangedSource, Joins
from goldseam.slices.scopes import (
    ObstacleError,
    bare,
    conjuncts,
    free_columns,
    is_within,
    output_names,
    quoted,
    sources_of,
)


@dataclass(frozen=True)
class Reach:
    """The rows of a query's result that may have come or gone."""

    unknown: Mapping[int, str]
    """By a column's place, why its values in those rows cannot be told."""
    select: Callable[[Mapping[str, int]], exp.Query]
    """Returns a query for the columns at these places, under these names. It takes the table for its changed rows."""


def reach_of(query: exp.Expr, use: exp.Table) -> Reach:
    """Raises `ObstacleError` if any row may have changed."""
    if cut := query.args.get("limit") or query.args.get("offset"):
        raise ObstacleError(f"{quoted(cut)} chooses among the rows of all slices")
    if isinstance(query, exp.Subquery):
        return reach_of(query.this, use)
    if isinstance(query, exp.SetOperation):
        return _of_set_operation(query, use)
    if not isinstance(query, exp.Select):
        raise ObstacleError(f"{quoted(query)} is not a SELECT")
    joins, values = _touched_rows(query, use), [each.unalias() for each in query.expressions]
    groupings = list(_groupings(query))

    def obstacle(value: exp.Expr) -> str | None:
        across = (why for keys, why in groupings if not _is_made_of(value, keys))
        return joins.obstacle(value) or next(across, None)

    def select(columns: Mapping[str, int]) -> exp.Query:
        rows = joins.query({name: values[place] for name, place in columns.items()})
        return rows.distinct(copy=False) if groupings or query.args.get("group") else rows

    return Reach({place: why for place, value in enumerate(values) if (why := obstacle(value))}, select)


def _of_set_operation(query: exp.SetOperation, use: exp.Table) -> Reach:
    own, other = (query.this, query.expression) if is_within(use, query.this) else (query.expression, query.this)
    reach, names = reach_of(own, use), [f"_c{place}" for place in range(len(output_names(query)))]

    def select(columns: Mapping[str, int]) -> exp.Query:
        if not columns:
            return reach.select(columns)
        # The other branch gives no rows, but has its say in the types.
        branch = exp.Subquery(this=other.copy(), alias=exp.TableAlias(this=exp.to_identifier("_other")))
        branch.args["alias"].set("columns", [*map(exp.to_identifier, names)])
        typed = exp.select(*(exp.column(names[place], "_other") for place in columns.values())).from_(branch)
        return exp.union(reach.select(columns), typed.where(exp.false()), distinct=False)

    return Reach(reach.unknown, select)


def _touched_rows(select: exp.Select, use: exp.Table) -> Joins:
    """Returns the joined rows, before any grouping, that the change can alter."""
    source = next((each for each in sources_of(select).values() if is_within(use, each)), None)
    if source is use:
        return Joins(select, ChangedSource(use.alias, {}, lambda names: use.copy()))
    if isinstance(source, exp.Subquery) and not free_columns(source):
        reach, names = reach_of(source, use), output_names(source)

        def changed_rows(read: Collection[str]) -> exp.Expr:
            rows = reach.select({name: names.index(name) for name in sorted(read)})
            return exp.Subquery(this=rows, alias=source.args["alias"].copy())

        return Joins(
            select, ChangedSource(source.alias, {names[at]: why for at, why in reach.unknown.items()}, changed_rows)
        )
    holder = next(each for each in select.find_all(exp.Query) if each is not select and is_within(use, each))
    if source is None and any(is_within(holder, join) for join in select.args.get("joins") or ()):
        raise ObstacleError(f"{quoted(holder)} stands in a join's condition")
    test = _test_of_membership(select, holder, use) or _test_of_correlation(holder, use)
    joins = Joins(select, None, test, {source.alias: f"{quoted(source)} is a lateral subquery"} if source else {})
    if why := next((joins.dropped[each.table] for each in free_columns(test) if each.table in joins.dropped), None):
        raise ObstacleError(why)
    return joins


def _test_of_membership(select: exp.Select, holder: exp.Query, use: exp.Table) -> exp.Expr | None:
    """Tests whether `value IN (subquery)` may have changed for a row, if that is how the subquery is used."""
    term = holder.parent
    if not isinstance(term, exp.In) or holder.arg_key != "query" or len(output_names(holder)) != 1:
        return None
    if free_columns(holder) or not free_columns(term.this) or term.this.find(exp.Query, exp.AggFunc, exp.Window):
        return None
    reach = reach_of(holder, use)
    if reach.unknown:
        raise ObstacleError(reach.unknown[0])
    members = reach.select({"_member": 0})
    is_member = exp.In(this=term.this.copy(), query=members.subquery())
    if any(each is term for each in conjuncts(select.args.get("where"))):
        return is_member
    # Elsewhere it matters whether the answer is false or null.
    nulls = exp.select("1").from_(members.subquery("_members")).where(exp.column("_member").is_(exp.null()))
    return exp.or_(is_member, exp.paren(term.this).is_(exp.null()), exp.Exists(this=nulls))


def _test_of_correlation(holder: exp.Query, use: exp.Table) -> exp.Expr:
    """Tests whether a subquery reads a changed row for this row of the outer query."""
    inner = bare(holder)
    if isinstance(inner, exp.Select) and (joins := _touched_rows(inner, use)).outer_columns():
        return exp.Exists(this=joins.query({}))
    raise ObstacleError(f"the subquery {quoted(inner)} is read by the rows of all slices")


def _groupings(select: exp.Select) -> Iterator[tuple[Sequence[exp.Expr], str]]:
    """Yields the expressions within whose values rows affect each other, with what says so."""
    named = {each.alias: each.unalias() for each in select.expressions}

    def resolved(keys: Sequence[exp.Expr]) -> list[exp.Expr]:
        return [named.get(key.name, key) if isinstance(key, exp.Column) and not key.table else key for key in keys]

    for window in select.find_all(exp.Window):
        if window.parent_select is select:
            yield resolved(window.args.get("partition_by") or ()), f"{quoted(window)} spans several slices"
    if (distinct := select.args.get("distinct")) and (on := distinct.args.get("on")):
        yield resolved(on.expressions), f"{quoted(distinct)} chooses among the rows of several slices"
    if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        yield resolved(_always_grouped(group)), f"{quoted(group)} has totals over several slices"


def _always_grouped(group: exp.Group) -> list[exp.Expr]:
    """Returns the keys that every grouping set has."""
    # Spark's `a, b WITH ROLLUP` and `a, b GROUPING SETS (…)` apply to the keys before them.
    trailing = [each for key in ("rollup", "cube", "grouping_sets") for each in group.args.get(key) or ()]
    keys = []
    for each in trailing or group.expressions:
        if isinstance(each, exp.GroupingSets):
            first, *others = (one.expressions or [one.unnest()] for one in each.expressions)
            keys += [key for key in first if all(key in other for other in others)]
        elif not isinstance(each, exp.Rollup | exp.Cube):
            keys.append(each)
    return keys


def _is_made_of(value: exp.Expr, keys: Sequence[exp.Expr]) -> bool:
    if any(value.unnest() == key.unnest() for key in keys):
        return True
    return not isinstance(value, exp.Column) and all(_is_made_of(part, keys) for part in value.iter_expressions())
