"""Contracts to and from the Open Data Contract Standard."""

from pathlib import Path
from typing import TYPE_CHECKING

from goldseam.codes.errors import UsageError
from goldseam.config.specs import EntitySpec
from goldseam.config.yaml_tree import to_yaml
from goldseam.runner.targets import find_specs
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    from goldseam.integrations.odcs.importing import Imported


class Exchanging(ProjectCore):
    @staticmethod
    def contract_import(file: str | Path) -> "Imported":
        """A load drafted from a data contract, and what of it the load cannot express."""
        from goldseam.integrations.odcs.importing import import_contract

        return import_contract(Path(file))

    def contract_export(self, target: str) -> str:
        """A load's or an entity's contracts as the YAML of a data contract."""
        from goldseam.engines.base import EngineError
        from goldseam.integrations.odcs.exporting import export_contract

        config = self.config
        specs = [spec for spec in find_specs(config, target) if isinstance(spec, EntitySpec) and spec.contract]
        if not specs:
            raise UsageError(f"{target} has no contract to export.")
        try:
            return to_yaml(export_contract(config.loads[specs[0].lock], specs, config.settings.sql_dialect))
        except EngineError as error:
            raise UsageError(f"An expectation of {target} is wrong. {error.summary} See: goldseam validate") from error
