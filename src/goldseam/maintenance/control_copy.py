"""Copies `control.*` to plain Delta tables at `<lake>/control/<table>`, for Power BI or Spark to report on.

It takes no lock. A commit is conditional on the version that was current before the rows were read, so of two
processes one wins, and an older copy never replaces a newer one.
"""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from goldseam.catalog.control import control_names, control_rows, control_schema
from goldseam.codes import Code, LoadError
from goldseam.config.names import without_schema
from goldseam.lake import compaction
from goldseam.lake.lake import Lake
from goldseam.lake.purge import purge
from goldseam.lake.staged_files import Layout, StagedFile
from goldseam.lake.table import Table, storage_errors
from goldseam.lake.writer import Change, Writer
from goldseam.pipeline.tables import STORE_ID
from goldseam.state.control import fingerprint_rows
from goldseam.state.store import Store
from goldseam.workspace import Workspace

_FINGERPRINT = "fingerprint"
# Columns that can quote a row, whose values may be sensitive.
_FROM_ROWS = ("detail", "cursor_value")
_RETENTION = timedelta(hours=1)
_PROPERTIES = {
    "delta.logRetentionDuration": "interval 1 days",
    "delta.deletedFileRetentionDuration": "interval 1 hours",
}


def copy_control(workspace: Workspace) -> list[str]:
    """Brings the Delta copies of `control.*` up to date, and returns those that had changed."""
    lake = workspace.catalog(workspace.config).lake
    copied = workspace.control_fingerprints.setdefault(lake.folder.location, {})
    return ControlCopy(lake, workspace.store).refresh(copied)


class ControlCopy:
    def __init__(self, lake: Lake, store: Store) -> None:
        self._lake = lake
        self._store = store
        self._writer = Writer(lake, {"store_id": store.id}, confirm=lambda: None)

    def refresh(self, copied: dict[str, int]) -> list[str]:
        """Returns the tables that were written. `copied` remembers fingerprints, and spares opening their tables."""
        written = []
        for name in control_names():
            fingerprint = self._fingerprint(name)
            if copied.get(name) == fingerprint:
                continue
            table = self._open(name)
            if table.mark(_FINGERPRINT) != fingerprint:
                if not self._overwrite(table, fingerprint):
                    continue
                written.append(name)
            copied[name] = fingerprint
        return written

    def claim(self) -> None:
        """Lets this store write the copies that another one made."""
        for name in control_names():
            if (table := self._lake.open(name)) and table.properties.get(STORE_ID) not in (None, self._store.id):
                self._writer.set_properties(table, {STORE_ID: self._store.id})

    def purge(self, name: str) -> None:
        """Writes a copy anew, if there is one, and deletes its past."""
        if self._lake.open(name) is None:
            return
        while not self._overwrite(self._open(name), self._fingerprint(name)):
            pass
        purge(self._open(name), lambda table: self._writer.apply(table, Change()))

    def _fingerprint(self, name: str) -> int:
        digest = hashlib.sha256(f"{self._store.id} {control_schema(name)}".encode())
        with self._store.reading() as connection:
            for rows in fingerprint_rows(connection, without_schema(name)):
                digest.update(repr([tuple(row) for row in rows]).encode())
        return int.from_bytes(digest.digest()[:7])

    def _open(self, name: str) -> Table:
        table = self._lake.open(name) or self._create(name)
        if table.properties.get(STORE_ID) != self._store.id:
            is_copy = STORE_ID in table.properties
            cure = "If that store was lost, adopt the lake." if is_copy else "Move it away."
            origin = "is the copy of another state store" if is_copy else "is another tool's"
            message = f"The lake's table {name} {origin}, so it was not overwritten. {cure}"
            raise LoadError(Code.CFG_STATE, message, next_command="goldseam adopt" if is_copy else None)
        return table

    def _create(self, name: str) -> Table:
        description = f"A copy of {name} in Goldseam's state store."
        properties = {**_PROPERTIES, STORE_ID: self._store.id}
        try:
            return self._writer.create(name, Layout(control_schema(name)), description, properties)
        except LoadError:
            if made_meanwhile := self._lake.open(name):
                return made_meanwhile
            raise

    def _overwrite(self, table: Table, fingerprint: int) -> bool:
        """Writes the copy anew. Returns False if another process came first."""
        with TemporaryDirectory(prefix="goldseam-") as scratch:
            staged = self._stage(table.name, Path(scratch) / "rows.parquet")
            marks = {_FINGERPRINT: fingerprint}
            change = Change(staged, new_schema=control_schema(table.name), marks=marks, unindexed=_FROM_ROWS)
            try:
                table = self._writer.apply(table, change)
            except LoadError:
                if table.log_entry(table.version + 1) is None:
                    raise
                return False
        # A file that a reader still has open cannot be deleted on Windows; the next copy tries again.
        with suppress(LoadError):
            expired = compaction.unneeded_files(table, datetime.now(UTC) - _RETENTION).expired
            compaction.delete_files(table, [entry.path for entry in expired])
        return True

    def _stage(self, name: str, path: Path) -> list[StagedFile]:
        rows = control_rows(self._store, name)
        with storage_errors(name):
            with pq.ParquetWriter(path, rows.schema) as writer:
                for batch in rows:
                    writer.write_batch(batch)
            footer = pq.read_metadata(path)
            return [StagedFile(str(path), path.stat().st_size, footer, {})] if footer.num_rows else []
