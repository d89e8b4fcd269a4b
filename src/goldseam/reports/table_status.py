"""Where one table stands, from its last outcome and the incidents that are open."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import Connection

from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec, owner_of
from goldseam.state import endorsements, standings, tables
from goldseam.state.incidents import Incident

# More names than this are not worth listing in a query.
_FEW = 200


class Condition(StrEnum):
    """Worst first."""

    FAILED = "failed"
    STALE = "stale"
    BLOCKED = "blocked"
    """It waits for a table upstream that has an open incident."""
    WARN = "warn"
    OK = "ok"
    NEW = "new"
    PARKED = "parked"


_OF_STATUS = {"FAILED": Condition.FAILED, "WARN": Condition.WARN, "OK": Condition.OK, None: Condition.NEW}


@dataclass(frozen=True)
class TableStatus:
    task: str
    table: str
    domain: str | None
    enabled: bool
    condition: Condition
    table_owner: str | None
    """Who holds `silver`, or for a model `gold`."""
    freshness: timedelta | None
    """How old it may get, where that is declared."""
    endorsement: str | None
    incidents: Sequence[int]
    """The open ones that are about it or hold it up."""
    rows: int | None
    behind: Sequence[str]
    """For a model, the inputs that have changed since it was built."""
    status: str | None = None
    """Of its last task; None if it has never run."""
    code: str | None = None
    message: str | None = None
    owner: str | None = None
    """Who answers for that code."""
    batch_id: str | None = None
    run_id: str | None = None
    ended_at: datetime | None = None
    succeeded_at: datetime | None = None
    failing_since: datetime | None = None


class OpenIncidents:
    """The open incidents, by the tables that they touch."""

    def __init__(self, incidents: Sequence[Incident]) -> None:
        self.ids: dict[str, list[int]] = {}
        self._conditions: dict[str, Condition] = {}
        for incident in incidents:
            for table in {*incident.tables, *incident.impact}:
                self.ids.setdefault(table, []).append(incident.incident_id)
            if incident.code == Code.OPS_STALE:
                self._conditions |= dict.fromkeys(incident.tables, Condition.STALE)
            elif incident.run_id and incident.urgent and incident.code != Code.OPS_SLOW:
                self._conditions = dict.fromkeys(incident.impact, Condition.BLOCKED) | self._conditions

    def condition(self, spec: Spec, status: str | None) -> Condition:
        if not spec.enabled:
            return Condition.PARKED
        return Condition.FAILED if status == "FAILED" else self._conditions.get(spec.target) or _OF_STATUS[status]


def table_statuses(
    connection: Connection, config: ProjectConfig, specs: Sequence[Spec], open_incidents: OpenIncidents
) -> list[TableStatus]:
    are_few = len(specs) <= _FEW
    outcomes = standings.last_outcomes(connection, [spec.task for spec in specs] if are_few else None)
    records = tables.with_inputs(connection, [spec.target for spec in specs]) if are_few else tables.records(connection)
    badges = endorsements.standing(connection)
    found = []
    for spec in specs:
        outcome, record, badge = outcomes.get(spec.task, {}), records.get(spec.target), badges.get(spec.target)
        is_model = isinstance(spec, ModelSpec)
        found.append(
            TableStatus(
                task=spec.task,
                table=spec.target,
                domain=spec.domain,
                enabled=spec.enabled,
                condition=open_incidents.condition(spec, outcome.get("status")),
                table_owner=owner_of(spec.roles, "gold" if is_model else "silver"),
                freshness=(spec.model if isinstance(spec, ModelSpec) else config.loads[spec.lock]).freshness,
                endorsement=badge.level if badge else None,
                incidents=open_incidents.ids.get(spec.target, ()),
                rows=record.row_count if record else None,
                behind=record.behind(records) if record else (),
                **outcome,
            )
        )
    return found
