"""Reports on what silences cover."""

from collections.abc import Sequence

from goldseam.alerts.silences import covers, is_silenced
from goldseam.config.project import ProjectConfig
from goldseam.reports.wording import is_incident
from goldseam.state.incidents import Incident
from goldseam.state.silences import Silence


def silences_of_table(in_force: Sequence[Silence], task: str, open_now: Sequence[Incident]) -> list[Silence]:
    """Returns the silences of a table, of its load, and of any of its open incidents."""
    return [
        each
        for each in in_force
        if covers({each.target}, (), [task]) or any(is_silenced({each.target}, incident) for incident in open_now)
    ]


def coverage(config: ProjectConfig, target: str) -> str:
    """Says in words what a silence of this target covers."""
    if is_incident(target):
        return f"incident {target}"
    if target in config.runbooks.codes:
        return f"{target} on every table"
    if target in config.loads:
        return f"every incident of every table of the load {target}"
    return f"every incident of {'the job ' * (target in config.jobs)}{target}"
