"""Where the config, the runs and the tables disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from goldseam.codes.phrases import listed
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.governance.findings import AuditFinding, AuditKind
from goldseam.lake.lake import Lake
from goldseam.lake.selection import Selection
from goldseam.state import batches, locks, task_runs
from goldseam.state.batches import Delivery, Stage
from goldseam.state.store import Store
from goldseam.storage.base import in_parallel


@dataclass(frozen=True)
class TableDrift:
    config: ProjectConfig
    lake: Lake
    store: Store
    now: datetime

    def idle_entities(self) -> Iterator[AuditFinding]:
        with self.store.reading() as connection:
            ends = task_runs.last_ends(connection)
        lately = self.now - self.config.settings.audit.ran_within
        for spec in self._entities():
            last = ends.get(spec.task)
            if last is None or (last < lately and self.now - last > self._lately(spec)):
                since = f"has not run for {format_duration(self.now - last)}" if last else "has never run"
                message = f"{spec.task} is enabled, but {since}. Schedule it, or park it with `enabled: false`."
                yield AuditFinding(AuditKind.NEVER_RAN, spec.task, message)

    def missing_tables(self) -> Iterator[AuditFinding]:
        specs = [spec for spec in self.config.specs.values() if spec.enabled]
        for spec, exists in zip(specs, self._exist([spec.target for spec in specs]), strict=True):
            if not exists:
                yield AuditFinding(
                    AuditKind.NO_TABLE, spec.task, f"{spec.task} is enabled, but the lake has no {spec.target}."
                )

    def stray_tables(self) -> Iterator[AuditFinding]:
        # A table's config may be in a file that could not be read.
        if self.config.errors:
            return
        known = self.config.derived(_accounted_for)
        watched = {self.config.locate(watch.path) for watch in self.config.settings.watch.values()}
        for name in self.lake.names():
            if name not in known and self.lake.folder_of(name).location not in watched and self._exists(name):
                message = f"No load or model writes {name}. Restore its config, list it under `watch:`, or delete it."
                yield AuditFinding(AuditKind.NO_CONFIG, name, message)

    def stranded_batches(self) -> Iterator[AuditFinding]:
        with self.store.reading() as connection:
            held = {lock.target for lock in locks.held(connection)}
            contracted = [spec for spec in self._entities() if spec.contract]
            waiting = batches.tables_at_stage(connection, Stage.LANDED, [spec.table for spec in contracted])
            landed = [
                (spec, batches.at_stage(connection, spec.table, Stage.LANDED))
                for spec in contracted
                if spec.table in waiting
            ]
        for spec, deliveries in landed:
            # One that is not judged yet may be in the hands of the lock's holder.
            if stranded := [each for each in deliveries if each.outcome or spec.lock not in held]:
                yield _stranded(spec, stranded)

    def unused_date_fixes(self) -> Iterator[AuditFinding]:
        for spec in self._entities():
            fix = spec.entity.parquet_date_fix
            # Values that are kept leave no record.
            if fix and fix.enabled and fix.action == "NULL":
                lately = self._lately(spec)
                with self.store.reading() as connection:
                    recent = batches.landed_since(connection, spec.table, self.now - lately)
                if recent and not self._has_nulled(spec, recent):
                    message = (
                        f"The parquet_date_fix of {spec.task} has had nothing to fix for {format_duration(lately)}. "
                        f"If the source has been mended, take it out of {spec.file}."
                    )
                    yield AuditFinding(AuditKind.UNUSED_DATE_FIX, spec.task, message)

    def _has_nulled(self, spec: EntitySpec, deliveries: Sequence[Delivery]) -> bool:
        table = self.lake.open(f"audit.{spec.table}")
        if table is None:
            return False
        selection = Selection(table, [{"batch_id": {str(each.batch_id) for each in deliveries}}])
        whole, mixed = selection.files()
        if whole or not mixed:
            return bool(whole)
        from goldseam.engines.duckdb.engine import embedded_engine

        with embedded_engine() as engine:
            return bool(engine.rows(f"SELECT 1 FROM {selection.relation(engine)} AS a LIMIT 1"))

    def _entities(self) -> list[EntitySpec]:
        return [spec for spec in self.config.entities.values() if spec.enabled]

    def _lately(self, spec: EntitySpec) -> timedelta:
        return max(self.config.settings.audit.ran_within, self.config.loads[spec.lock].freshness or timedelta(0))

    def _exist(self, names: Sequence[str]) -> list[bool]:
        if not self.lake.folder.is_local:
            return in_parallel(self._exists, names)
        # A listing grows with a table's age. A young table still has its first commit, and an old one a checkpoint.
        unseen = {f"{name.replace('.', '/', 1)}/_delta_log": name for name in names}
        for sign in (f"{0:020}.json", "_last_checkpoint"):
            logs = (path.rpartition("/")[0] for path in self.lake.folder.missing([f"{log}/{sign}" for log in unseen]))
            unseen = {log: unseen[log] for log in logs}
        absent = {name for name in unseen.values() if not self._exists(name)}
        return [name not in absent for name in names]

    def _exists(self, name: str) -> bool:
        return any(entry.path.endswith(".json") for entry in self.lake.folder_of(name).walk("_delta_log"))


def _accounted_for(config: ProjectConfig) -> set[str]:
    """The audit table stays as evidence after its date fix has been taken out."""
    return {*config.writers(), *(f"audit.{spec.table}" for spec in config.entities.values())}


def _stranded(spec: EntitySpec, deliveries: Sequence[Delivery]) -> AuditFinding:
    def named(delivery: Delivery) -> str:
        facts = ["resent"] * (delivery.number > 1)
        facts += [delivery.outcome.code] if delivery.outcome and delivery.outcome.code != "NONE" else []
        return str(delivery.batch_id) + (f" ({', '.join(facts)})" if facts else "")

    command = f"goldseam replay {spec.task} --batch {deliveries[0].batch_id}"
    message = (
        f"In bronze, but never in {spec.target}: {listed(map(named, deliveries), 5)}. Dismiss each, "
        f"or check it again: {command}"
    )
    return AuditFinding(AuditKind.NOT_IN_SILVER, spec.task, message, next_command=command)
