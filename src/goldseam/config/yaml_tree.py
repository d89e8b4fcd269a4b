"""YAML text to plain containers that remember their lines, and back.

Every scalar but null stays text, exactly as typed: the model that takes it knows its type. So `NO`, `007` and
`1.10` can never change on the way.
"""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from goldseam.config.problems import ConfigError, Problem

MAX_BYTES = 5_000_000
MAX_DEPTH = 50
MAX_VALUES = 1_000_000

KeyPath = tuple[str | int, ...]

_NULLS = {"", "~", "null", "Null", "NULL"}
_MAY_BE_TYPED = re.compile(r"[-0-9].*|true|false|.*\$\{.*", re.I)


class Unquoted(str):
    """Text without quotes that may mean a number or a boolean, for the few keys whose model cannot know the type."""

    __slots__ = ()


class Mapping(dict[str, Any]):
    is_bare_word = False
    """Whether it was written like `{date}`, which was probably meant as text."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}


class Sequence(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}


def locate_key(tree: Any, path: KeyPath) -> tuple[KeyPath, int]:
    """Returns the parts of `path` that the file has, and the line of the last. A union's tag, for one, is left out."""
    written, line = [], 1
    for part in path:
        if part in getattr(tree, "lines", ()):
            written.append(part)
            line, tree = tree.lines[part], tree[part]
    return tuple(written), line


def decode(file: str, content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise ConfigError([Problem(file, 1, f"The file has {len(content):,} bytes; the limit is {MAX_BYTES:,}.")])
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError([Problem(file, line, "The file is not UTF-8. Save it with the UTF-8 encoding.")]) from error


def parse(file: str, text: str, problems: list[Problem]) -> Any:
    """Parses a file's one document. Repeated keys are added to `problems`; broken syntax raises `ConfigError`."""
    return _Builder(file, _events(file, text), problems).document()


def _events(file: str, text: str) -> Iterator[Any]:
    """Returns the events of the quick C parser, or else of the Python one, which knows all of YAML 1.2."""
    with suppress(YAMLError):
        return _shallow(YAML(typ="safe").parse(text))
    try:
        return _shallow(YAML(typ="safe", pure=True).parse(text))
    except YAMLError as error:
        raise ConfigError([_syntax_problem(file, text, error)]) from error


def _shallow(stream: Iterator[Any]) -> Iterator[Any]:
    """Returns the events up to the first that is too deep, since parsers take quadratic time over deep nesting."""
    taken, depth = [], 0
    for event in stream:
        taken.append(event)
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        if depth > MAX_DEPTH:
            break
    return iter(taken)


def _syntax_problem(file: str, text: str, error: YAMLError) -> Problem:
    # The parser's own rendering quotes the line, which may hold a password.
    mark = getattr(error, "problem_mark", None)
    line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
    cause = getattr(error, "problem", None) or getattr(error, "reason", "unreadable text")
    lines = text.split("\n")
    source = "".join(lines[line - 1 : line])
    hint = ""
    if "\t" in source[: len(source) - len(source.lstrip())]:
        hint = " Indent with spaces, not tabs."
    elif "\xa0" in "".join(lines[max(line - 2, 0) : line]):
        hint = " This line or the one above holds a no-break space; use plain spaces."
    elif source.startswith("```"):
        hint = " Remove the Markdown fence."
    elif "{date" in source or "${" in source:
        hint = " Put a value that holds braces in quotes."
    return Problem(file, line, f"Not valid YAML: {cause}.{hint}")


def _plain(text: str) -> str | None:
    return None if text in _NULLS else Unquoted(text) if _MAY_BE_TYPED.fullmatch(text) else text


class _Builder:
    def __init__(self, file: str, stream: Iterator[Any], problems: list[Problem]) -> None:
        self._file = file
        self._events = stream
        self._problems = problems
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 1)
                if document is not None and node is not None:
                    raise self._refuse(event, "A second YAML document starts here; a file holds one.")
                document = document if node is None else node
        return document

    def _node(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._refuse(event, f"The YAML is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(event, f"The alias *{event.anchor} has no finished anchor above it.")
            node, size = self._anchors[event.anchor]
            self._count(event, size)
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._refuse(event, "YAML tags are not supported. Put a value that starts with ! in quotes.")
        before = self._values
        self._count(event, 1)
        if isinstance(event, events.MappingStartEvent):
            node = self._mapping(depth, is_in_braces=bool(event.flow_style))
        elif isinstance(event, events.SequenceStartEvent):
            node = self._sequence(depth)
        elif event.style or event.tag:
            node = event.value
        else:
            node = _plain(event.value)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - before)
        return node

    def _sequence(self, depth: int) -> Sequence:
        items = Sequence()
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth + 1))
        return items

    def _mapping(self, depth: int, *, is_in_braces: bool) -> Mapping:
        mapping, merged = Mapping(), []
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise self._refuse(event, "A key must be plain text. Put a value that starts with { in quotes.")
            key, line = event.value, event.start_mark.line + 1
            value = self._node(start := next(self._events), depth + 1)
            mapping.is_bare_word = (
                is_in_braces and not mapping and value is None and getattr(start, "value", None) == ""
            )
            if key == "<<" and not event.style:
                merged += value if isinstance(value, Sequence) else [value]
                if not all(isinstance(other, Mapping) for other in merged):
                    raise self._refuse(event, "'<<' merges mappings only.")
            elif key in mapping:
                message = f"The key '{key}' is repeated; it is also on line {mapping.lines[key]}."
                self._problems.append(Problem(self._file, line, message))
            else:
                mapping[key], mapping.lines[key] = value, line
        for other in merged:
            for key in other:
                mapping.setdefault(key, other[key])
                mapping.lines.setdefault(key, other.lines[key])
        return mapping

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise self._refuse(event, f"With its aliases expanded, the file holds more than {MAX_VALUES:,} values.")

    def _refuse(self, event: Any, message: str) -> ConfigError:
        return ConfigError([Problem(self._file, event.start_mark.line + 1, message)])


def to_yaml(document: Any) -> str:
    writer = YAML(typ="safe", pure=True)
    # Under the rules of 1.1, `NO` and `12:30` get the quotes that older readers need.
    writer.version, writer.default_flow_style, writer.width = (1, 1), False, 120
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.ignore_aliases = lambda data: True
    writer.representer.add_representer(Decimal, _number)
    writer.representer.add_representer(Unquoted, lambda representer, text: representer.represent_str(str(text)))
    text = io.StringIO()
    writer.dump(document, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def _number(representer: Any, number: Decimal) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:float", f"{number:f}")
