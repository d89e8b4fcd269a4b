"""Load data into a Delta lakehouse from YAML files, and know what to do when a load breaks."""

from typing import TYPE_CHECKING

from goldseam.exports import exported as __getattr__  # noqa: F401

if TYPE_CHECKING:
    from goldseam.codes.errors import GoldseamError, LoadError, UsageError
    from goldseam.codes.registry import Code, Status
    from goldseam.config.problems import ConfigError
    from goldseam.governance.endorse import EndorsementRefusedError
    from goldseam.opening import open_project as open
    from goldseam.project import Project
    from goldseam.runner.results import RunFailedError, RunResult

__all__ = [
    "Code",
    "ConfigError",
    "EndorsementRefusedError",
    "GoldseamError",
    "LoadError",
    "Project",
    "RunFailedError",
    "RunResult",
    "Status",
    "UsageError",
    "open",
]
