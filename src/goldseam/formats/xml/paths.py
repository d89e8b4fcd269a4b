"""Finds in a document's outline the elements that are its records, and the values that `parent` names."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import listed
from goldseam.config.names import normalize
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.envelope import ERROR_KEYS
from goldseam.formats.xml.outline import Node, local_name

_NO_DATA = {"html": "is a web page, perhaps an error page", "error": "reports an error in place of records"}


def records_at(name: str, root: Node, path: str) -> list[Node]:
    """Returns the nodes that `records` names. There are none where the element that would hold them is empty."""
    steps = _steps(path)
    readings = [([root], steps[1:])] if not steps or _fits(root, steps[0]) else []
    readings.insert(len(readings) if len(steps) > 1 else 0, ([root], steps))
    if steps and (not path.startswith("/") or path.startswith("//")):
        readings.append((list(root.walk()), steps))
    for start, rest in readings:
        if found := _follow(start, rest):
            if len(start) > 1 and len(found) > 1 and "*" not in steps and not path.startswith("//"):
                message = f"`records: {path}` fits several places in {name}: {listed(each.path for each in found)}."
                raise LoadError(Code.CFG_INVALID, f"{message} Give the whole path, or start it with // for all.")
            inner = (_unwrapped(each) if steps else each for each in found)
            return [each for each in inner if not each.is_empty or (each.attributes and each is not root)]
    stops = [_deepest(start, rest) for start, rest in readings]
    stops.append([each for each in root.walk() if each.is_plural_of(steps[-1])])
    if any(nodes and all(each.is_empty for each in nodes) for nodes in stops) and normalize(root.name) not in _NO_DATA:
        return []
    paths = [each.path for each in _repeated(root)] or [each.path for each in root.walk() if each.children]
    hint = suggestion(steps[-1], [each.name for each in root.walk()])
    message = f"{name} has nothing under `records: {path}`.{hint} It has {listed(paths or [root.path], 5)}."
    raise LoadError(Code.RAW_SCHEMA, message)


def require_no_error(name: str, root: Node) -> None:
    """Raises if a document with no records reports an error, which must not pass for an empty list."""
    if any(normalize(each.name) in ERROR_KEYS and not each.is_empty for each in root.children.values()):
        raise unreadable(name, _NO_DATA["error"])


def guess_records(name: str, root: Node, options: FormatOptions) -> tuple[list[Node], list[Note]]:
    """Finds the records by the expected columns, or else as the element that repeats."""
    wanted = options.expected_fields - set(map(normalize, options.parent))
    fits = {node: len(wanted & _fields(node)) for node in root.walk()}
    repeated, most = _repeated(root), max(fits.values())
    if not most and (fault := _NO_DATA.get(normalize(root.name))):
        raise unreadable(name, fault)
    if not most and not repeated and _holds_nothing(root):
        return [], []
    if most:
        best = max(fits, key=lambda node: (fits[node], node.is_list, len(node.line)))
        rivals = [node for node, fit in fits.items() if node is not best and _is_rival(node, fit, best, most)]
    elif repeated:
        best, *rivals = sorted(repeated, key=lambda node: (not node.repeats, len(node.line)))
        rivals += (each for each in best.line[:-1] if _may_be_a_record(each))
        # One of another kind may come only once today.
        alike = (node for node in fits if len(_fields(node) & _fields(best)) * 2 > len(_fields(best)))
        rivals += (node for node in alike if not (node in best.line or best in node.line or node in rivals))
    else:
        best = root
        while len(best.children) == 1 and not (only := next(iter(best.children.values()))).is_text:
            best = only
        # An empty `<orders/>` may be the list of a day with no orders.
        rivals = [each for each in best.children.values() if each.children or (each.is_empty and each.name[-1] == "s")]
    if not rivals:
        return [best], [f"{name}: read the elements {best.path} and nothing beside them."]
    choices = " or ".join(f"`records: {each.path}`" for each in (best, *rivals[:4]))
    message = f"{name} was read as the elements {best.path}, but its records could be others. Declare {choices}."
    return [best], [Doubt(message, "records", best.path)]


class ParentValue(NamedTuple):
    """Where a column of `parent` stands."""

    holder: Node
    """The enclosing element."""
    below: tuple[Node, ...]
    """The way down from there."""
    attribute: str | None


def parent_value(name: str, record: Node, path: str) -> ParentValue:
    """Finds a path in the nearest enclosing element that has it. It may start with that element's name."""
    steps, enclosing = [step for step in _steps(path) if step != ".."], record.line[-2::-1]
    for holder in enclosing[max(path.count("../") - 1, 0) :]:
        for rest in (steps, steps[1:]) if steps and _fits(holder, steps[0]) else (steps,):
            for found in _values_in(holder, rest):
                if not found.below or found.below[0] not in record.line:
                    return found
    known = [key for each in enclosing for key in each.keys.values()]
    message = f"No element around {record.path} in {name} has '{path}', which `parent` names."
    raise LoadError(Code.RAW_SCHEMA, message + suggestion(path, known))


def _values_in(holder: Node, steps: Sequence[str]) -> Iterable[ParentValue]:
    if not steps:
        return
    depth = len(holder.line)
    if not steps[-1].startswith("@"):
        yield from (ParentValue(holder, each.line[depth:], None) for each in _follow([holder], steps))
    for node in _follow([holder], steps[:-1]):
        for attribute in node.attributes:
            if normalize(local_name(attribute)) == normalize(steps[-1].rpartition(":")[2]):
                yield ParentValue(holder, node.line[depth:], attribute)


def _steps(path: str) -> list[str]:
    bare = re.sub(r"^\$|\[\*?\]", "", path)
    return [step for step in bare.split("/" if "/" in bare else ".") if step not in ("", ".")]


def _fits(node: Node, step: str) -> bool:
    return step == "*" or normalize(node.name) == normalize(step.rpartition(":")[2])


def _follow(nodes: list[Node], steps: Sequence[str]) -> list[Node]:
    for step in steps:
        nodes = [child for node in nodes for child in _named(node, step)]
    return nodes


def _named(node: Node, step: str) -> list[Node]:
    """Returns the children that a step names: those that are spelled just so, if there are any."""
    alike = [child for child in node.children.values() if _fits(child, step)]
    return [each for each in alike if step == ":".join(filter(None, (each.prefix, each.name)))] or alike


def _deepest(start: list[Node], steps: Sequence[str]) -> list[Node]:
    """Returns the nodes at which a path stops. A search of the whole document must have matched its first step."""
    reached = (_follow(start, steps[:length]) for length in range(len(steps) - 1, 0 if len(start) > 1 else -1, -1))
    return next(filter(None, reached), [])


def _unwrapped(node: Node) -> Node:
    """Returns the items of an element such as `orders`, which is only their list."""
    only = next(iter(node.children.values()), node)
    return only if len(node.children) == 1 and not node.repeats and node.is_plural_of(only.name) else node


def _repeated(node: Node) -> list[Node]:
    """Returns the outermost lists. One of bare texts counts only where nothing else is beside it."""
    found = []
    for child in node.children.values():
        is_table = child.children or child.attributes or all(len(each.children) == 1 for each in node.line)
        found += [child] if child.is_list and is_table else _repeated(child)
    return found


def _fields(node: Node) -> set[str]:
    """Returns the names that an element has as a record. A lone text is a field of its parent, and no record."""
    if node.is_text and not (node.children or node.attributes or node.is_list):
        return set()
    # Naming the keys would fix their shapes before the contract's paths have been applied.
    names = [*map(local_name, (*node.children, *node.attributes)), *[node.name] * node.has_text]
    return set(map(normalize, names))


def _is_rival(node: Node, fit: int, best: Node, most: int) -> bool:
    if node in best.line or best in node.line:
        return fit == most and not (best.is_list and not node.is_list)
    return fit * 2 > most and (node.is_list or fit == most)


def _may_be_a_record(node: Node) -> bool:
    return _has_id(node) or (node.parent is not None and len(node.children) > 1)


def _has_id(node: Node) -> bool:
    own = [*map(local_name, node.attributes), *(each.name for each in node.children.values() if not each.is_list)]
    return "id" in map(normalize, own)


def _holds_nothing(root: Node) -> bool:
    return not root.has_text and all(each.is_empty and not each.attributes for each in root.children.values())
