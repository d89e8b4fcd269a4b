"""One request to an API, and the place of its paging parameters: in the query or in the body."""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

import httpx

from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.values.json import json_text, value_text
from goldseam.sources.rest.config import RestConnection, RestEntity
from goldseam.sources.rest.placeholders import Values, is_graphql
from goldseam.sources.rest.urls import first_address, with_params

FORM = "application/x-www-form-urlencoded"

_JSON = "application/json"
_ACCEPTED = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "jsonl": "application/x-ndjson",
    "xml": "application/xml",
}


@dataclass(frozen=True)
class Request:
    url: httpx.URL
    method: str = "GET"
    body: Any = None
    """A JSON value, or XML as text."""
    accept: str = _JSON
    is_followed: bool = False
    """Whether a reply gave its address, and not the YAML."""

    def is_in_body(self, name: str, place: str | None) -> bool:
        return isinstance(self.body, dict) and (place == "body" if place else name not in self.url.params)

    def param(self, name: str, place: str | None) -> str | None:
        if not self.is_in_body(name, place):
            return self.url.params.get(name) or None
        value = value_at(self.body, ".".join(self._steps(name)))
        return None if value is ABSENT or value is None else value_text(value)

    def with_param(self, name: str, value: Any, place: str | None) -> "Request":
        if self.is_in_body(name, place):
            return replace(self, body=_with_value(self.body, self._steps(name), value))
        return replace(self, url=with_params(self.url, {name: str(value)}))

    def encoded(self, content_type: str | None) -> tuple[str, bytes]:
        """Returns the body's content type and bytes. The connection's `headers` may name the type."""
        if isinstance(self.body, str):
            return content_type or "application/xml", self.body.encode()
        if content_type and content_type.lower().startswith(FORM) and isinstance(self.body, dict):
            fields = {name: value_text(value) for name, value in self.body.items() if value is not None}
            return content_type, urlencode(fields).encode()
        return content_type or _JSON, json_text(self.body).encode(errors="backslashreplace")

    def _steps(self, name: str) -> list[str]:
        if name in self.body:
            return [name]
        steps = name.split(".")
        return ["variables", *steps] if is_graphql(self.body) and steps[0] != "variables" else steps


def first_request(connection: RestConnection, entity: RestEntity, values: Values) -> Request:
    url = first_address(connection.url, entity.path or "", entity.params, values)
    accept = f"{_ACCEPTED[entity.format]}, */*;q=0.5" if entity.format in _ACCEPTED else "*/*"
    is_json = entity.format in (None, "json") and not entity.read.widths
    return Request(url, entity.method, values.in_body(entity.body), _JSON if is_json else accept)


def _with_value(node: Any, steps: list[str], value: Any) -> Any:
    """Returns a copy of an object with this value under these keys."""
    if not steps:
        return value
    if isinstance(node, list) and steps[0].isdecimal() and int(steps[0]) < len(node):
        return [_with_value(each, steps[1:], value) if at == int(steps[0]) else each for at, each in enumerate(node)]
    members = node if isinstance(node, dict) else {}
    return members | {steps[0]: _with_value(members.get(steps[0]), steps[1:], value)}
