"""The `audit` command: drift between Git, the deployed config, the runs and the tables."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from goldseam.alerts.routing import routes
from goldseam.codes import Code, GoldseamError, LoadError, UsageError
from goldseam.codes.phrases import listed, run_hint
from goldseam.conditions.conditions import reading_conditions
from goldseam.config.durations import format_duration
from goldseam.config.git import Checkout
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.reader import settings_files
from goldseam.config.secrets import Redactor
from goldseam.config.specs import EntitySpec
from goldseam.governance.certification import Candidate, unreachable_owners
from goldseam.governance.config_store import plain_line_ends
from goldseam.governance.deployed_config import config_store, working_config
from goldseam.governance.findings import AuditFinding, AuditKind, DriftReport
from goldseam.governance.python_code import is_python, published_files, secrets_in_code
from goldseam.governance.secret_checks import is_yaml, text_of, written_secrets
from goldseam.lake.lake import Lake
from goldseam.lake.selection import Selection
from goldseam.lake.table import storage_errors
from goldseam.pipeline.erased_values import erase_again
from goldseam.state import batches, deployments, endorsements, latest_outcomes, locks
from goldseam.state.batches import Delivery, Stage
from goldseam.state.endorsements import Level
from goldseam.state.erasures import erasures
from goldseam.state.store import Store
from goldseam.storage.base import in_parallel
from goldseam.workspace import Workspace


def audit(workspace: Workspace) -> list[AuditFinding]:
    """Returns everything that has drifted. A check that cannot be made is a finding too, and the others go on."""
    config = workspace.config
    tables = _TableDrift(config, workspace.catalog(config).lake, workspace.store, workspace.clock())
    checks: dict[str, Callable[[], Iterable[AuditFinding]]] = {
        "the deployed config": partial(_deployment_drift, workspace, config),
        "recent runs": tables.idle_entities,
        "missing tables": tables.missing_tables,
        "tables with no config": tables.stray_tables,
        "batches": tables.stranded_batches,
        "dates": tables.future_batches,
        "date fixes": tables.unused_date_fixes,
        "routes": partial(config.derived, _dead_routes),
        "endorsements": partial(_lapsed_endorsements, workspace, config),
        "erasures": partial(_unfinished_erasures, workspace.store),
    }
    findings = _invalid(config.errors)
    for subject, check in checks.items():
        try:
            with storage_errors("The lake"):
                findings += check()
        except ConfigError as error:
            findings += _invalid(error.problems)
        except LoadError as error:
            kind = AuditKind.BAD_DEPLOYMENT if error.code is Code.CFG_SYNC else AuditKind.NOT_CHECKED
            findings.append(AuditFinding(kind, subject, config.redact(str(error)), next_command=error.next_command))
        except UsageError as error:
            findings.append(AuditFinding(AuditKind.NOT_CHECKED, subject, config.redact(str(error))))
    return findings


def drift_report(workspace: Workspace, findings: Sequence[AuditFinding]) -> DriftReport:
    """Adds to an audit's findings what the files were compared with, since no finding says that there was nothing."""
    try:
        releases = config_store(workspace, workspace.config).releases()
    except GoldseamError:
        return DriftReport(findings, None, "The deployed config cannot be read, so no file was compared with it.")
    if not releases:
        never = "Nothing has been deployed, so there is nothing to compare the files with."
        return DriftReport(findings, None, f"{never} `goldseam deploy` publishes them.")
    is_alone = workspace.source.deployment and not settings_files(workspace.source.root)
    elsewhere = "The project's files are not on this machine, so there is nothing to compare the deployed config with."
    return DriftReport(findings, releases[0].deployment, elsewhere if is_alone else None)


def _invalid(problems: Iterable[Problem]) -> list[AuditFinding]:
    return [AuditFinding(AuditKind.INVALID_CONFIG, problem.file, str(problem)) for problem in problems]


def _deployment_drift(workspace: Workspace, config: ProjectConfig) -> Iterator[AuditFinding]:
    source = config_store(workspace, config)
    if releases := source.releases():
        deployed = source.read(releases[0])
        if working := working_config(workspace, config):
            yield from _file_drift(workspace.source.folder, working, deployed)
        return
    with workspace.store.reading() as connection:
        is_expected = "config_store" in config.settings.model_fields_set or deployments.history(connection, 1)
    # A project that runs from its own folder has nothing to drift from.
    if is_expected:
        message = f"Nothing is deployed at {config.redact(source.location)}. Run: goldseam deploy"
        yield AuditFinding(AuditKind.NOT_DEPLOYED, config.settings_file.path, message, next_command="goldseam deploy")


def _lapsed_endorsements(workspace: Workspace, config: ProjectConfig) -> Iterator[AuditFinding]:
    with workspace.store.reading() as connection:
        certified = [each for each in endorsements.in_force(connection).values() if each.level != Level.PROMOTED]
    if not certified:
        return
    with reading_conditions(workspace, config) as conditions:
        all_routes, writers = routes(config), {each.table: each for each in conditions.tables.values()}
        for each in certified:
            table = writers.get(each.table)
            if table and table.spec:
                gaps = Candidate(config, table.spec).gaps(conditions, all_routes)
            else:
                gaps = [*map(str, conditions.errors(table.task))] if table else ["Nothing writes it."]
            if gaps:
                message = f"{each.table} is marked {each.level}, but no longer qualifies. {' '.join(gaps)}"
                yield AuditFinding(AuditKind.ENDORSEMENT_LAPSED, each.table, message)


def _unfinished_erasures(store: Store) -> Iterator[AuditFinding]:
    with store.reading() as connection:
        unfinished = erasures.find(connection, finished_at=None)
    for each in unfinished:
        command = erase_again(each.subject)
        message = f"The erasure {each.erasure_id} has not finished, so its rows may still be there.{run_hint(command)}"
        yield AuditFinding(AuditKind.ERASURE_UNFINISHED, each.subject, message, next_command=command)


def _dead_routes(config: ProjectConfig) -> list[AuditFinding]:
    # A prototype needs no owners, and `validate` already warns that it has none.
    found = config.derived(routes) if config.settings.owners else []
    return [
        AuditFinding(AuditKind.NO_ROUTE, subject, message) for subject, message in unreachable_owners(config, found)
    ]


def _file_drift(folder: Path, working: ProjectConfig, deployed: Mapping[str, bytes]) -> Iterator[AuditFinding]:
    """Compares the deployed files with Git's and with those of `working`, the config in `folder`."""
    checkout = Checkout.of(folder)
    files = published_files(working)
    paths = sorted({*files, *deployed})
    committed = {path: checkout.committed(path) for path in checkout.uncommitted(paths)} if checkout else {}
    for path in sorted({*paths, *committed}):
        live, here = deployed.get(path), files.get(path)
        in_git = committed.get(path, here)
        is_unused = here is None and (folder / path).is_file()
        if not _same(live, here):
            remark = " The change is not committed either." if path in committed and _same(live, in_git) else ""
            message = f"{path} {_difference(live, here, is_unused)}.{remark} To publish it, run: goldseam deploy"
            yield AuditFinding(
                AuditKind.NOT_DEPLOYED, path, message, _diff(path, live, here, working.redact), "goldseam deploy"
            )
        elif not _same(live, in_git):
            message = f"What is deployed of {path} is not what Git has. Commit the file or restore it, and deploy."
            yield AuditFinding(AuditKind.NOT_COMMITTED, path, message, _diff(path, live, in_git, working.redact))


def _same(one: bytes | None, other: bytes | None) -> bool:
    return (one and plain_line_ends(one)) == (other and plain_line_ends(other))


def _difference(live: bytes | None, here: bytes | None, is_unused: bool) -> str:
    if live is None:
        return "is not deployed"
    if here is None:
        return f"{'is no longer used' if is_unused else 'was removed'}, but is still deployed"
    return "differs from the deployed file"


def _diff(path: str, before: bytes | None, after: bytes | None, redact: Redactor) -> str | None:
    """Returns a diff with secrets masked, or None for a file too broken to tell where its secrets are."""
    try:
        written = Redactor(each.value for each in written_secrets(path, after)) if after and is_yaml(path) else str
        if after and is_python(path):
            written = Redactor(line for _, secret in secrets_in_code(path, after) for line in secret.splitlines())
        old, new = (redact(written(text_of(path, side or b""))).splitlines() for side in (before, after))
    except ConfigError:
        return None
    return "\n".join(difflib.unified_diff(old, new, f"deployed/{path}", path, lineterm=""))


@dataclass(frozen=True)
class _TableDrift:
    """The checks for where the config, the runs and the tables disagree."""

    config: ProjectConfig
    lake: Lake
    store: Store
    now: datetime

    def idle_entities(self) -> Iterator[AuditFinding]:
        with self.store.reading() as connection:
            latest = latest_outcomes.latest(connection)
        for spec in self._entities():
            last = latest[spec.task].ended_at if spec.task in latest else None
            if last is None or self.now - last > self._window(spec):
                since = f"has not run for {format_duration(self.now - last)}" if last else "has never run"
                message = f"{spec.task} is enabled, but {since}. Schedule it, or park it with `enabled: false`."
                yield AuditFinding(AuditKind.NEVER_RAN, spec.task, message)

    def missing_tables(self) -> Iterator[AuditFinding]:
        specs = [spec for spec in self.config.specs.values() if spec.enabled]
        absent = self._absent([spec.target for spec in specs])
        for spec in specs:
            if spec.target in absent:
                message = f"{spec.task} is enabled, but the lake has no {spec.target}."
                yield AuditFinding(AuditKind.NO_TABLE, spec.task, message)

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
            landed = {table: batches.at_stage(connection, table, Stage.LANDED) for table in waiting}
        for spec in contracted:
            # One that is not judged yet may be in the hands of the lock's holder.
            if stranded := [each for each in landed.get(spec.table, ()) if each.outcome or spec.lock not in held]:
                yield _stranded(spec, stranded)

    def future_batches(self) -> Iterator[AuditFinding]:
        with self.store.reading() as connection:
            ahead = batches.accepted_after(connection, self.config.day_at(self.now, 1))
        for spec in self._entities() if ahead else ():
            latest = self.config.day_at(self.now, spec.days_ahead)
            if days := sorted(day for table, day in ahead if table == spec.table and day > latest):
                command = f'goldseam retract {spec.task} --batch {days[0]} --reason "wrong date"'
                message = (
                    f"{spec.target} holds batches dated {listed(days)}, which overrule today's.{run_hint(command)}"
                )
                yield AuditFinding(AuditKind.DATED_AHEAD, spec.task, message, next_command=command)

    def unused_date_fixes(self) -> Iterator[AuditFinding]:
        for spec in self._entities():
            fix = spec.entity.parquet_date_fix
            # Values that are kept leave no record.
            if fix and fix.enabled and fix.action == "NULL":
                window = self._window(spec)
                with self.store.reading() as connection:
                    recent = batches.landed_since(connection, spec.table, self.now - window)
                if recent and not self._has_nulled(spec, recent):
                    message = (
                        f"The parquet_date_fix of {spec.task} has had nothing to fix for {format_duration(window)}. "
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

    def _window(self, spec: EntitySpec) -> timedelta:
        return max(self.config.settings.audit.ran_within, self.config.loads[spec.lock].freshness or timedelta(0))

    def _absent(self, names: Sequence[str]) -> set[str]:
        if not self.lake.folder.is_local:
            return {name for name, exists in zip(names, in_parallel(self._exists, names), strict=True) if not exists}
        # A listing grows with a table's age. A young table still has its first commit, and an old one a checkpoint.
        unseen = {f"{name.replace('.', '/', 1)}/_delta_log": name for name in names}
        for sign in (f"{0:020}.json", "_last_checkpoint"):
            logs = (path.rpartition("/")[0] for path in self.lake.folder.missing([f"{log}/{sign}" for log in unseen]))
            unseen = {log: unseen[log] for log in logs}
        return {name for name in unseen.values() if not self._exists(name)}

    def _exists(self, name: str) -> bool:
        return any(entry.path.endswith(".json") for entry in self.lake.folder_of(name).walk("_delta_log"))


def _accounted_for(config: ProjectConfig) -> set[str]:
    """Returns the tables that the config explains. Two stay after their date fix or `keep_bronze` is taken out."""
    lasting = (f"{schema}.{spec.table}" for spec in config.entities.values() for schema in ("audit", "baseline"))
    return {*config.writers(), *lasting}


def _stranded(spec: EntitySpec, deliveries: Sequence[Delivery]) -> AuditFinding:
    def named(delivery: Delivery) -> str:
        facts = ["resent"] * (delivery.number > 1)
        facts += [delivery.outcome.code] if delivery.outcome and delivery.outcome.code != Code.NONE else []
        return str(delivery.batch_id) + (f" ({', '.join(facts)})" if facts else "")

    command = f"goldseam replay {spec.task} --batch {deliveries[0].batch_id}"
    message = (
        f"In bronze, but never in {spec.target}: {listed(map(named, deliveries), 5)}. Dismiss each, "
        f"or check it again: {command}"
    )
    return AuditFinding(AuditKind.NOT_IN_SILVER, spec.task, message, next_command=command)
