"""An entity's or a model's tables, held under their lock for work outside a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection

from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.lake.lake import Lake
from goldseam.lake.writer import Writer
from goldseam.pipeline.tables import OwnTables
from goldseam.state import locks
from goldseam.state.store import Store


@dataclass(frozen=True)
class LockedTables:
    spec: EntitySpec | ModelSpec
    lake: Lake
    store: Store
    holder: str

    @property
    def schemas(self) -> tuple[str, ...]:
        """Also those that an earlier config wrote. Bronze is last: a run takes its word for whose the entity is."""
        return ("gold",) if isinstance(self.spec, ModelSpec) else ("audit", "quarantine", "silver", "bronze")

    def open_tables(self) -> OwnTables:
        stamp = {"run_id": self.holder, "task": self.spec.task, "store_id": self.store.id}
        return OwnTables(self.spec, Writer(self.lake, stamp, self.confirm), self.store)

    def confirm(self) -> None:
        with self.store.reading() as connection:
            locks.confirm(connection, self.spec.lock, self.holder)

    @contextmanager
    def recording(self) -> Iterator[Connection]:
        with self.store.writing() as connection:
            locks.confirm(connection, self.spec.lock, self.holder)
            yield connection
