"""The conditions by which a list of incidents is narrowed."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func

from goldseam.state.incidents import incidents
from goldseam.state.periods import Period

Filter = ColumnElement[bool]


def concerning(connection: Connection, owner: str, names: Collection[str]) -> Filter:
    """Matches the incidents of an owner, and those with one of `names` as a table or, if they have none, as subject."""
    return assigned_to(owner) | _lists_or_is_about(connection, incidents.c.tables, names)


def assigned_to(owner: str | None) -> Filter:
    return incidents.c.owner == owner


def of_task(connection: Connection, task: str) -> Filter:
    return _lists_or_is_about(connection, incidents.c.tasks, [task])


def of_code(code: str) -> Filter:
    return incidents.c.code == code


def opened_in(period: Period) -> Filter:
    return incidents.c.opened_at.between(period.start, period.end)


def _lists_or_is_about(connection: Connection, column: ColumnElement[Any], names: Collection[str]) -> Filter:
    unnest = func.json_array_elements_text if connection.dialect.name == "postgresql" else func.json_each
    is_listed = exists().where(unnest(column).table_valued("value").c.value.in_(names))
    return is_listed | (incidents.c.subject.in_(names) & (func.json_array_length(column) == 0))
