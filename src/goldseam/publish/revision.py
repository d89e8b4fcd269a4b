"""A change to a table of versions, and the versions as they are once it is made."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldseam.engines.base import Engine, Relation
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import StagedFile, staged_relation
from goldseam.lake.table import DataFile, Table


@dataclass(frozen=True)
class Revision:
    removed: Selection
    added: Sequence[StagedFile]

    @property
    def stored(self) -> Table:
        """The versions before the change."""
        return self.removed.table

    def added_rows(self, engine: Engine) -> Relation:
        return staged_relation(engine, self.added, self.stored.schema)

    def kept_rows(self, engine: Engine, files: Sequence[DataFile]) -> Relation:
        """Returns the stored versions in these files that the change leaves."""
        is_removed = self.removed.condition(engine.dialect)
        return f"(SELECT * FROM {self.stored.relation(engine, files)} AS v WHERE NOT {is_removed})"

    def rows(self, engine: Engine, files: Sequence[DataFile]) -> Relation:
        """Returns the added versions, and those that are kept in these files."""
        kept, added = self.kept_rows(engine, files), self.added_rows(engine)
        return f"(SELECT * FROM {kept} AS k UNION ALL SELECT * FROM {added} AS a)"
