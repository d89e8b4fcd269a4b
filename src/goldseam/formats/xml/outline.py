"""Outlines a document in a first pass, so that every element at one path lands in the same shape."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from goldseam.config.names import normalize
from goldseam.formats.base import unreadable
from goldseam.formats.xml.stream import Element, XmlStream

MAX_PATHS = 20_000

_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_NIL = f"{_XSI}nil"
_NO_DATA = {_NIL, f"{_XSI}schemaLocation", f"{_XSI}noNamespaceSchemaLocation"}
_WHITE_SPACE = " \t\r\n"

Record = dict[str, Any]


@dataclass(eq=False)
class Node:
    """What all the elements at one path hold."""

    tag: str
    prefix: str | None = None
    parent: "Node | None" = None
    children: dict[str, "Node"] = field(default_factory=dict)
    attributes: dict[str, None] = field(default_factory=dict)
    repeats: bool = False
    has_text: bool = False
    is_mixed: bool = False
    """Some element has both text and children, as marked-up prose does."""
    is_nillable: bool = False

    @cached_property
    def name(self) -> str:
        return local_name(self.tag)

    @cached_property
    def line(self) -> tuple["Node", ...]:
        """Returns the nodes from the root to this one."""
        return (*self.parent.line, self) if self.parent else (self,)

    @property
    def path(self) -> str:
        names = [each.name for each in self.line]
        return "/" + "/".join(names) if any("." in name for name in names) else ".".join(names)

    @cached_property
    def is_list(self) -> bool:
        """Tells whether it repeats here, or is likely to in other documents."""
        is_wrapped = self.parent is not None and len(self.parent.children) == 1 and self.parent.is_plural_of(self.name)
        return self.repeats or is_wrapped

    @cached_property
    def is_text(self) -> bool:
        if self.children:
            return self.is_mixed
        return self.has_text or self.is_nillable or not self.attributes

    @property
    def is_empty(self) -> bool:
        return not (self.children or self.has_text)

    def is_plural_of(self, name: str) -> bool:
        """Tells whether it is named like a list of these, as `OrderLines` and `ArrayOfLine` are of `Line`."""
        own, one = (normalize(each).replace("_", "") for each in (self.name, name))
        return own.endswith((f"{one}s", f"{one}es", f"{one[:-1]}ies", f"{one}list", f"listof{one}", f"arrayof{one}"))

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    @cached_property
    def keys(self) -> dict[tuple[str, str], str]:
        """Names each value of a record, by its child's tag and its attribute; either may be blank.

        A name that is taken gains its namespace's prefix, or a word for what it is.
        """
        children = sorted(self.children.values(), key=lambda child: child.prefix is not None)
        uses = Counter(child.name for child in children)
        keys: dict[tuple[str, str], str] = {}
        taken: set[str] = set()

        def add(tag: str, attribute: str, name: str, suffix: str) -> None:
            while name in taken:
                name += suffix
            taken.add(keys.setdefault((tag, attribute), name))

        for child in children:
            add(
                child.tag,
                "",
                f"{child.prefix}_{child.name}" if child.prefix and uses[child.name] > 1 else child.name,
                "_2",
            )
        for attribute in self.attributes:
            add("", attribute, local_name(attribute), "_attribute")
        if self.has_text:
            add("", "", self.name, "_text")
        for child in (each for each in children if each.is_text and not each.is_list):
            for attribute in child.attributes:
                add(child.tag, attribute, f"{keys[child.tag, '']}_{local_name(attribute)}", "_attribute")
        return keys

    def record(self, element: Element) -> Record:
        """Returns an element's attributes, children and own text by name."""
        keys, record = self.keys, Record()
        if self.attributes:
            record = {keys["", name]: text or None for name, text in element.items() if name in self.attributes}
        if self.has_text:
            record[keys["", ""]] = _inner_text(element) if self.is_text else _own_text(element)
        for child in element:
            node = self.children[tag := child.tag]
            if node.is_list:
                record.setdefault(keys[tag, ""], []).append(node.item(child))
                continue
            record[keys[tag, ""]] = node.value(child)
            if node.attributes and node.is_text:
                record |= {keys[tag, name]: text or None for name, text in child.items() if name in node.attributes}
        return record

    def value(self, element: Element) -> str | Record | None:
        return _inner_text(element) if self.is_text else self.record(element) or None

    def item(self, element: Element) -> str | Record | None:
        """Returns an element as one of a list, where its attributes have no place beside it."""
        return self.record(element) if self.attributes else self.value(element)


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def outline(name: str, stream: XmlStream, root: Element) -> Node:
    """Reads a whole document, and returns its root's node."""
    paths = 0

    def count_path() -> None:
        nonlocal paths
        if (paths := paths + 1) > MAX_PATHS:
            raise unreadable(name, f"has more than {MAX_PATHS:,} different elements and attributes, which is the limit")

    def add(element: Element, node: Node, *, is_whole: bool) -> None:
        for attribute in map(str, element.keys()):
            if attribute in _NO_DATA:
                node.is_nillable = node.is_nillable or attribute == _NIL
            elif attribute not in node.attributes:
                count_path()
                node.attributes[attribute] = None
        seen, has_text = set(), False
        for child in element if is_whole else stream.children(element):
            if (inner := node.children.get(tag := child.tag)) is None:
                count_path()
                inner = node.children[tag] = Node(tag, child.prefix, node)
            if tag in seen:
                inner.repeats = True
            seen.add(tag)
            add(child, inner, is_whole=is_whole or child.getnext() is not None)
            has_text = has_text or _is_filled(child.tail)
        if has_text or ((seen or not node.has_text) and _is_filled(element.text)):
            node.has_text, node.is_mixed = True, node.is_mixed or bool(seen)

    add(root, top := Node(root.tag), is_whole=False)
    return top


def mark_indexed(node: Node, steps: Sequence[str]) -> None:
    """Marks as lists the nodes that a contract's path, such as `phone.0`, takes an item of."""
    if steps and steps[0].isdecimal():
        node.is_list = True
        mark_indexed(node, steps[1:])
    elif steps:
        for child in (each for each in node.children.values() if normalize(each.name) == normalize(steps[0])):
            mark_indexed(child, steps[1:])


def _is_filled(text: str | None) -> bool:
    return text is not None and bool(text.strip(_WHITE_SPACE))


def _inner_text(element: Element) -> str | None:
    """Returns an element's text, with the markup of any children."""
    if not len(element):
        return element.text or None
    return escape(element.text or "") + "".join(etree.tostring(child, encoding="unicode") for child in element)


def _own_text(element: Element) -> str | None:
    return element.text if _is_filled(element.text) else None
