"""How a model's table was last built: in full or by slices, why, from which inputs, and when."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from goldseam.catalog.lineage import Lineage
from goldseam.codes import LoadError
from goldseam.config.project import ProjectConfig
from goldseam.config.secrets import MASK
from goldseam.config.specs import ModelSpec
from goldseam.state import runs, tables
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.lake.table import Table


@dataclass(frozen=True)
class BuildInput:
    table: str
    version: int
    """The Delta version that the build read."""
    has_changed: bool
    """Whether its rows have changed since."""


@dataclass(frozen=True)
class BuildReport:
    built_at: datetime | None
    inputs: Sequence[BuildInput]
    in_full: bool | None = None
    """None where the table's log cannot be read, or no longer has the build. The fields below need it too."""
    reason: str | None = None
    """Why it was built in full, as a clause."""
    slices: int | None = None
    rebuilt_slices: int | None = None
    first_slices: Sequence[Mapping[str, str]] = ()
    """The values of the first slices that were built again. Sensitive ones are masked."""
    run_id: str | None = None
    """None for the build of an erasure."""
    action: str | None = None
    """The command that started the run, with its `targets`."""
    targets: str | None = None
    started_by: str | None = None


def build_report(
    workspace: Workspace, config: ProjectConfig, spec: ModelSpec, table: "Table | None"
) -> BuildReport | None:
    with workspace.store.reading() as connection:
        if (record := tables.records(connection, [spec.task]).get(spec.task)) is None or not record.changed_at:
            return None
        behind = record.behind(tables.records(connection, [*record.inputs]))
    inputs = [BuildInput(name, read["version"], name in behind) for name, read in sorted(record.inputs.items())]
    report = BuildReport(record.changed_at, inputs)
    with suppress(LoadError):
        if table and table.id == record.table_id:
            return _with_commit(workspace, config, spec, table, record.data_version, report)
    return report


def _with_commit(
    workspace: Workspace, config: ProjectConfig, spec: ModelSpec, table: "Table", version: int, report: BuildReport
) -> BuildReport:
    from goldseam.lake.table import VALUES

    entry = table.log_entry(version)
    if not (entry and (stamp := entry.stamp) and "inputs" in stamp):
        return report
    # Goldseam 0.1.0 built every model in full, and did not say so.
    build = stamp.get("build", {})
    rebuilt = build.get("rebuilt")
    report = replace(
        report,
        in_full=rebuilt is None,
        reason=None if rebuilt is not None else config.redact(build.get("reason") or "it had no `incremental_by`"),
        slices=build.get("slices"),
        rebuilt_slices=rebuilt,
        first_slices=_masked(workspace, config, spec, stamp.get(VALUES) or {}),
    )
    with workspace.store.reading() as connection:
        for run in runs.with_ids(connection, [stamp["run_id"]]):
            return replace(report, run_id=run.run_id, action=run.action, targets=run.targets, started_by=run.started_by)
    return report


def _masked(
    workspace: Workspace, config: ProjectConfig, spec: ModelSpec, values: Mapping[str, Sequence[str]]
) -> list[dict[str, str]]:
    """Returns a row for each slice. A column may have become sensitive since the build."""
    if not values:
        return []
    from goldseam.catalog.sensitivity import Sensitivity

    sensitivity = Sensitivity(config, workspace.catalog(config), Lineage.of(config))
    hidden = sensitivity.hidden(spec.task) if sensitivity.may_log_values(spec.task) else set()
    rows = (zip(values, row, strict=True) for row in zip(*values.values(), strict=True))
    return [{name: MASK if name in hidden else value for name, value in row} for row in rows]
