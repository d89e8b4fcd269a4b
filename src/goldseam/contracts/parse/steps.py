"""A query built as layers of projections, so that each step of a parse is written and computed once."""

from dataclasses import dataclass, field

from goldseam.engines.base import Relation


@dataclass
class Layers:
    _layers: list[list[str]] = field(default_factory=list)
    _named: int = 0

    def beside(self) -> "Steps":
        """Starts steps that read the source."""
        return Steps(self, 0)

    def after(self) -> "Steps":
        """Starts steps that read everything defined so far."""
        return Steps(self, len(self._layers))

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


@dataclass
class Steps:
    """One column's way through the layers. Each step may use those before it."""

    _layers: Layers
    _depth: int

    def let(self, expression: str, name: str | None = None) -> str:
        self._depth += 1
        return self._layers.add(self._depth - 1, expression, name)

    def carry(self, condition: str) -> str:
        """Names a condition beside the next step, so that those after it can use it. A constant needs no name."""
        return condition if condition in ("TRUE", "FALSE") else self._layers.add(self._depth, condition, None)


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
