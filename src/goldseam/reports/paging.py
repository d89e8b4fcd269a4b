"""One page of a list that may be long."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Other = TypeVar("Other")

PAGE_SIZE = 20


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    number: int
    size: int
    total: int

    @property
    def skipped(self) -> int:
        return (self.number - 1) * self.size

    @property
    def is_last(self) -> bool:
        return self.number * self.size >= self.total

    def holding(self, items: Sequence[Other]) -> "Page[Other]":
        return Page(items, self.number, self.size, self.total)


def page_of(items: Sequence[Item], number: int, size: int = PAGE_SIZE) -> Page[Item]:
    """Returns one page of a list. A number past either end gives that end's page, since the list may have shrunk."""
    number = max(1, min(number, -(-len(items) // size)))
    return Page(items[(number - 1) * size : number * size], number, size, len(items))
