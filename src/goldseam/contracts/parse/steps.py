"""A query built as layers of projections, so that each step of a parse is written and computed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from goldseam.engines.base import Relation
from goldseam.engines.dialect import Dialect


@dataclass
class Layers:
    _layers: list[list[str]] = field(default_factory=list)
    _named: int = 0

    def beside(self) -> "ColumnSteps":
        """Starts steps that read the source."""
        return ColumnSteps(self, 0)

    def after(self) -> "ColumnSteps":
        """Starts steps that read everything defined so far."""
        return ColumnSteps(self, len(self._layers))

    def add(self, depth: int, expression: str, name: str | None) -> str:
        self._named += 1
        name = name or f"_step{self._named}"
        if depth == len(self._layers):
            self._layers.append([])
        self._layers[depth].append(f"{expression} AS {name}")
        return name

    def over(self, source: Relation, carried: str) -> Relation:
        """Applies the layers to a source. Only its `carried` columns go on, so its other names cannot clash."""
        for depth, layer in enumerate(self._layers):
            source = f"(SELECT {'*' if depth else carried}, {', '.join(layer)} FROM {source} AS layer{depth})"
        return source


class Steps(Protocol):
    """A value's way through a parse. Each step may use those before it."""

    def let(self, expression: str) -> str: ...

    def carry(self, condition: str) -> str:
        """Keeps a condition on the source for the steps after the first."""


@dataclass
class ColumnSteps:
    """One column's way through the layers."""

    _layers: Layers
    _depth: int

    def let(self, expression: str, name: str | None = None) -> str:
        self._depth += 1
        return self._layers.add(self._depth - 1, expression, name)

    def carry(self, condition: str) -> str:
        return condition if condition in ("TRUE", "FALSE") else self._layers.add(self._depth, condition, None)

    def fork(self) -> "ColumnSteps":
        """Starts steps that read those so far."""
        return replace(self)


class CellSteps:
    """The way of many columns at once, as the structs of an array. An engine plans each step once for them all."""

    def __init__(self, sql: Dialect, cells: Sequence[Mapping[str, str]]) -> None:
        self._sql, self._cells = sql, cells
        self._steps: dict[str, str] = {}

    @staticmethod
    def field(name: str) -> str:
        return f"_cell.{name}"

    def let(self, expression: str) -> str:
        self._steps[name := f"_step{len(self._steps):03}"] = expression
        return self.field(name)

    def carry(self, condition: str) -> str:
        return condition

    def into(self, steps: Steps, result: dict[str, str]) -> str:
        """Adds these steps to one column's, and returns the array of each cell's `result`."""
        sql, structs, known = self._sql, [result], [*self._cells[0], *self._steps]
        for name, expression in reversed(self._steps.items()):
            # A step hands on only the fields that a later one reads.
            later, known = " ".join(structs[0].values()), known[:-1]
            structs.insert(
                0, {each: self.field(each) for each in known if self.field(each) in later} | {name: expression}
            )
        array = steps.let(sql.array([*map(sql.struct, self._cells)]))
        for fields in structs:
            array = steps.let(sql.transform(array, "_cell", sql.struct(fields)))
        return array


@dataclass(frozen=True)
class Parsed:
    value: str
    """Null where the text is null, or does not fit exactly."""
    ambiguous: str = "FALSE"
    """True where the text has two readings."""

    def unless(self, condition: str, other: "Parsed") -> "Parsed":
        """Returns this result, but the other where the condition holds."""
        return Parsed(
            first_of([(condition, other.value)], self.value), first_of([(condition, other.ambiguous)], self.ambiguous)
        )


AMBIGUOUS = "'?'"


def first_of(cases: list[tuple[str, str]], otherwise: str = "NULL") -> str:
    return f"CASE {' '.join(f'WHEN {condition} THEN {value}' for condition, value in cases)} ELSE {otherwise} END"
