"""A tick's work besides starting runs: monitors, alerts and the audit. A step that fails never stops the others."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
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
from goldseam.scheduler.decisions import Decision, TickReport, Why
from goldseam.scheduler.findings import close_abandoned, file_findings, lock_findings
from goldseam.scheduler.health import send_heartbeat
from goldseam.state import deployments, incidents, ticks
from goldseam.workspace import Workspace

_COPY = "control_copy"


@contextmanager
def noting_trouble(config: ProjectConfig, report: TickReport, doing: str) -> Iterator[None]:
    """Catches any error of a step, and adds it to the report's trouble."""
    try:
        yield
    except Exception as error:
        # Only our own messages are known to be free of rows and secrets.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{type(error).__name__} in {place.name}, line {place.lineno}."
        cause = str(error) if isinstance(error, GoldseamError) else where
        if (message := config.redact(f"{doing} failed: {cause}")) not in report.trouble:
            report.trouble.append(message)


@dataclass(frozen=True)
class Housekeeping:
    workspace: Workspace
    config: ProjectConfig
    report: TickReport

    def before_deciding(self) -> None:
        with self._step("Looking for dead runs"):
            close_abandoned(self.workspace, self.config)
        with self._step("Reading the watched tables"):
            self.report.trouble += follow_watched(self.workspace, self.config)

    def after_starting(self, problems: Sequence[Problem], decisions: Sequence[Decision]) -> None:
        workspace, config, report = self.workspace, self.config, self.report
        report.findings = []
        with self._step("Reporting broken files"):
            self._report_findings(Code.CFG_INVALID, file_findings(config, problems))
        with self._step("Checking the locks"):
            with workspace.store.reading() as connection:
                zombies = lock_findings(connection, config, workspace.clock())
            self._report_findings(Code.OPS_LOCK, zombies)
        with self._step("Checking the tables"):
            due = {task for decision in decisions if decision.runs for task in decision.tasks}
            report.findings += check_tables(workspace, config, thorough=False, due=due).findings
        with self._step("Sending alerts"):
            dispatch(workspace, config)

    def hourly(self, decisions: Sequence[Decision]) -> None:
        """Audits, and copies `control.*`. Both read everything, so they come last and schedulers take turns."""
        before = len(self.report.trouble)
        with self._step("The audit"):
            if self._takes_hourly_turn("audit"):
                keep_reported(self.workspace, self.config, Code.CFG_SYNC, self._drift(decisions), list(AuditKind))
                dispatch(self.workspace, self.config)
        with self._step("Copying control.* to the lake"):
            if self._takes_hourly_turn("copy_control"):
                self._copy_control()
        if len(self.report.trouble) > before:
            with self._step("Recording the tick"), self.workspace.store.writing() as connection:
                ticks.ticks.change(connection, {"trouble": " ".join(self.report.trouble)}, duty=ticks.TICK)

    def record_tick(self) -> None:
        with self._step("Recording the tick"):
            self.report.trouble += filter(None, [send_heartbeat(self.config)])
            watch = watching_the_store(self.config, self.workspace.clock, BLIP)
            with watch, self.workspace.store.writing() as connection:
                ticks.record(connection, ticks.TICK, self.workspace.clock(), " ".join(self.report.trouble) or None)

    def _step(self, doing: str) -> AbstractContextManager[None]:
        return noting_trouble(self.config, self.report, doing)

    def _copy_control(self) -> None:
        """Copies `control.*` to the lake. A failure goes to the digest, since a copy that stopped looks current."""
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

    def _takes_hourly_turn(self, duty: str) -> bool:
        with self.workspace.store.writing() as connection:
            return ticks.claim(connection, duty, self.workspace.clock(), timedelta(hours=1))

    def _drift(self, decisions: Sequence[Decision]) -> list[Finding]:
        """Returns a finding for each kind of drift, without what has its own alert or awaits its first run."""
        from goldseam.governance.audit import audit

        workspace, config = self.workspace, self.config
        with workspace.store.reading() as connection:
            urgent = [each for each in incidents.open_incidents(connection) if each.urgent]
            has_deployed = bool(deployments.history(connection, 1))
        alerted = {name for each in urgent for name in (*each.tasks, *each.tables)}
        scheduled = {each.target for each in decisions if each.why is not Why.NOT_SCHEDULED}
        coming = {spec.task for spec in config.specs.values() if spec.lock in scheduled}
        by_kind: dict[AuditKind, list[str]] = {}
        for each in audit(workspace):
            is_early = each.kind in (AuditKind.NEVER_RAN, AuditKind.NO_TABLE) and each.subject in coming
            if each.kind is not AuditKind.INVALID_CONFIG and each.subject not in alerted and not is_early:
                by_kind.setdefault(each.kind, []).append(each.message)
        if AuditKind.NOT_DEPLOYED in by_kind and not has_deployed and not config_store(workspace, config).releases():
            del by_kind[AuditKind.NOT_DEPLOYED]
        texts = {kind: first + f" And {len(more)} more." * bool(more) for kind, (first, *more) in by_kind.items()}
        return [Finding(Code.CFG_SYNC, kind, (), text, next_command="goldseam audit") for kind, text in texts.items()]

    def _report_findings(self, code: Code, findings: Sequence[Finding]) -> None:
        self.report.findings += findings
        keep_reported(self.workspace, self.config, code, findings)
