"""What a tick does besides starting runs. One step's failure never keeps the others from being done."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from goldseam.alerts.dispatch import dispatch, keep_reported
from goldseam.alerts.incidents.lifecycle import BLIP, Finding
from goldseam.alerts.store_down import watching_the_store
from goldseam.codes.errors import GoldseamError, LoadError
from goldseam.codes.registry import Code
from goldseam.config.problems import Problem
from goldseam.config.project import ProjectConfig
from goldseam.governance.deployed_config import config_store
from goldseam.governance.findings import AuditKind
from goldseam.monitors.monitor import check_tables
from goldseam.monitors.watching import follow_watched
from goldseam.scheduler import findings as abandoned
from goldseam.scheduler.decisions import Decision, TickReport, Why
from goldseam.scheduler.findings import file_findings
from goldseam.scheduler.health import beat
from goldseam.state import deployments, incidents, ticks
from goldseam.workspace import Workspace

AUDIT_EVERY = timedelta(hours=1)
COPY_EVERY = timedelta(hours=1)

_COPY = "control_copy"


@contextmanager
def contained(config: ProjectConfig, report: TickReport, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only our own messages are known to be free of rows and secrets.
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = (
            str(error)
            if isinstance(error, GoldseamError)
            else f"{type(error).__name__} in {place.name}, line {place.lineno}."
        )
        if (message := config.redact(f"{doing} failed: {cause}")) not in report.trouble:
            report.trouble.append(message)


@dataclass(frozen=True)
class Housekeeping:
    workspace: Workspace
    config: ProjectConfig
    report: TickReport

    def before_deciding(self) -> None:
        workspace, config = self.workspace, self.config
        with contained(config, self.report, "Looking for dead runs"):
            workspace.close_dead_runs(config)
            with workspace.store.reading() as connection:
                dead, has_dead_holders = abandoned.given_up(connection), abandoned.can_release(connection, config)
            for run in dead:
                abandoned.close(workspace.runner(config), run)
            if has_dead_holders:
                abandoned.release_dead_holders(workspace.runner(config))
        with contained(config, self.report, "Reading the watched tables"):
            self.report.trouble += follow_watched(workspace, config)

    def after_starting(self, problems: Sequence[Problem], decisions: Sequence[Decision]) -> None:
        workspace, config, report = self.workspace, self.config, self.report
        report.findings = []
        with contained(config, report, "Reporting broken files"):
            self._tell(Code.CFG_INVALID, file_findings(config, problems))
        with contained(config, report, "Checking the locks"):
            with workspace.store.reading() as connection:
                zombies = abandoned.lock_findings(connection, config, workspace.clock())
            self._tell(Code.OPS_LOCK, zombies)
        with contained(config, report, "Checking the tables"):
            due = {task for decision in decisions if decision.runs for task in decision.tasks}
            report.findings += check_tables(workspace, config, thorough=False, due=due).findings
        with contained(config, report, "Sending alerts"):
            dispatch(workspace, config)

    def hourly(self, decisions: Sequence[Decision]) -> None:
        """Both read the whole lake or store, so they come last and at intervals, and schedulers take turns."""
        before = len(self.report.trouble)
        with contained(self.config, self.report, "The audit"):
            if self._is_due("audit", AUDIT_EVERY):
                keep_reported(self.workspace, self.config, Code.CFG_SYNC, self._drift(decisions), list(AuditKind))
                dispatch(self.workspace, self.config)
        with contained(self.config, self.report, "Copying control.* to the lake"):
            if self._is_due("copy_control", COPY_EVERY):
                self._copy_control()
        if len(self.report.trouble) > before:
            with (
                contained(self.config, self.report, "Recording the tick"),
                self.workspace.store.writing() as connection,
            ):
                ticks.ticks.change(connection, {"trouble": " ".join(self.report.trouble)}, duty=ticks.TICK)

    def record_tick(self) -> None:
        with contained(self.config, self.report, "Recording the tick"):
            self.report.trouble += filter(None, [beat(self.config)])
            watch = watching_the_store(self.config, self.workspace.clock, BLIP)
            with watch, self.workspace.store.writing() as connection:
                ticks.record(connection, ticks.TICK, self.workspace.clock(), " ".join(self.report.trouble) or None)

    def _copy_control(self) -> None:
        """Reports built on a copy that has stopped look current, so its failure goes to the digest."""
        from goldseam.maintenance.control_copy import copy_control

        workspace, config = self.workspace, self.config
        try:
            copy_control(workspace)
        except LoadError as error:
            # An outage of the lake fails the loads too, and they say so.
            if error.code is not Code.OPS_STORAGE:
                message = f"control.* is not being copied to the lake. {error.message}"
                finding = Finding(Code.CFG_SYNC, _COPY, (), message, next_command=error.next_command or "")
                keep_reported(workspace, config, Code.CFG_SYNC, [finding], [_COPY])
                dispatch(workspace, config)
            raise
        keep_reported(workspace, config, Code.CFG_SYNC, [], [_COPY])

    def _is_due(self, duty: str, every: timedelta) -> bool:
        with self.workspace.store.writing() as connection:
            return ticks.claim(connection, duty, self.workspace.clock(), every)

    def _drift(self, decisions: Sequence[Decision]) -> list[Finding]:
        """One finding for each kind, without what has an alert of its own or is only waiting for its first run."""
        from goldseam.governance.audit import audit

        workspace, config = self.workspace, self.config
        with workspace.store.reading() as connection:
            told = {
                name
                for each in incidents.open_incidents(connection)
                if each.urgent
                for name in (*each.tasks, *each.tables)
            }
            has_deployed = bool(deployments.history(connection, 1))
        scheduled = {each.target for each in decisions if each.why is not Why.NOT_SCHEDULED}
        coming = {spec.task for spec in config.specs.values() if spec.lock in scheduled}
        by_kind: dict[AuditKind, list[str]] = {}
        for each in audit(workspace):
            is_early = each.kind in (AuditKind.NEVER_RAN, AuditKind.NO_TABLE) and each.subject in coming
            if each.kind is not AuditKind.INVALID_CONFIG and each.subject not in told and not is_early:
                by_kind.setdefault(each.kind, []).append(each.message)
        if AuditKind.NOT_DEPLOYED in by_kind and not has_deployed and not config_store(workspace, config).releases():
            del by_kind[AuditKind.NOT_DEPLOYED]
        return [
            Finding(
                Code.CFG_SYNC, kind, (), first + f" And {len(more)} more." * bool(more), next_command="goldseam audit"
            )
            for kind, (first, *more) in by_kind.items()
        ]

    def _tell(self, code: Code, findings: Sequence[Finding]) -> None:
        self.report.findings += findings
        keep_reported(self.workspace, self.config, code, findings)
