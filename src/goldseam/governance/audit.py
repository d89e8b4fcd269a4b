"""Drift between Git, the deployed config, the runs and the tables."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from goldseam.alerts.routing import routes
from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.governance.certification import Candidate, dead_ends
from goldseam.governance.config_drift import config_drift
from goldseam.governance.deployed_config import config_store, working_config
from goldseam.governance.findings import AuditFinding, AuditKind
from goldseam.governance.table_drift import TableDrift
from goldseam.lake.table import storage_errors
from goldseam.state import deployments, endorsements
from goldseam.state.endorsements import Level
from goldseam.workspace import Workspace


def audit(workspace: Workspace) -> list[AuditFinding]:
    """Everything that has drifted. A check that cannot be made is a finding too, and the others go on."""
    config = workspace.config
    tables = TableDrift(config, workspace.catalog(config).lake, workspace.store, workspace.clock())
    checks: dict[str, Callable[[], Iterable[AuditFinding]]] = {
        "the deployed config": partial(_deployment_drift, workspace, config),
        "recent runs": tables.idle_entities,
        "missing tables": tables.missing_tables,
        "tables with no config": tables.stray_tables,
        "batches": tables.stranded_batches,
        "date fixes": tables.unused_date_fixes,
        "routes": partial(config.derived, _dead_routes),
        "endorsements": partial(_lapsed_endorsements, workspace, config),
    }
    findings = [AuditFinding(AuditKind.INVALID_CONFIG, problem.file, str(problem)) for problem in config.errors]
    for subject, check in checks.items():
        try:
            with storage_errors("The lake"):
                findings += check()
        except ConfigError as error:
            findings += [
                AuditFinding(AuditKind.INVALID_CONFIG, problem.file, str(problem)) for problem in error.problems
            ]
        except (LoadError, UsageError) as error:
            kind = AuditKind.BAD_DEPLOYMENT if getattr(error, "code", None) is Code.CFG_SYNC else AuditKind.NOT_CHECKED
            command = getattr(error, "next_command", None)
            findings.append(AuditFinding(kind, subject, config.redact(str(error)), next_command=command))
    return findings


def _deployment_drift(workspace: Workspace, config: ProjectConfig) -> Iterator[AuditFinding]:
    source = config_store(workspace, config)
    if releases := source.releases():
        deployed = source.read(releases[0])
        if working := working_config(workspace, config):
            yield from config_drift(workspace.source.folder, working, deployed)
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
        all_routes, writers = (routes(config), config.writers()) if certified else ([], {})
        for each in certified:
            spec = writers.get(each.table)
            gaps = (
                Candidate(config, spec).gaps(connection, all_routes, workspace.clock())
                if spec
                else ["Nothing writes it."]
            )
            if gaps:
                message = f"{each.table} is marked {each.level}, but no longer qualifies. {' '.join(gaps)}"
                yield AuditFinding(AuditKind.ENDORSEMENT_LAPSED, each.table, message)


def _dead_routes(config: ProjectConfig) -> list[AuditFinding]:
    # A prototype needs no owners, and `validate` already warns that it has none.
    found = config.derived(routes) if config.settings.owners else []
    return [AuditFinding(AuditKind.NO_ROUTE, subject, message) for subject, message in dead_ends(config, found)]
