"""Drift between Git, the deployed config, the runs and the tables; and the copy of `control.*` in the lake."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.governance.deploy import Deploying
from goldseam.governance.endorse import Endorsing
from goldseam.governance.findings import Finding, Kind
from goldseam.state import deployments, endorsements
from goldseam.state.endorsements import Level


class Governing(Deploying, Endorsing):
    def audit(self) -> list[Finding]:
        """Everything that has drifted. A check that cannot be made is a finding too, and the others go on."""
        from goldseam.governance.table_drift import TableDrift
        from goldseam.lake.table import storage_errors

        config = self.config
        tables = TableDrift(config, self.catalog(config).lake, self.store, self.clock())
        checks: dict[str, Callable[[], Iterable[Finding]]] = {
            "the deployed config": partial(self._deployment_drift, config),
            "recent runs": tables.idle_entities,
            "missing tables": tables.missing_tables,
            "tables with no config": tables.stray_tables,
            "batches": tables.stranded_batches,
            "date fixes": tables.unused_date_fixes,
            "routes": partial(config.derived, _dead_routes),
            "endorsements": partial(self._lapsed_endorsements, config),
        }
        findings = [Finding(Kind.INVALID_CONFIG, problem.file, str(problem)) for problem in config.errors]
        for subject, check in checks.items():
            try:
                with storage_errors("The lake"):
                    findings += check()
            except ConfigError as error:
                findings += [Finding(Kind.INVALID_CONFIG, problem.file, str(problem)) for problem in error.problems]
            except (LoadError, UsageError) as error:
                kind = Kind.BAD_DEPLOYMENT if getattr(error, "code", None) is Code.CFG_SYNC else Kind.NOT_CHECKED
                findings.append(Finding(kind, subject, config.redact(str(error))))
        return findings

    def copy_control(self) -> list[str]:
        """Brings the Delta copies of `control.*` up to date, and returns those that had changed."""
        from goldseam.maintenance.control_copy import ControlCopy

        lake = self.catalog(self.config).lake
        return ControlCopy(lake, self.store).refresh(self._copied.setdefault(lake.folder.location, {}))

    @cached_property
    def _copied(self) -> dict[str, dict[str, int]]:
        return {}

    def _working_config(self, config: ProjectConfig) -> ProjectConfig | None:
        """The files that people edit, where this machine has them."""
        return config

    def _deployment_drift(self, config: ProjectConfig) -> Iterator[Finding]:
        from goldseam.governance.config_drift import config_drift

        source = self.config_store(config)
        if releases := source.releases():
            deployed = source.read(releases[0])
            if working := self._working_config(config):
                yield from config_drift(self.folder, working, deployed)
            return
        with self.store.reading() as connection:
            is_expected = "config_store" in config.settings.model_fields_set or deployments.history(connection, 1)
        # A project that runs from its own folder has nothing to drift from.
        if is_expected:
            message = f"Nothing is deployed at {config.redact(source.location)}. Run: goldseam deploy"
            yield Finding(Kind.NOT_DEPLOYED, config.settings_file.path, message)

    def _lapsed_endorsements(self, config: ProjectConfig) -> Iterator[Finding]:
        from goldseam.governance.certification import Candidate

        with self.store.reading() as connection:
            certified = [each for each in endorsements.standing(connection).values() if each.level != Level.PROMOTED]
            routes, writers = (self.routes(config), config.writers()) if certified else ([], {})
            for each in certified:
                spec = writers.get(each.table)
                gaps = (
                    Candidate(config, spec).gaps(connection, routes, self.clock()) if spec else ["Nothing writes it."]
                )
                if gaps:
                    message = f"{each.table} is marked {each.level}, but no longer qualifies. {' '.join(gaps)}"
                    yield Finding(Kind.ENDORSEMENT_LAPSED, each.table, message)


def _dead_routes(config: ProjectConfig) -> list[Finding]:
    from goldseam.alerts.routing import routes
    from goldseam.governance.certification import dead_ends

    # A prototype needs no owners, and `validate` already warns that it has none.
    found = config.derived(routes) if config.settings.owners else []
    return [Finding(Kind.NO_ROUTE, subject, message) for subject, message in dead_ends(config, found)]
