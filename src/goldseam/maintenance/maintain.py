"""`maintain` for the tables of one entity or model. Nothing here changes a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from goldseam.config.names import schema_of
from goldseam.config.specs import EntitySpec
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.lake import compaction
from goldseam.lake.table import DataFile, Table, storage_errors
from goldseam.lake.writer import Change
from goldseam.maintenance.results import Maintained
from goldseam.pipeline.receipts import receipt_path
from goldseam.pipeline.tables import LockedTables
from goldseam.state import batches
from goldseam.state.batches import Stage

# Bounds the scratch space that one commit needs to about two gigabytes.
_GROUPS_PER_COMMIT = 20


@dataclass(frozen=True)
class Maintainer:
    locked: LockedTables
    clock: Callable[[], datetime]
    retention: timedelta
    dry_run: bool

    def maintain(self, schema: str) -> Maintained | None:
        """Compacts, checkpoints and vacuums a table. Raises if it is damaged: `rebuild` needs its old files."""
        self.locked.refresh()
        table = self.locked.intact(schema)
        if table is None:
            return None
        groups = compaction.small_file_groups(table)
        done = Maintained(table.name, sum(map(len, groups)), len(groups))
        if not self.dry_run:
            table, done = self._compact(table, groups)
            with self.locked.recording() as connection:
                self.locked.record(connection, self.clock())
        checkpointed = bool(done.compacted_files) or not compaction.has_checkpoint(table)
        if checkpointed and not self.dry_run:
            done = replace(done, note=compaction.checkpoint(table))
        return self._remove_files(table, replace(done, checkpointed=checkpointed))

    def _compact(self, table: Table, groups: list[list[DataFile]]) -> tuple[Table, Maintained]:
        spec, removed, written = self.locked.spec, 0, 0
        key = spec.contract.key if isinstance(spec, EntitySpec) and spec.contract else ()
        for start in range(0, len(groups), _GROUPS_PER_COMMIT):
            with embedded_engine(spec.engine) as engine:
                pairs = [
                    (group, compaction.merged(engine, table, group)) for group in groups[start:][:_GROUPS_PER_COMMIT]
                ]
                gains = [(group, staged) for group, staged in pairs if len(staged) < len(group)]
                add = [file for _, staged in gains for file in staged]
                remove = [file for group, _ in gains for file in group]
                if gains:
                    table = self.locked.apply(table, Change(add, remove, indexed=key, changes_rows=False))
            removed, written = removed + len(remove), written + len(add)
        return table, Maintained(table.name, removed, written)

    def _remove_files(self, table: Table, done: Maintained) -> Maintained:
        unneeded = compaction.unneeded_files(table, self.clock() - self.retention)
        files = [*unneeded.expired, *unneeded.uncommitted]
        receipts = self._spent_receipts(table) if schema_of(table.name) == "bronze" else []
        if not self.dry_run:
            # The lock has been ours since before the listing, so none of these files is a running task's.
            self.locked.confirm()
            compaction.delete_files(table, [*(file.path for file in files), *receipts])
        return replace(
            done,
            expired_files=len(unneeded.expired),
            uncommitted_files=len(unneeded.uncommitted),
            freed_bytes=sum(file.size for file in files),
            removed_receipts=len(receipts),
        )

    def _spent_receipts(self, bronze: Table) -> list[str]:
        """Returns the receipts of replaced deliveries. `adopt` needs each batch's last, to number the next."""
        with self.locked.store.reading() as connection:
            replaced = batches.at_stage(connection, self.locked.spec.table, Stage.REPLACED)
        paths = [receipt_path(each) for each in replaced if each.number < (bronze.mark(str(each.batch_id)) or 0)]
        with storage_errors(bronze.name):
            return sorted(set(paths).difference(bronze.folder.missing(paths)))
