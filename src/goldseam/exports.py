"""The package's public names, imported on first use so that `--help` and workers start quickly."""

from importlib import import_module
from typing import Any

_HOMES = {
    "open": "opening:open_project",
    "Project": "project:Project",
    "RunResult": "runner.results:RunResult",
    "RunFailedError": "runner.results:RunFailedError",
    "EndorsementRefusedError": "governance.endorse:EndorsementRefusedError",
    "ConfigError": "config.problems:ConfigError",
    "GoldseamError": "codes.errors:GoldseamError",
    "LoadError": "codes.errors:LoadError",
    "UsageError": "codes.errors:UsageError",
    "Code": "codes.registry:Code",
    "Status": "codes.registry:Status",
}


def exported(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("goldseam")
    if name not in _HOMES:
        raise AttributeError(f"module 'goldseam' has no attribute '{name}'")
    module, _, attribute = _HOMES[name].partition(":")
    return getattr(import_module(f"goldseam.{module}"), attribute)
