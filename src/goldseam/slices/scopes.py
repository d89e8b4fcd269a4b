"""Helpers for a qualified syntax tree: what a SELECT reads from, and which source each column means."""

from collections.abc import Iterator

from sqlglot import exp

from goldseam.codes import GoldseamError

_LONGEST_QUOTE = 90


class ObstacleError(GoldseamError):
    """A part of the SQL through which a change cannot be followed. The message is a clause that names it."""


def quoted(node: exp.Expr) -> str:
    """Returns a part of the SQL for a message, in the dialect that `normalized` noted."""
    plain = node.copy()
    for name in plain.find_all(exp.Identifier):
        name.set("quoted", False)
    text = " ".join(plain.sql(dialect=node.root().meta.get("dialect"), comments=False).split())
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + '…'}`"


def sources_of(select: exp.Expr) -> dict[str, exp.Expr]:
    """Returns a SELECT's tables, subqueries and lateral views by alias, in the order of joining."""
    clauses = filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())])
    return {each.alias: each for each in (*(clause.this for clause in clauses), *(select.args.get("laterals") or ()))}


def is_within(node: exp.Expr | None, ancestor: exp.Expr) -> bool:
    while node is not None and node is not ancestor:
        node = node.parent
    return node is not None


def source_of(column: exp.Column) -> exp.Expr | None:
    """Returns the source that a column belongs to. An inner query's alias hides an outer one's."""
    select = column.parent_select
    while select is not None:
        source = sources_of(select).get(column.table)
        if source is not None and not is_within(column, source):
            return source
        select = select.parent_select
    return None


def free_columns(node: exp.Expr) -> list[exp.Column]:
    """Returns the columns in a node whose sources lie outside it."""
    return [each for each in node.find_all(exp.Column) if each.table and not is_within(source_of(each), node)]


def names_read_from(source: exp.Expr) -> set[str]:
    select = source.parent_select
    columns = select.find_all(exp.Column) if select else ()
    return {each.name for each in columns if each.table == source.alias and source_of(each) is source}


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """Yields the parts of a condition that AND joins."""
    waiting = [condition] if condition else []
    while waiting:
        part = waiting.pop()
        if isinstance(part, exp.And | exp.Paren | exp.Where):
            waiting += filter(None, [part.args.get("expression"), part.this])
        else:
            yield part


def bare(query: exp.Expr) -> exp.Expr:
    """Returns a query without the brackets around it."""
    while isinstance(query, exp.Subquery | exp.Lateral):
        query = query.this
    return query


def output_names(query: exp.Expr) -> list[str]:
    """Returns the names of a query's columns. Those of a set operation are its first branch's."""
    query = bare(query)
    return output_names(query.this) if isinstance(query, exp.SetOperation) else [e.alias for e in query.expressions]
