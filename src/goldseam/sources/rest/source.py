"""One resource of an HTTP API."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from goldseam.batch import Position
from goldseam.config.connections import RestConnection
from goldseam.config.templates import fill_date
from goldseam.formats.json.records import stage_records
from goldseam.sources.base import Extract, Plan, Request
from goldseam.sources.cursors import Cursor
from goldseam.sources.rest.client import Client
from goldseam.sources.rest.paging import ABSENT, Pages, value_at
from goldseam.sources.rest.urls import first_address


class RestSource:
    def __init__(self, request: Request) -> None:
        assert isinstance(request.spec.connection, RestConnection)
        self._request = request
        self._connection = request.spec.connection
        # No host and no query, which may hold credentials.
        path = (request.spec.entity.path or "").partition("?")[0]
        self._name = fill_date(path, request.date) if path and "://" not in path else request.spec.name

    def plan(self, position: Position) -> Plan:
        return Plan(cursor=position.cursor)

    def read(self, plan: Plan) -> Extract:
        request, entity = self._request, self._request.spec.entity
        cursor = Cursor.of(request, plan.cursor)
        start = cursor.start.text if cursor and cursor.start else None
        first = first_address(self._connection.url, entity.path or "", entity.params, request.date, start)
        with closing(Client(self._connection, first, request.report)) as client:
            pages = Pages(request, client, first, self._name)
            records = self._new_records(pages.records(), cursor) if cursor else pages.records()
            part = stage_records(request, request.scratch, self._name, records)
        if cursor is None:
            return Extract((part,), notes=tuple(pages.notes))
        return Extract((part,), cursor=cursor.watermark(), notes=(*pages.notes, *cursor.notes()))

    def _new_records(self, records: Iterable[Any], cursor: Cursor) -> Iterator[Any]:
        keys: list[str] = []
        found = False
        for record in records:
            value = _cursor_value(record, cursor)
            found = found or value is not ABSENT
            if not found and isinstance(record, dict):
                keys = list(record)
            if cursor.takes(None if value is ABSENT or isinstance(value, dict | list) else value):
                yield record
        if keys and not found:
            raise cursor.missing(self._name, keys)


def _cursor_value(record: Any, cursor: Cursor) -> Any:
    """By the field's own name, a dotted path, or its name in bronze."""
    if not isinstance(record, dict):
        return ABSENT
    value = record[cursor.column] if cursor.column in record else value_at(record, cursor.column)
    if value is ABSENT and (position := cursor.find(list(record))) is not None:
        return list(record.values())[position]
    return value
