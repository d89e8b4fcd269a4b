"""Follows a dotted path, through a parsed document or through a stream that is too large to hold."""

import re
from collections.abc import Iterator
from typing import Any

from goldseam.codes import Code, LoadError, suggestion
from goldseam.formats.base import unreadable
from goldseam.formats.json.stream import JsonStream
from goldseam.formats.values.json import RepeatedKeys

ABSENT: Any = object()

_KEYS_KEPT = 1000


def value_at(document: Any, path: str) -> Any:
    """Returns the value under a path, or ABSENT. A number picks an item of a list, and -1 the last."""
    try:
        return next(_follow(document, _steps(path)))
    except _MissingKey:
        return ABSENT


def records_at(document: Any, path: str | None, name: str = "The document") -> Iterator[Any]:
    """Yields the records under a path, or the document's own: a list's items, one object, or none for null.

    `document` is a parsed value, or a stream whose next value is consumed.
    """
    try:
        for found in _follow(document, _steps(path)):
            if isinstance(found, JsonStream) and found.peek() == "[":
                yield from (found.value() for _ in found.items())
                continue
            value = found.value() if isinstance(found, JsonStream) else found
            if isinstance(value, dict | list):
                yield from value if isinstance(value, list) else [value]
            elif value is not None:
                where = f" under `records: {path}`" if path else ""
                raise unreadable(name, f"holds a single value{where}, not a list of records or an object")
    except _MissingKey as error:
        step, keys = error.args
        raise LoadError(
            Code.RAW_SCHEMA,
            f"{name} has nothing under `records: {path}`: there is no key '{step}'.{suggestion(step, keys)}",
            f"The keys there are: {', '.join(keys[:50])}",
        ) from None
    except _RepeatedKey as error:
        raise unreadable(name, f"has the key '{error}' twice, on the way to its records") from None


class _MissingKey(Exception):
    """Holds the step that leads nowhere, and the keys that are there."""


class _RepeatedKey(Exception):
    """A key on the path that its object names twice."""


def _steps(path: str | None) -> list[str]:
    dotted = re.sub(r"^\$(\.|$)|(\[\*?\]|\.\*)$", "", path or "")
    return re.sub(r"\[(\d+)\]", r".\1", dotted).removeprefix(".").split(".") if dotted else []


def _follow(node: Any, steps: list[str]) -> Iterator[Any]:
    """Yields the one value at the end of the steps, or None if a null is in the way. A key may itself hold dots."""
    if steps and isinstance(node, JsonStream) and node.peek() not in ("[", "{"):
        node = node.value()
    if not steps or node is None:
        yield node
        return
    taken = None
    passed: list[str] = []
    for key, child in _children(node, steps[0]):
        if key == taken:
            raise _RepeatedKey(key)
        own = key.split(".")
        if taken is None and steps[: len(own)] == own:
            taken = key
            yield from _follow(child, steps[len(own) :])
            continue
        if isinstance(child, JsonStream):
            child.skip()
        if len(passed) < _KEYS_KEPT:
            passed.append(key)
    if taken is None:
        raise _MissingKey(steps[0], passed)


def _children(node: Any, step: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, JsonStream):
        yield from ((str(key), node) for key in (node.items() if node.peek() == "[" else node.members()))
    elif isinstance(node, RepeatedKeys):
        yield from ((key, node[key]) for key, _ in node.pairs)
    elif isinstance(node, dict):
        yield from node.items()
    elif isinstance(node, list) and step.removeprefix("-").isdecimal() and -len(node) <= int(step) < len(node):
        yield step, node[int(step)]
