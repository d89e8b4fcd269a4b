"""Brings a model's SELECT to a form in which every column names its source, and each use of a table stands alone."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from itertools import takewhile
from typing import Any

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from goldseam.config.names import schema_of, without_schema
from goldseam.contracts.expressions import function_name, is_clock_call, is_random_call
from goldseam.engines.translate.sql import parse, reads_unnamed_table
from goldseam.slices.scopes import ObstacleError, bare, is_within, names_read_from, output_names, quoted, sources_of

UNTRACEABLE = "its columns cannot be traced to their tables"
MOST_USES = 100
"""Of tables in one model, where each use of a CTE counts its tables again."""

_SPARKS_CLOCKS = ("now", "today", "yesterday", "tomorrow")
_UNSTEADY = {
    *("nextval", "currval", "txid_current", "getenv", "current_user", "current_query", "current_setting"),
    *("stats", "monotonically_increasing_id", "spark_partition_id", "input_file_name"),
}


def parse_steady(sql: str, written_in: str) -> exp.Expr:
    """Parses a query, and raises `ObstacleError` for what is in the way whatever its tables' columns are."""
    tree = parse(sql, written_in)
    tree.meta["dialect"] = written_in
    for node in tree.walk():
        if fault := _fault_as_written(node):
            raise ObstacleError(f"{quoted(node)} {fault}")
    return tree


def normalized(sql: str, written_in: str, schemas: Mapping[str, pa.Schema]) -> exp.Expr:
    """Returns the query qualified and without CTEs. A column that is passed along and never used becomes null."""
    tree = parse_steady(sql, written_in)
    known: dict[str, Any] = {}
    for name, schema in schemas.items():
        columns = {exp.to_identifier(column, quoted=True).sql(written_in): "unknown" for column in schema.names}
        known.setdefault(schema_of(name), {})[without_schema(name)] = columns
    try:
        tree = qualify(_without_named_windows(tree), dialect=written_in, schema=known)
    except SqlglotError as error:
        raise ObstacleError(f"{UNTRACEABLE} ({str(error).split('. ')[0]})") from error
    tree.meta["dialect"] = written_in
    _inline_ctes(tree)
    for node in tree.walk():
        if _hides_columns(node):
            raise ObstacleError(f"{quoted(node)} does not name the columns that it reads")
        if isinstance(node, exp.Select) and node is not bare(tree) and (twin := _renamed_twin(node)):
            raise ObstacleError(f"a subquery has two columns called {twin}")
    _qualify_arguments(tree, schemas)
    _blank_unused(tree, None)
    return tree


def bare_names(sql: str, written_in: str) -> set[str]:
    """Returns each name that may be a column and is written without its table. sqlglot may misplace one of these."""
    found = set()
    for name in parse(sql, written_in).find_all(exp.Identifier):
        parent = name.parent
        is_placed = isinstance(parent, exp.Column) and parent.table and not parent.db
        is_new = isinstance(parent, exp.Alias | exp.Table | exp.TableAlias) or name.find_ancestor(exp.Star)
        found |= set() if is_placed or is_new else {name.name.lower()}
    return found


def _qualify_arguments(tree: exp.Expr, schemas: Mapping[str, pa.Schema]) -> None:
    """Gives their tables to the columns in a call such as `FROM t, range(n)`, which sqlglot leaves bare."""

    def columns_of(source: exp.Expr) -> Collection[str]:
        if isinstance(source, exp.Table) and source.db:
            return [name.lower() for name in schemas[f"{source.db}.{source.name}".lower()].names]
        return source.alias_column_names or (output_names(source) if isinstance(source, exp.Subquery) else ())

    for column in list(tree.find_all(exp.Column)):
        if column.table or not isinstance(column.find_ancestor(exp.Table, exp.Select), exp.Table):
            continue
        select, holders = column.parent_select, list[str]()
        while select is not None and not holders:
            earlier = takewhile(partial(_lacks, column), sources_of(select).values())
            holders, select = [each.alias for each in earlier if column.name in columns_of(each)], select.parent_select
        if len(holders) != 1:
            raise ObstacleError(f"{quoted(column)} in a table function needs the name of its table before it")
        column.set("table", exp.to_identifier(holders[0], quoted=True))


def _lacks(column: exp.Column, source: exp.Expr) -> bool:
    return not is_within(column, source)


def _fault_as_written(node: exp.Expr) -> str | None:
    match node:
        case exp.Func() if is_random_call(node) or function_name(node) in _UNSTEADY:
            return "may give another value at each build"
        case exp.Func() if is_clock_call(node) and not _is_given_its_times(node):
            return "reads the clock, so a slice changes while its inputs do not"
        case exp.Cast() if node.this.is_string and node.this.name.strip().lower() in _SPARKS_CLOCKS:
            return "reads the clock, so a slice changes while its inputs do not"
        case exp.TableSample():
            return "draws a sample"
        case exp.Table() if node.db.lower() == "control":
            return "has no versions to compare"
        case exp.Lambda() if _hides_a_table(node):
            return "has a parameter with the name of a table"
        case exp.Table() if reads_unnamed_table(node):
            return "reads something that has no versions to compare"
        case exp.Pivot():
            return "cannot be followed; write it with CASE or UNION ALL"
        case exp.With() if node.recursive:
            return "is recursive"
        case exp.Collate():
            return "makes different values equal"
        case exp.SetOperation() if node.args.get("by_name"):
            return "matches columns by name; list them in one order"
        case exp.Join() if node.method == "POSITIONAL" or node.args.get("nearest"):
            return "pairs rows by something other than a condition"
        case exp.Join() if node.method == "ASOF" and (node.args.get("using") or node.side in ("RIGHT", "FULL")):
            return "can be followed only as an inner or left join with ON"
        case exp.Table() | exp.Subquery() if node.args.get("joins"):
            return "joins within brackets; make it a subquery"
    return None


def _is_given_its_times(call: exp.Func) -> bool:
    return len(call.expressions) >= {"age": 2, "unix_timestamp": 1}.get(function_name(call), 99)


def _hides_a_table(function: exp.Lambda) -> bool:
    tables = {each.alias_or_name.lower() for each in function.root().find_all(exp.Table, exp.Subquery)}
    return any(each.name.lower() in tables for each in function.expressions)


def _renamed_twin(select: exp.Select) -> str | None:
    """Returns a repeated name whose second column an engine would call as the query calls a third."""
    names = output_names(select)
    repeated = (name for name, count in Counter(names).items() if count > 1)
    return next(
        (name for name in repeated if any(re.fullmatch(rf"{re.escape(name)}_\d+", each) for each in names)), None
    )


def _hides_columns(node: exp.Expr) -> bool:
    return bool(
        isinstance(node, exp.Columns | exp.TableColumn | exp.PositionalColumn)
        or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))
        or ((isinstance(node, exp.Subquery) or (isinstance(node, exp.Table) and node.db)) and node.alias_column_names)
        # A method call, such as `email.lower()`.
        or (isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func))
    )


def _without_named_windows(tree: exp.Expr) -> exp.Expr:
    for select in list(tree.find_all(exp.Select)):
        named = {each.name.lower(): each for each in select.args.get("windows") or ()}
        select.set("windows", None)
        for window in [each for each in select.find_all(exp.Window) if each.parent_select is select]:
            for _ in named:
                if base := named.get(window.alias.lower()):
                    own = {key: value for key, value in window.args.items() if value and key != "alias"}
                    window.set("alias", None)
                    for key, value in (base.copy().args | own).items():
                        window.set(key, value)
    return tree


def _inline_ctes(tree: exp.Expr) -> None:
    # A CTE's own scope comes before those that read it.
    for scope in traverse_scope(tree):
        for table in scope.tables:
            source = None if table.db else scope.cte_sources.get(table.name)
            if isinstance(source, Scope):
                table.replace(exp.Subquery(this=source.expression.copy(), alias=table.args["alias"].copy()))
                _require_few_uses(scope.expression)
    for clause in list(tree.find_all(exp.With)):
        clause.pop()
    _require_few_uses(tree)


def _require_few_uses(query: exp.Expr) -> None:
    if (
        sum(1 for each in query.walk(prune=lambda node: isinstance(node, exp.With)) if isinstance(each, exp.Table))
        > MOST_USES
    ):
        raise ObstacleError(f"it uses tables over {MOST_USES} times, with those of each use of a CTE")


def _blank_unused(query: exp.Expr, needed: Collection[int] | None) -> None:
    """After `select *` in a CTE, a change to a column that nobody reads would otherwise count."""
    query = bare(query)
    if isinstance(query, exp.SetOperation):
        keeps_all = isinstance(query, exp.Union) and not (query.args.get("distinct") or query.args.get("order"))
        for branch in (query.this, query.expression):
            _blank_unused(branch, needed if keeps_all else None)
    if not isinstance(query, exp.Select):
        return
    if needed is not None and not any(query.args.get(key) for key in ("distinct", "group", "order")):
        aliases = {each.name for each in query.find_all(exp.Column) if not each.table}
        for place, each in enumerate(query.expressions):
            if place not in needed and isinstance(each.this, exp.Column) and each.alias not in aliases:
                each.set("this", exp.null())
    for test in query.find_all(exp.Exists):
        if test.parent_select is query:
            _blank_unused(test.this, ())
    # A lateral subquery reads the sources before it.
    for source in reversed(sources_of(query).values()):
        if isinstance(source, exp.Subquery) and isinstance(bare(source), exp.Query):
            read = names_read_from(source)
            _blank_unused(source, {place for place, name in enumerate(output_names(source)) if name in read})
