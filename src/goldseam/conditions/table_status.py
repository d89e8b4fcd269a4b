"""Where a table stands: its condition, the facts behind it, and what its readers see."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from goldseam.conditions.conditions import Condition, Conditions
from goldseam.conditions.missing import Missing, missing_from
from goldseam.conditions.summary import Facts, summary
from goldseam.conditions.tables import Listed
from goldseam.config.specs import owner_of
from goldseam.state import endorsements, latest_outcomes, tables
from goldseam.state.endorsements import Level
from goldseam.state.times import is_ahead

# More names than this are not worth listing in a query.
_FEW = 200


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
    """The open incidents that are about it or hold it up."""
    rows: int | None
    behind: Sequence[str]
    """For a model, the inputs that have changed since it was built."""
    status: str | None = None
    """The status of its newest date's last task; None if it has never run."""
    code: str | None = None
    message: str | None = None
    owner: str | None = None
    """Who answers for that code."""
    batch_id: str | None = None
    run_id: str | None = None
    ended_at: datetime | None = None
    succeeded_at: datetime | None = None
    """When its newest date was loaded, found empty or dismissed; for a model, when it was built."""
    failing_since: datetime | None = None
    summary: str = ""
    """One sentence on what its readers see now."""
    data_up_to: date | None = None
    """The newest date that its readers have. None for a model that is behind."""
    missing_batches: Sequence[str] = ()
    """The batches that it lacks, or that the tables it is built from do."""
    gaps: Sequence[Missing] = ()
    """The same batches in stretches, each with its entity and the command that closes it."""
    config_errors: Sequence[str] = ()
    """What `validate` finds in its file and in its inputs', each with its file and line."""
    is_stale: bool = False
    late_after: datetime | None = None
    """When its `freshness` is broken, unless it loads again."""
    endorsement_lapsed: bool = False
    """It is marked certified or master data, but is in no condition to be."""


def table_statuses(conditions: Conditions, tasks: Collection[str]) -> list[TableStatus]:
    connection, now = conditions.connection, conditions.now
    sources = {task: conditions.sources(task) for task in tasks}
    involved = {each.task for found in sources.values() for each in found}
    few = involved if len(involved) <= _FEW else None
    outcomes, loaded = latest_outcomes.last_outcomes(connection, few), latest_outcomes.loaded(connection, few)
    records = tables.records(connection, few and [conditions.tables[task].table for task in tasks])
    badges, incidents = endorsements.in_force(connection), _incidents_by_table(conditions)
    found = []
    for task in tasks:
        table, outcome, condition = conditions.tables[task], outcomes.get(task, {}), conditions.of(task)
        if is_ahead(outcome.get("succeeded_at"), now):
            outcome["succeeded_at"] = latest_outcomes.last_success(connection, task, now)
        record, badge = records.get(table.table), badges.get(table.table)
        missing = [each for source in sources[task] for each in missing_from(conditions, source)]
        facts = Facts(conditions, sources[task], outcomes, loaded, missing, has_rows=bool(record and record.row_count))
        status = TableStatus(
            task=task,
            table=table.table,
            domain=table.domain,
            enabled=table.enabled,
            condition=condition,
            table_owner=_owner(table),
            freshness=table.freshness,
            endorsement=badge.level if badge else None,
            incidents=incidents.get(table.table, ()),
            rows=record.row_count if record else None,
            behind=conditions.behind(task),
            summary=summary(facts),
            data_up_to=facts.data_up_to,
            missing_batches=sorted({batch for each in missing for batch in each.batches}),
            gaps=missing,
            config_errors=[str(problem) for problem in conditions.errors(task)],
            is_stale=conditions.is_stale(task),
            late_after=conditions.late_after(table),
            endorsement_lapsed=bool(badge and badge.level != Level.PROMOTED and not condition.is_sound),
            **outcome,
        )
        found.append(status)
    return found


def _owner(table: Listed) -> str | None:
    return owner_of(table.spec.roles, "gold" if table.is_model else "silver") if table.spec else None


def _incidents_by_table(conditions: Conditions) -> Mapping[str, Sequence[int]]:
    found: dict[str, list[int]] = {}
    for incident in conditions.incidents:
        for table in {*incident.tables, *incident.impact}:
            found.setdefault(table, []).append(incident.incident_id)
    return found
