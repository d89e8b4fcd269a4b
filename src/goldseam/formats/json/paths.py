"""Follows a dotted path, through a parsed document or through a stream that is too large to hold."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from goldseam.formats.json.stream import JsonStream
from goldseam.formats.values.json import RepeatedKeys

ABSENT: Any = object()
EVERY = "*"

Steps = tuple[str, ...]

_KEYS_KEPT = 1000


class MissingKey(Exception):
    """A step that leads nowhere."""

    def __init__(self, steps: Steps, keys: list[str], *, in_list: bool) -> None:
        self.step, self.steps_left, self.keys = steps[0], len(steps), keys
        self.in_list = in_list
        """Whether a list with items stands where an object was expected."""


class RepeatedKey(Exception):
    """A key on the path that its object names twice."""


def value_at(document: Any, path: str) -> Any:
    """Returns the value under a path, or ABSENT. A number picks an item of a list, and -1 the last."""
    try:
        return next(follow(document, steps_of(path)))
    except MissingKey:
        return ABSENT


@lru_cache(maxsize=1024)
def steps_of(path: str | None) -> Steps:
    """Splits a path, which may be spelled as in JSONPath. A last `*` says nothing, and is left out."""
    dotted = re.sub(r"\[(\d+|\*?)\]", lambda index: f".{index[1] or EVERY}", re.sub(r"^\$(?=[.\[]|$)", "", path or ""))
    steps = tuple(dotted.removeprefix(".").split(".")) if dotted else ()
    return steps[:-1] if steps[-1:] == (EVERY,) else steps


def follow(node: Any, steps: Steps) -> Iterator[Any]:
    """Yields the one value at the end of the steps, or None if a null is in the way. A key may itself hold dots."""
    if steps and isinstance(node, JsonStream) and node.peek() not in ("[", "{"):
        node = node.value()
    if not steps or node is None:
        yield node
        return
    if len(steps) == 1 and type(node) is dict and steps[0] in node:
        yield node[steps[0]]
        return
    is_list = node.peek() == "[" if isinstance(node, JsonStream) else isinstance(node, list)
    taken = missing = None
    passed: list[str] = []
    for key, child in _children(node, steps[0]):
        if key == taken:
            raise RepeatedKey(key)
        own = tuple(key.split("."))
        if taken is None and steps[: len(own)] == own:
            taken = key
            try:
                yield from follow(child, steps[len(own) :])
            except MissingKey as error:
                # A stream must first be brought to the end of this value.
                missing = error
            continue
        if isinstance(child, JsonStream):
            child.skip()
        if len(passed) < _KEYS_KEPT:
            passed.append(key)
    if taken is None:
        has_items = is_list and bool(passed if isinstance(node, JsonStream) else node)
        raise MissingKey(steps, [] if is_list else passed, in_list=has_items and not _is_index(steps[0]))
    if missing:
        raise missing


def pruned(stream: JsonStream, paths: Collection[Steps]) -> Any:
    """Consumes a value, and returns as much of it as these paths lead to. Its other keys are there, with no value."""
    if stream.peek() not in ("[", "{") or () in paths:
        return stream.value()
    pairs = []
    for key, _ in _children(stream, ""):
        own = tuple(key.split("."))
        if below := [steps[len(own) :] for steps in paths if steps[: len(own)] == own]:
            pairs.append((key, pruned(stream, below)))
            continue
        stream.skip()
        if len(pairs) < _KEYS_KEPT:
            pairs.append((key, None))
    return RepeatedKeys(pairs)


def _children(node: Any, step: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, JsonStream):
        yield from ((str(key), node) for key in (node.items() if node.peek() == "[" else node.members()))
    elif isinstance(node, RepeatedKeys):
        yield from ((key, node[key]) for key, _ in node.pairs)
    elif isinstance(node, dict):
        yield from node.items()
    elif isinstance(node, list) and _is_index(step) and -len(node) <= int(step) < len(node):
        yield step, node[int(step)]


def _is_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()
