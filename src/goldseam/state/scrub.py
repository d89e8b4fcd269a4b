"""Takes values out of the texts in the state store: messages, reasons and tracebacks."""

import json
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from goldseam.state.events import events
from goldseam.state.runs import runs
from goldseam.state.schema import all_tables

Mask = Callable[[str], str]

_SENTENCES = {
    *("message", "error_message", "last_error", "trouble", "next_command", "own_command"),
    *("reason", "dismissed_reason", "ended_reason", "released_reason", "resolved_by"),
}


def tables_with_texts() -> list[str]:
    """Returns the tables that may quote a value. Those of files and cursors are scrubbed with their deliveries."""
    found = (name for name, table in all_tables().tables.items() if not _SENTENCES.isdisjoint(table.c.keys()))
    return sorted([*found, "cursors", "ingested_files"])


def scrub(connection: Connection, mask: Mask, tasks: Collection[str]) -> None:
    """Masks every text. A traceback may quote any part of a row, so those of these `tasks` go altogether."""
    events.change(connection, {"detail": None}, events.c.task.in_(tasks), events.c.detail.is_not(None))
    _rewrite(connection, events.c.detail, lambda text: text if mask(text) == text else None)
    _rewrite(
        connection,
        runs.c.request,
        lambda asked: asked | {"reason": mask(asked["reason"])} if asked.get("reason") else asked,
    )
    for name, table in all_tables().tables.items():
        for column in (each for each in table.c if each.name in _SENTENCES):
            is_json = (name, column.name) == ("notifications", "message")
            _rewrite(connection, column, (lambda text: _masked_json(text, mask)) if is_json else mask)


def _rewrite(connection: Connection, column: sa.Column[Any], change: Callable[[Any], Any]) -> None:
    key = list(column.table.primary_key)
    rows = connection.execute(sa.select(column, *key).where(column.is_not(None)).execution_options(yield_per=10_000))
    # Most texts are the same from run to run.
    judged = lru_cache(4096)(change) if isinstance(column.type, sa.String) else change
    for new, own in [(new, own) for old, *own in rows if (new := judged(old)) != old]:
        same = (each == value for each, value in zip(key, own, strict=True))
        connection.execute(column.table.update().where(*same).values({column.name: new}))


def _masked_json(text: str, mask: Mask) -> str:
    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: masked(each) for name, each in value.items()}
        return [*map(masked, value)] if isinstance(value, list) else mask(value) if isinstance(value, str) else value

    stored = json.loads(text)
    return text if (clean := masked(stored)) == stored else json.dumps(clean)
