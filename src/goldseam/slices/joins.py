"""Rewrites one SELECT's FROM and WHERE, to give the joined rows that a change in one source can have altered.

More rows than those do no harm, so a condition or a source that is in the way is left out.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from goldseam.slices.scopes import conjuncts, free_columns, quoted, sources_of

_NOT_OF_ONE_ROW = (exp.Query, exp.Window, exp.AggFunc, exp.Explode, exp.Grouping)


@dataclass(frozen=True)
class ChangedSource:
    """The source whose rows have changed."""

    alias: str
    unknown: Mapping[str, str]
    """By column, why its values in the changed rows cannot be told."""
    changed_rows: Callable[[Collection[str]], exp.Expr]
    """Returns the changed rows with these columns, as something to select from."""


@dataclass
class Joins:
    """The sources and conditions that are kept. With no `changed` source, `test` says which rows are touched."""

    select: exp.Expr
    changed: ChangedSource | None
    test: exp.Expr | None = None
    dropped: dict[str, str] = field(default_factory=dict)
    """By alias, why a source is left out."""

    def __post_init__(self) -> None:
        self._sources = sources_of(self.select)
        self._joins: dict[str, exp.Join] = {each.this.alias: each for each in self.select.args.get("joins") or ()}
        self._own = {self.changed.alias} if self.changed else self._aliases(self.test)
        while more := self._must_go():
            self.dropped |= more

    def obstacle(self, node: exp.Expr) -> str | None:
        """Says why an expression has no known value in the touched rows, if it has none."""
        if part := node.find(*_NOT_OF_ONE_ROW):
            return f"{quoted(part)} is not worked out from one row"
        return self._unknown_column(node)

    def outer_columns(self) -> list[exp.Column]:
        """Returns the columns of an outer query that the kept conditions read."""
        return [each for term in self._terms() for each in free_columns(term) if each.table not in self._sources]

    def query(self, values: Mapping[str, exp.Expr]) -> exp.Select:
        """Selects expressions from the touched rows, with as few joins as they need."""
        correlated = [term for term in self._terms() if any(c.table not in self._sources for c in free_columns(term))]
        needed = self._own.union(*map(self._aliases, [*values.values(), *correlated]))
        joins = self._without([alias for alias in self._kept if alias not in needed]) if needed == self._own else self
        for alias in [*reversed(joins._kept)] * 2:
            if alias in joins._kept and alias not in needed and len(joins._neighbours(alias)) < 2:
                fewer = joins._without([alias])
                joins = fewer if needed.isdisjoint(fewer.dropped) else joins
        return (joins if needed.isdisjoint(joins.dropped) else self)._select(values)

    @property
    def _kept(self) -> list[str]:
        return [alias for alias in self._sources if alias not in self.dropped]

    def _without(self, aliases: Iterable[str]) -> "Joins":
        return Joins(self.select, self.changed, self.test, self.dropped | dict.fromkeys(aliases, "it is not needed"))

    def _aliases(self, node: exp.Expr | None) -> set[str]:
        return {each.table for each in free_columns(node) if each.table in self._sources} if node else set()

    def _unknown_column(self, node: exp.Expr, *, in_own_join: bool = False) -> str | None:
        for column in free_columns(node):
            if column.table in self.dropped:
                return self.dropped[column.table]
            if self.changed and column.table == self.changed.alias:
                join = self._joins.get(column.table)
                if join and join.method == "ASOF" and not in_own_join:
                    return f"{quoted(join)} may then choose a row that has not changed"
                if why := self.changed.unknown.get(column.name):
                    return why
        return None

    def _condition(self, alias: str | None) -> list[tuple[exp.Expr, str | None]]:
        """Returns the terms of a source's ON, or of WHERE, each with why it must be left out."""
        join, is_own = self._joins.get(alias or ""), bool(self.changed and self.changed.alias == alias)
        terms = conjuncts(join.args.get("on") if join else None if alias else self.select.args.get("where"))
        return [
            (term, self.obstacle(term) if term.find(exp.Query) else self._unknown_column(term, in_own_join=is_own))
            for term in terms
        ]

    def _terms(self) -> list[exp.Expr]:
        kept = [term for alias in (*self._kept, None) for term, why in self._condition(alias) if not why]
        return kept + ([self.test] if self.test else [])

    def _neighbours(self, alias: str) -> set[str]:
        links = [
            *map(self._aliases, self._terms()),
            *({each} | self._aliases(self._sources[each]) for each in self._kept),
        ]
        return set[str]().union(*(link for link in links if alias in link)) - {alias}

    def _is_outer(self, alias: str) -> bool:
        """Tells whether a source joins in a way in which a weaker condition does not simply give more rows."""
        join = self._joins.get(alias)
        return bool(join and (join.side or join.method == "ASOF" or join.kind == "ANTI"))

    def _must_go(self) -> dict[str, str]:
        others = [alias for alias in self._kept if not (self.changed and alias == self.changed.alias)]
        lost = {alias: why for alias in self._kept for _, why in self._condition(alias) if why}
        if right := next((join for join in self._joins.values() if join.side in ("RIGHT", "FULL")), None):
            # A comma binds more weakly than a join, which matters only here.
            has_comma = not all(join.args.get("on") for join in self._joins.values())
            causes = [*lost.values(), *self.dropped.values(), *[f"{quoted(right)} has a cross join"] * has_comma]
            if causes:
                return dict.fromkeys(others, causes[0])
        found = {alias: why for alias in others if (why := self._unknown_column(self._sources[alias]))}
        found |= {alias: lost[alias] for alias in others if alias in lost and self._is_outer(alias)}
        if others and others[0] == self._kept[0] and self._is_outer(others[0]):
            found[others[0]] = next(iter(self.dropped.values()))
        return found or self._unconnected(others, [*lost.values(), *(why for _, why in self._condition(None) if why)])

    def _unconnected(self, others: Sequence[str], causes: Sequence[str]) -> dict[str, str]:
        reached = self._own - self.dropped.keys()
        while more := set[str]().union(*map(self._neighbours, reached)) - reached:
            reached |= more
        unknown = self.changed.unknown.values() if self.changed else ()
        why = next(iter([*causes, *unknown]), "no join ties its rows to some of the slices")
        return {alias: why for alias in others if alias not in reached}

    def _select(self, values: Mapping[str, exp.Expr]) -> exp.Select:
        builder, kept = _Builder(self.changed), self._kept
        for alias, source in self._sources.items():
            join, is_own = self._joins.get(alias), bool(self.changed and self.changed.alias == alias)
            side, is_after = join.side if join else "", builder.has_changed_source
            if alias in kept:
                terms = [term for term, why in self._condition(alias) if not why]
                # The unmatched rows of the unchanged side are not touched.
                keeps = {"LEFT": "", "FULL": "RIGHT"} if is_own else {"RIGHT": "", "FULL": "LEFT"} if is_after else {}
                builder.add(source, join, terms, keeps.get(side, side), is_own=is_own)
            if is_own and side in ("LEFT", "FULL"):
                builder.may_be_unmatched([alias])
            elif is_after and side in ("RIGHT", "FULL"):
                builder.may_be_unmatched([*self._sources][: [*self._sources].index(alias)])
        where = [term for term, why in self._condition(None) if not why] + ([self.test] if self.test else [])
        return builder.finish(values, where)


class _Builder:
    """Writes the SELECT. A row that gains or loses its only match in an outer join is seen with nulls as well."""

    def __init__(self, changed: ChangedSource | None) -> None:
        self._changed, self._query = changed, exp.Select()
        self._flags: dict[str, Collection[str]] = {}
        self._used: set[str] = set()
        self._read: set[str] = set()
        self._place: exp.Expr | None = None

    @property
    def has_changed_source(self) -> bool:
        return self._place is not None

    def add(
        self, source: exp.Expr, join: exp.Join | None, terms: Sequence[exp.Expr], side: str, *, is_own: bool
    ) -> None:
        copy = self._copy(source) if not is_own else exp.table_("changed")
        self._place = copy if is_own else self._place
        if not self._query.args.get("from_"):
            self._query.set("from_", exp.From(this=copy))
        elif join is None:
            self._query.append("laterals", copy)
        else:
            on = exp.and_(*map(self._copy, terms)) if terms else exp.true()
            keeps_kind = not is_own and (join.kind in ("SEMI", "ANTI") or join.method == "ASOF")
            how = {"kind": join.kind, "method": join.method} if keeps_kind else {}
            self._query.append("joins", exp.Join(this=copy, on=on, side=side, **how))

    def may_be_unmatched(self, aliases: Collection[str]) -> None:
        flag = f"_match_{len(self._flags)}"
        self._flags[flag] = aliases
        either = exp.union("SELECT TRUE AS is_matched", "SELECT FALSE", distinct=False).subquery(flag)
        self._query.append("joins", exp.Join(this=either, kind="CROSS"))

    def finish(self, values: Mapping[str, exp.Expr], where: Sequence[exp.Expr]) -> exp.Select:
        query = self._query
        selected = [exp.alias_(self._copy(value), name, quoted=True) for name, value in values.items()]
        query.set("expressions", selected or [exp.alias_(exp.true(), "_touched")])
        # In WHERE, an engine refuses an aggregate that sqlglot does not know for one.
        guards = [
            exp.or_(exp.paren(value).is_(exp.null()), exp.true()) for value in values.values() if value.find(exp.Func)
        ]
        if terms := [*map(self._copy, where), *map(self._copy, guards)]:
            query.set("where", exp.Where(this=exp.and_(*terms)))
        unused = self._flags.keys() - self._used
        query.set("joins", [each for each in query.args.get("joins") or () if each.this.alias not in unused])
        if self._changed and self._place:
            self._place.replace(self._changed.changed_rows(self._read))
        return query

    def _copy(self, node: exp.Expr) -> exp.Expr:
        copy = exp.Paren(this=node.copy())
        for column in free_columns(copy):
            if self._changed and column.table == self._changed.alias:
                self._read.add(column.name)
            if flags := [flag for flag, aliases in self._flags.items() if column.table in aliases]:
                self._used.update(flags)
                is_matched = exp.and_(*(exp.column("is_matched", flag) for flag in flags))
                column.replace(exp.paren(exp.case().when(is_matched, column.copy())))
        found: exp.Expr = copy.this.pop()
        return found
