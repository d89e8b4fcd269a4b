"""Deletes the past of an entity's or a model's tables, and keeps the state store in step with what is left."""

from datetime import datetime

from goldseam.codes.phrases import plural
from goldseam.lake.purge import purge
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline.removals import REMOVALS
from goldseam.pipeline.tables import MADE_BY, PAST, LockedTables
from goldseam.state import tables


def purge_tables(locked: LockedTables, now: datetime) -> list[str]:
    """Returns a warning for each folder that has other files too."""

    def record() -> None:
        with locked.recording() as connection:
            locked.record(connection, now)

    def last_commit(table: Table) -> Table:
        with locked.store.reading() as connection:
            known = tables.records(connection, [table.name])[table.name]
        note = {PAST: {key: getattr(known, key) for key in ("data_version", "inputs", *MADE_BY)}}
        # The mark tells a store from a backup that it has missed something, once the log no longer can.
        table = locked.apply(table, Change(marks={REMOVALS: table.version + 1}, note=note))
        record()
        return table

    warnings = []
    for table in filter(None, map(locked.intact, locked.schemas)):
        record()
        if others := purge(table, last_commit):
            warnings.append(f"The folder of {table.name} has {plural(len(others), 'file')} of no table, left as found.")
    return warnings
