"""The package's public names, imported on first use so that `--help` and workers start quickly."""

from importlib import import_module
from typing import Any

_NAMES_BY_MODULE = {
    "alerts.drill": "DrillReport Probe",
    "alerts.incidents.lifecycle": "Finding",
    "alerts.routing": "Route",
    "catalog.rejects": "RejectedRow RejectReason Rejects",
    "codes.errors": "GoldseamError LoadError UsageError",
    "codes.registry": "Code Status",
    "codes.runbooks": "Runbook",
    "config.problems": "ConfigError Problem",
    "console.server": "serve",
    "diagnosis.report": "Answer Changes Diagnosis Episode Failure Member Precedent",
    "governance.deploy": "DeployResult",
    "governance.endorse": "EndorsementRefusedError",
    "governance.findings": "AuditFinding AuditKind",
    "integrations.odcs.importing": "ContractImport",
    "maintenance.results": "Adopted Adoption Maintained Maintenance Refusal",
    "monitors.backtest": "DayVolume",
    "config.feeds": "Feed",
    "monitors.monitor": "MonitorReport",
    "monitors.staleness": "FreshnessCheck FreshnessState",
    "monitors.volume": "VolumeCheck",
    "monitors.volume_model": "VolumeRange",
    "onboarding.demo": "DemoRun demo",
    "onboarding.scaffold": "init",
    "project": "Project",
    "reports.incidents": "IncidentReport",
    "reports.on_call": "AlertCounts OnCallReport OwnerWorkload",
    "reports.ownership": "Ownership TableOwners",
    "reports.paging": "Page",
    "reports.runs": "RunReport",
    "reports.status": "Condition Overview ProjectStatus TableStatus",
    "reports.table": "TableReport",
    "runner.locking": "Holding",
    "runner.observers": "Progress",
    "runner.results": "RunFailedError RunResult",
    "scheduler.decisions": "Decision TickReport Why",
    "scheduler.health": "SchedulerHealth",
    "state.deployments": "Deployment",
    "state.endorsements": "Endorsement",
    "state.events": "Event",
    "state.incidents": "Incident",
    "state.load_logs": "BatchCheck",
    "state.locks": "Lock LockRelease Process",
    "state.outbox": "Notification",
    "state.runs": "Run",
    "state.silences": "Silence",
    "state.task_runs": "AttemptRecord RecentRun TaskRun",
}
_HOMES = {
    **{name: (module, name) for module, names in _NAMES_BY_MODULE.items() for name in names.split()},
    "open": ("opening", "open_project"),
    "backtest": ("monitors.backtest", "backtest_file"),
    "schema": ("config.json_schema", "json_schema"),
}

NAMES = sorted(_HOMES)


def exported(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("goldseam")
    if name not in _HOMES:
        raise AttributeError(f"module 'goldseam' has no attribute '{name}'")
    module, attribute = _HOMES[name]
    return getattr(import_module(f"goldseam.{module}"), attribute)
