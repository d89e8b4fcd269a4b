"""Fills `{date}`, `{cursor}` and a `for_each` row's fields into a request, where they stay mere values."""

import html
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from goldseam.codes import Code, LoadError
from goldseam.config.templates import fill_date
from goldseam.config.yaml_tree import KeyPath, Unquoted

CURSOR = "cursor"
PLACEHOLDER = re.compile(r"\{(?!date[:}])([^\W\d][\w.-]*)(:text)?\}")

_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}|-?(0|[1-9][0-9]*)\.[0-9]+")
_BOOLEANS = {"true": True, "false": False}
_GRAPHQL = re.compile(r"\s*(#.*\n\s*)*((query|fragment)\b[^{]*\{|\{[^}]*[{(])")
_STRING_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"')
# Many servers round a greater number, and would then look for another record.
_GREATEST_EXACT = 2**53
_LEFT_OUT: Any = object()


def body_of(written: Any) -> Any:
    """Returns a `body` with JSON's types. Text is the JSON itself, or XML."""
    if not isinstance(written, str):
        return _typed(written)
    if written.lstrip().startswith("<"):
        return str(written)
    try:
        if isinstance(body := json.loads(written, parse_float=Decimal), dict | list):
            return body
    except (ValueError, RecursionError):
        pass
    raise ValueError("give keys and values, or a text that is JSON or XML")


def _typed(node: Any) -> Any:
    if getattr(node, "is_bare_word", False):
        raise ValueError(f'YAML reads {{{min(node)}}} as a key with no value. Put it in quotes: "{{{min(node)}}}"')
    if isinstance(node, dict):
        return {key: _typed(value) for key, value in node.items()}
    if isinstance(node, list):
        return [*map(_typed, node)]
    return _BOOLEANS.get(node.lower(), _scalar(node)) if isinstance(node, Unquoted) else node


def _scalar(text: str) -> Any:
    """Returns a number or a boolean where JSON would spell one exactly so. `007` stays text."""
    if _NUMBER.fullmatch(text):
        return Decimal(text) if "." in text else int(text)
    return _BOOLEANS.get(text, str(text))


def is_graphql(body: Any) -> bool:
    return isinstance(body, dict) and isinstance(body.get("query"), str) and bool(_GRAPHQL.match(body["query"]))


def texts_in(node: Any, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yields the texts of a body that are filled in. In a GraphQL query, `{id}` outside quotes selects a field."""
    if is_graphql(node):
        yield (*at, "query"), " ".join(_STRING_LITERAL.findall(node["query"]))
        node = node | {"query": None}
    if isinstance(node, str):
        yield at, node
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from texts_in(value, (*at, key))


def row_fields(text: str) -> list[str]:
    return [match[1] for match in PLACEHOLDER.finditer(text) if match[1] != CURSOR]


def fits_a_path(text: str) -> bool:
    """Tells whether a value names a resource. A server may decode `%2F` before it resolves `..`."""
    return bool(text.strip()) and not {".", ".."}.intersection(re.split(r"[/\\;]", text))


@dataclass(frozen=True)
class Values:
    """What the placeholders stand for. Each text is filled in one pass, so a value is never read as a placeholder."""

    day: date
    cursor: str | None
    row: Mapping[str, str | None]

    def dated(self, text: str) -> str:
        return fill_date(text, self.day)

    def in_path(self, text: str) -> str:
        return self._filled(text, lambda value: quote(value, safe=""))

    def in_text(self, text: str, escape: Callable[[str], str] = str) -> str | None:
        """Returns None for a text that needs a cursor while there is none."""
        is_waiting = not self.cursor and any(match[1] == CURSOR for match in PLACEHOLDER.finditer(text))
        return None if is_waiting else self._filled(text, escape)

    def in_body(self, body: Any) -> Any:
        """Fills a body in. A key that needs a cursor is left out while there is none, and so is what that empties."""
        if isinstance(body, str):
            return self._needed(body, html.escape)
        filled = self._node(body)
        return type(body)() if filled is _LEFT_OUT else filled

    def _node(self, node: Any) -> Any:
        if isinstance(node, str):
            return self._value(node)
        if is_graphql(node):
            query = _STRING_LITERAL.sub(lambda literal: self._needed(literal[0], _in_quotes), node["query"])
            return self._node(node | {"query": None}) | {"query": query}
        if isinstance(node, dict) and node:
            return {key: each for key in node if (each := self._node(node[key])) is not _LEFT_OUT} or _LEFT_OUT
        if isinstance(node, list) and node:
            return [each for each in map(self._node, node) if each is not _LEFT_OUT] or _LEFT_OUT
        return node

    def _value(self, written: str) -> Any:
        if (text := self.in_text(self.dated(written))) is None:
            return _LEFT_OUT
        alone = PLACEHOLDER.fullmatch(written)
        value = _scalar(text) if alone and not alone[2] else text
        return text if isinstance(value, int) and abs(value) > _GREATEST_EXACT else value

    def _needed(self, text: str, escape: Callable[[str], str]) -> str:
        if (filled := self.in_text(self.dated(text), escape)) is None:
            raise LoadError(
                Code.CFG_INVALID,
                "There is no cursor yet, and {cursor} cannot be left out where it stands in `body`. "
                "Give a first one with `goldseam reset-cursor`, or pass it in GraphQL's `variables`.",
            )
        return filled

    def _filled(self, text: str, escape: Callable[[str], str]) -> str:
        known = {**self.row, CURSOR: self.cursor}
        return PLACEHOLDER.sub(lambda match: escape(known[match[1]] or "") if match[1] in known else match[0], text)


def _in_quotes(value: str) -> str:
    return json.dumps(value)[1:-1]
