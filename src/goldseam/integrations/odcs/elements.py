"""An element of a data contract, which remembers what was not taken from it, so that the import can list that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

OWN_PROPERTY = "goldseam"
"""The custom property that carries the keys which the standard has no words for."""

_ONLY_DESCRIBES = {
    *("id", "kind", "apiVersion", "version", "status", "tenant", "contractCreatedTs", "name", "description", "tags"),
    *("businessName", "authoritativeDefinitions", "dataGranularityDescription", "examples", "criticalDataElement"),
    *("transformSourceObjects", "transformDescription", "dimension", "businessImpact", "method", "support", "price"),
    *("customProperties", "dataProduct", "physicalType", "logicalType", "physicalName"),
}


@dataclass
class Leftovers:
    unexpressed: list[str] = field(default_factory=list)
    """Rules and promises that the load will not keep, each with its place in the data contract."""
    descriptive: set[str] = field(default_factory=set)


class Element:
    def __init__(self, content: Any, path: str, leftovers: Leftovers) -> None:
        self.path = path
        self._leftovers = leftovers
        self._content: dict[str, Any] = dict(content) if isinstance(content, dict) else {}
        if content is not None and not isinstance(content, dict):
            self.give_up("it is not keys and values")

    def text(self, key: str) -> str | None:
        return self._content.pop(key) if isinstance(self._content.get(key), str) else None

    def flag(self, key: str) -> bool:
        return (self.text(key) or "").lower() == "true"

    def items(self, key: str) -> list[Any]:
        return list(self._content.pop(key)) if isinstance(self._content.get(key), list) else []

    def child(self, key: str) -> "Element":
        return Element(self._content.pop(key, None), self._below(key), self._leftovers)

    def children(self, key: str) -> Iterator["Element"]:
        for place, item in enumerate(self.items(key)):
            name = item.get("name") if isinstance(item, dict) else None
            yield Element(item, f"{self._below(key)}[{name or place}]", self._leftovers)

    def own_keys(self) -> dict[str, Any]:
        listed = [each for each in self.items("customProperties") if isinstance(each, dict)]
        own = [each.get("value") for each in listed if each.get("property") == OWN_PROPERTY]
        self._leftovers.descriptive.update(["customProperties"] if len(own) < len(listed) else [])
        return dict(own[0]) if own and isinstance(own[0], dict) else {}

    def cannot(self, what: str) -> None:
        self._leftovers.unexpressed.append(f"{self.path}: {what}" if self.path else what)

    def give_up(self, why: str) -> None:
        """Reports the whole element, and so none of its keys."""
        self.cannot(why)
        self._content.clear()

    def finish(self) -> None:
        for key, value in self._content.items():
            if value in (None, [], {}, "", "false", "-1"):
                continue
            if key in _ONLY_DESCRIBES:
                self._leftovers.descriptive.add(key)
            else:
                self._leftovers.unexpressed.append(self._below(key) + (f": {value}" if isinstance(value, str) else ""))

    def _below(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key
