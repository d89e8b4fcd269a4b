"""The `endorse` command: marks a table as promoted or certified, or withdraws that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from goldseam.alerts.routing import routes
from goldseam.codes import GoldseamError, UsageError, unknown
from goldseam.conditions.conditions import Condition, reading_conditions
from goldseam.config.names import schema_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.governance.certification import Candidate
from goldseam.maintenance.status_copy import publish_statuses
from goldseam.runner.targets import find_spec
from goldseam.state import endorsements
from goldseam.state.endorsements import Endorsement, Level
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.pipeline.tables import LockedTables


class EndorsementRefusedError(GoldseamError):
    def __init__(self, table: str, missing: Sequence[str]) -> None:
        super().__init__(table, missing)
        self.table = table
        self.missing = list(missing)

    def __str__(self) -> str:
        return "\n- ".join([f"Refused for {self.table}:", *self.missing])


def standing_endorsements(workspace: Workspace) -> dict[str, Endorsement]:
    """Returns the endorsements in force, by `schema.table`. It reads the state store alone."""
    with workspace.store.reading() as connection:
        return endorsements.in_force(connection)


def endorse(workspace: Workspace, table: str, level: str, by: str) -> Endorsement:
    """Endorses a table. Raises `EndorsementRefusedError` unless `by` may do so and the table qualifies."""
    from goldseam.maintenance import badges

    config, now = workspace.config, workspace.clock()
    if level not in list(Level):
        raise UsageError(unknown("endorsement", level, Level))
    spec = _endorsable(config, table)
    candidate = Candidate(config, spec)
    missing = candidate.right_to_promote(by) if level == Level.PROMOTED else candidate.right_to_certify(by)
    if workspace.catalog(config).table(spec.target) is None:
        missing.append("The lake does not have it yet.")
    with reading_conditions(workspace, config) as conditions:
        if level != Level.PROMOTED:
            missing += candidate.gaps(conditions, routes(config))
            if conditions.of(spec.task) is Condition.BEHIND:
                missing.append("It is behind its inputs, so build it first.")
    if missing:
        raise EndorsementRefusedError(spec.target, missing)
    endorsement = Endorsement(spec.target, Level(level), by, now)
    with _locked_tables(workspace, config, spec) as locked:
        badges.grant(locked, endorsement)
    publish_statuses(workspace, config)
    return endorsement


def withdraw_endorsement(workspace: Workspace, table: str, *, by: str, reason: str) -> Endorsement:
    """Withdraws a table's endorsement, and returns it."""
    from goldseam.maintenance import badges

    config, standing = workspace.config, standing_endorsements(workspace)
    if not reason.strip():
        raise UsageError("Give a reason that is not blank; it stays in the endorsement's history.")
    reason = config.redact(reason.strip())
    if table in standing and table not in config.writers() and not config.errors:
        # No load or model writes it any more, so it has neither an owner nor a lock.
        with workspace.store.writing() as connection:
            endorsements.end(connection, table, by, workspace.clock(), reason)
        return standing[table]
    spec = _endorsable(config, table)
    if spec.target not in standing:
        raise UsageError(f"{spec.target} carries no endorsement.")
    if missing := Candidate(config, spec).right_to_withdraw(by):
        raise EndorsementRefusedError(spec.target, missing)
    with _locked_tables(workspace, config, spec) as locked:
        badges.withdraw(locked, spec.target, by, workspace.clock(), reason)
    publish_statuses(workspace, config)
    return standing[spec.target]


@contextmanager
def _locked_tables(workspace: Workspace, config: ProjectConfig, spec: Spec) -> Iterator["LockedTables"]:
    from goldseam.pipeline.restores import require_in_step
    from goldseam.pipeline.tables import LockedTables

    with workspace.holding(config, spec.lock, "endorse") as holder:
        locked = LockedTables(spec, workspace.catalog(config).lake, workspace.store, holder)
        require_in_step(locked)
        yield locked


def _endorsable(config: ProjectConfig, name: str) -> Spec:
    spec = find_spec(config, name)
    table = name.lower() if name.lower() in spec.tables else spec.target
    if schema_of(table) not in ("silver", "gold"):
        raise EndorsementRefusedError(table, ["Only silver and gold tables can carry an endorsement."])
    return spec
