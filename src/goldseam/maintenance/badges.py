"""Keeps an endorsement in its table's properties, where catalog users see it."""

from contextlib import suppress
from datetime import datetime

from goldseam.config.names import schema_of
from goldseam.lake.table import Table
from goldseam.pipeline.tables import LockedTables
from goldseam.state import endorsements
from goldseam.state.endorsements import Endorsement, Level

_KEYS = ("goldseam.endorsement", "goldseam.endorsed_by", "goldseam.endorsed_at")


def grant(locked: LockedTables, endorsement: Endorsement) -> None:
    if table := locked.intact(schema_of(endorsement.table)):
        values = (endorsement.level.value, endorsement.endorsed_by, endorsement.endorsed_at.isoformat())
        locked.keep(locked.writer.set_properties(table, dict(zip(_KEYS, values, strict=True))))
    with locked.recording() as connection:
        locked.record(connection, endorsement.endorsed_at)
        endorsements.grant(connection, endorsement)


def withdraw(locked: LockedTables, name: str, by: str, now: datetime, reason: str) -> None:
    """Withdraws an endorsement, also from a table that is damaged or gone."""
    if table := locked.writable(schema_of(name)):
        # `deltalake` can set a property, but not remove one.
        locked.writer.set_properties(table, dict.fromkeys(_KEYS, ""))
    with locked.recording() as connection:
        endorsements.end(connection, name, by, now, reason)


def badge_of(table: Table) -> Endorsement | None:
    level, by, at = (table.properties.get(key, "") for key in _KEYS)
    with suppress(ValueError):
        return Endorsement(table.name, Level(level), by, datetime.fromisoformat(at))
    return None


def restore_endorsement(locked: LockedTables) -> None:
    """Records the endorsement that an adopted table's properties show."""
    table = locked.lake.open(locked.spec.target)
    if table and (badge := badge_of(table)):
        with locked.recording() as connection:
            if endorsements.in_force(connection).get(table.name) != badge:
                endorsements.grant(connection, badge)
