"""The one place where a table's condition is decided. It reads only the state store, so it is quick."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from sqlalchemy import Connection

from goldseam.catalog.feeds import feed_of
from goldseam.codes import Code, Status
from goldseam.conditions.gaps import counts
from goldseam.conditions.tables import Listed, lineage_of, list_tables, unread_files
from goldseam.conditions.validity import Validity, validity_of
from goldseam.config.definitions import definition_of
from goldseam.config.names import schema_of, without_schema
from goldseam.config.problems import Problem
from goldseam.config.project import ProjectConfig
from goldseam.pipeline.rest_days import RestDays
from goldseam.runner.targets import find_spec
from goldseam.state import gaps, incidents, latest_outcomes, runs, tables
from goldseam.state.gaps import Gap
from goldseam.state.incidents import Cause, Incident
from goldseam.state.latest_outcomes import Loaded
from goldseam.state.times import is_ahead
from goldseam.workspace import Workspace


class Condition(StrEnum):
    """The one word that sums up a table. The worst comes first."""

    BROKEN = "broken"
    """Its file, or an input's, fails `validate`."""
    FAILED = "failed"
    BLOCKED = "blocked"
    """A table that it is built from has failed, or is parked."""
    INCOMPLETE = "incomplete"
    """It lacks a batch, or a table that it is built from does."""
    STALE = "stale"
    BEHIND = "behind"
    """A model whose inputs or SQL have changed since it was built."""
    WARN = "warn"
    OK = "ok"
    NEW = "new"
    PARKED = "parked"

    @property
    def is_sound(self) -> bool:
        """Whether nobody needs to act. A model is behind for a while after every load."""
        return self in (Condition.BEHIND, Condition.WARN, Condition.OK, Condition.NEW)


_OF_STATUS = {"FAILED": Condition.FAILED, "WARN": Condition.WARN, "OK": Condition.OK, None: Condition.NEW}
_NEVER_RAN = latest_outcomes.Standing()
_RANK = {each: rank for rank, each in enumerate(Condition)}
_PASSED_ON = {
    **{each: each for each in (Condition.BROKEN, Condition.INCOMPLETE, Condition.STALE, Condition.BEHIND)},
    **dict.fromkeys((Condition.FAILED, Condition.BLOCKED, Condition.PARKED), Condition.BLOCKED),
}
"""What an input's condition makes of a model."""


class Conditions:
    """Every table's condition at one time, and the facts behind it."""

    def __init__(self, connection: Connection, config: ProjectConfig, validity: Validity, now: datetime) -> None:
        self.connection, self.config, self.validity, self.now = connection, config, validity, now
        self.tables = list_tables(connection, config)
        self.lineage = lineage_of(connection, self.tables, config, validity)
        self.incidents = incidents.open_incidents(connection)
        self._standings = latest_outcomes.standings(connection)
        self._of_incidents = _conditions_of(self.incidents)
        self._decided: dict[str, Condition] = {}
        self._ends: dict[tuple[date, int], datetime] = {}
        """When each date stopped being the present, for each `date_offset`."""

    def find(self, name: str) -> Listed:
        """Returns a table by its own name or its task's. Raises if there is none."""
        unread = (each for each in self.tables.values() if each.spec is None)
        found = next((each for each in unread if name.lower() in (each.task.lower(), each.table)), None)
        return found or self.tables[find_spec(self.config, name).task]

    def of(self, task: str) -> Condition:
        if task not in self._decided:
            # Models that read each other are broken, and must not be followed round.
            self._decided[task] = Condition.BROKEN
            self._decided[task] = self._decide(self.tables[task])
        return self._decided[task]

    def _decide(self, table: Listed) -> Condition:
        if not table.enabled:
            return Condition.PARKED
        if table.file in self.validity.by_file or (table.is_model and self._errors_of_unknown_inputs(table.task)):
            return Condition.BROKEN
        standing = self._standings.get(table.task, _NEVER_RAN)
        is_elsewhere = standing.loaded_table not in (None, table.table) and standing.status != Status.FAILED
        applying = [Condition.NEW if is_elsewhere else _OF_STATUS[standing.status]]
        if standing.is_in_doubt and not is_elsewhere:
            applying.append(Condition.WARN)
        if self._held_up and self.held_up_by(table):
            applying.append(Condition.BLOCKED)
        if table.task in self.gaps:
            applying.append(Condition.INCOMPLETE)
        if table.table in self._of_incidents:
            applying.append(self._of_incidents[table.table])
        if self._is_overdue(table):
            applying.append(Condition.STALE)
        if table.is_model:
            applying += filter(None, (_PASSED_ON.get(self.of(each)) for each in self.inputs(table.task)))
            if self.behind(table.task) or self.has_other_sql(table.task):
                applying.append(Condition.BEHIND)
            if self._is_in_doubt(table.task):
                applying.append(Condition.WARN)
        return min(applying, key=_RANK.__getitem__) if applying[1:] else applying[0]

    # Inputs and config

    def inputs(self, task: str) -> list[str]:
        return [each for each in self.lineage.inputs(task) if each in self.tables]

    def sources(self, task: str) -> list[Listed]:
        """Returns a table, and then all that it is built from."""
        return [
            self.tables[each] for each in dict.fromkeys((task, *self.lineage.upstream(task))) if each in self.tables
        ]

    def _is_in_doubt(self, task: str) -> bool:
        """Tells whether a table, or one that it is built from, may have lost, doubled or misread rows."""
        return bool(self._suspects) and any(each.task in self._suspects for each in self.sources(task))

    @cached_property
    def _suspects(self) -> set[str]:
        return {task for task, standing in self._standings.items() if standing.is_in_doubt}

    def held_up_by(self, table: Listed) -> int | None:
        """Returns the incident of a task that a table waits for in a job, unless the table has loaded since."""
        cause, last = self._held_up.get(table.table), self._standings.get(table.task, _NEVER_RAN).succeeded_at
        return cause.incident_id if cause and not (last and last > cause.seen_at) else None

    @cached_property
    def _held_up(self) -> dict[str, Cause]:
        causes = incidents.open_causes(self.connection) if any(each.impact for each in self.incidents) else []
        failures = sorted(
            (each for each in causes if each.task and each.code != Code.OPS_SLOW), key=attrgetter("seen_at")
        )
        # A model takes after its inputs, whose failure may be about an older date only.
        return {name: it for it in failures for name in it.impact if not (it.tables and schema_of(name) == "gold")}

    def errors(self, task: str) -> list[Problem]:
        """Returns the errors in a table's file, and in those of the tables that it is built from."""
        if not self.validity.errors:
            return []
        own = (self.validity.by_file.get(each.file, ()) for each in self.sources(task))
        unknown = (self._errors_of_unknown_inputs(each.task) for each in self.sources(task))
        return list(dict.fromkeys(problem for problems in (*own, *unknown) for problem in problems))

    def _errors_of_unknown_inputs(self, task: str) -> Sequence[Problem]:
        """Returns the errors of unreadable loads, if a model reads a table that only one of those can define."""
        names = self.lineage.reads.get(task, ()) if self._errors_of_unread_loads else ()
        is_unknown = (name not in self.lineage.writer and schema_of(name) not in ("watch", "control") for name in names)
        return self._errors_of_unread_loads if any(is_unknown) else ()

    @cached_property
    def _errors_of_unread_loads(self) -> list[Problem]:
        return [each for file in unread_files(self.config, "loads") for each in self.validity.by_file.get(file, ())]

    def behind(self, task: str) -> list[str]:
        """Returns the inputs whose rows have changed since a model was built."""
        build = self._builds.get(task)
        return tables.changed_inputs(build.inputs, self._versions) if build else []

    def has_other_sql(self, task: str) -> bool:
        built = self._builds[task].definition if task in self._builds else None
        return built is not None and built["sql"] != self.config.derived(_sql_digests).get(task, built["sql"])

    @cached_property
    def _builds(self) -> Mapping[str, tables.Build]:
        return tables.builds(self.connection)

    @cached_property
    def _versions(self) -> Mapping[str, tables.Version]:
        return tables.versions(self.connection, {name for each in self._builds.values() for name in each.inputs})

    # Batches

    @cached_property
    def gaps(self) -> Mapping[str, Sequence[Gap]]:
        """The gaps that count, by entity."""
        by_table, counted = gaps.undismissed(self.connection), {}
        entities = (each for each in self.tables.values() if not each.is_model) if by_table else ()
        lacking = {each.task: own for each in entities if (own := by_table.get(without_schema(each.table)))}
        loaded = latest_outcomes.loaded(self.connection, lacking) if lacking else {}
        for task, own in lacking.items():
            spec, day = self.config.entities.get(task), loaded.get(task, Loaded()).loaded_day
            if left := [gap for gap in own if spec is None or counts(self.config, spec, gap, day)]:
                counted[task] = left
        return counted

    @cached_property
    def repairable(self) -> set[str]:
        """The runs behind gaps that can still be repaired."""
        named = {gap.run_id for own in self.gaps.values() for gap in own if gap.run_id}
        found = runs.with_ids(self.connection, named)
        return {
            run.run_id for run in found if run.status in (None, Status.FAILED) and run.job in (None, *self.config.jobs)
        }

    # Freshness

    def is_stale(self, task: str) -> bool:
        """Tells whether a table is later than promised or predicted, whatever else is wrong with it."""
        table = self.tables[task]
        is_late = self._of_incidents.get(table.table) is Condition.STALE or self._is_overdue(table)
        return is_late or self.of(task) is Condition.STALE

    def _is_overdue(self, table: Listed) -> bool:
        if table.freshness is None or (last := self._fresh_at(table)) is None or self.now - last <= table.freshness:
            return False
        return self.now > (self.late_after(table) or self.now)

    def late_after(self, table: Listed) -> datetime | None:
        """Returns when a table's `freshness` is broken, unless it loads again."""
        if not (table.freshness and table.spec and (last := self._fresh_at(table))):
            return None
        rest_days = RestDays(self.connection, feed_of(self.config, table.spec))
        return rest_days.late_after(last, table.freshness, self.config.zone)

    def _fresh_at(self, table: Listed) -> datetime | None:
        """Returns the time of a table's newest data. A date that is loaded late is no fresher than that date."""
        _, last, day, _, _ = self._standings.get(table.task, _NEVER_RAN)
        if last and last > self.now and is_ahead(last, self.now):
            last = latest_outcomes.last_success(self.connection, table.task, self.now)
        if last is None or day is None or table.date_offset is None:
            return last
        if (day, table.date_offset) not in self._ends:
            present = day - timedelta(days=table.date_offset)
            self._ends[day, table.date_offset] = datetime.combine(present, time.max, self.config.zone).astimezone(UTC)
        return min(last, self._ends[day, table.date_offset])


@contextmanager
def reading_conditions(workspace: Workspace, config: ProjectConfig | None = None) -> Iterator[Conditions]:
    """Gives the conditions as they are now, while a reading transaction is open."""
    config = config or workspace.config
    workspace.close_dead_runs(config)
    validity = validity_of(workspace, config)
    with workspace.store.reading() as connection:
        yield Conditions(connection, config, validity, workspace.clock())


def _conditions_of(open_incidents: Sequence[Incident]) -> dict[str, Condition]:
    """Returns what open incidents say of tables: a monitor has found them late or odd."""
    found: dict[str, Condition] = {}
    for incident in open_incidents:
        if incident.code == Code.OPS_STALE:
            found |= dict.fromkeys(incident.tables, Condition.STALE)
        elif incident.code == Code.RAW_VOLUME and not incident.urgent:
            found = dict.fromkeys(incident.tables, Condition.WARN) | found
    return found


def _sql_digests(config: ProjectConfig) -> dict[str, str]:
    return {task: definition_of(spec, config.settings.sql_dialect)["sql"] for task, spec in config.models.items()}
