"""The timetable: what the config alone says about scheduling, worked out once for each version of the files."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

from cronsim import CronSim

from goldseam.catalog.lineage import Lineage
from goldseam.codes import UsageError, unknown
from goldseam.config.job import Trigger
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.runner.graph import Node
from goldseam.runner.plan import RunRequest, plan
from goldseam.sources.python.config import PythonEntity

JUST_DUE = timedelta(minutes=30, seconds=1)
"""A schedule that is new to the scheduler begins this long ago."""

_LOOKS_BACK = (timedelta(minutes=1), timedelta(hours=1), timedelta(days=1), timedelta(days=32))


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: ZoneInfo

    def after(self, moment: datetime) -> datetime:
        slots = (slot.astimezone(UTC) for slot in CronSim(self.expression, moment.astimezone(self.zone)))
        # In the repeated hour, a later time of day can be an earlier instant.
        return next(slot for slot in slots if slot > moment)

    def latest(self, after: datetime, until: datetime) -> datetime | None:
        """Returns the last slot in a span. It looks near the end first, so a long downtime is not walked through."""
        for start in (*(until - span for span in _LOOKS_BACK if until - span > after), after):
            found = None
            while (start := self.after(start)) <= until:
                found = start
            if found:
                return found
        return None

    def days(self, after: datetime, until: datetime, zone: ZoneInfo) -> list[date]:
        """Returns the dates in `zone` that have a slot in a span."""
        found = []
        while (slot := self.after(after)) <= until:
            found.append(slot.astimezone(zone).date())
            after = max(slot, datetime.combine(found[-1], time.max, zone).astimezone(UTC))
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class TimedJob:
    name: str
    trigger: Trigger
    cron: Cron | None
    tables: tuple[str, ...]
    """The tables of `table_update`, by their full names."""
    nodes: Sequence[Node]

    @property
    def entities(self) -> list[EntitySpec]:
        return [node.spec for node in self.nodes if isinstance(node.spec, EntitySpec)]

    @property
    def tasks(self) -> frozenset[str]:
        return frozenset(node.task for node in self.nodes if node.spec)

    @property
    def locks(self) -> frozenset[str]:
        return frozenset(node.lock for node in self.nodes if node.lock)


class Timetable:
    def __init__(self, config: ProjectConfig) -> None:
        self.config = config
        self.specs = config.specs
        self.lineage = Lineage.of(config)
        self.problems = config.errors
        self.entities: dict[str, list[EntitySpec]] = defaultdict(list)
        """The enabled entities, by load."""
        for spec in config.entities.values():
            self.entities[spec.lock] += [spec] if spec.enabled else []
        self.jobs: dict[str, TimedJob] = {}
        self.jobs_of: dict[str, list[str]] = {}
        """The jobs with a trigger that run each task."""
        self.broken_jobs: set[str] = set()
        for name, job in config.jobs.items():
            if job.trigger and job.enabled:
                self._add_job(name, job.trigger)
        self.broken_files = {problem.file for problem in self.problems}
        triggering = {table for job in self.jobs.values() for table in job.tables}
        self.followed_tables = {*config.models, *triggering, *chain(*self.lineage.reads.values())}
        """The tables whose changes can start something."""
        self.followed_tasks = {*config.models, *filter(None, map(self.lineage.writer.get, triggering))}
        """The tasks whose last outcome counts even while nothing has failed."""

    def _add_job(self, name: str, trigger: Trigger) -> None:
        try:
            nodes = plan(self.config, RunRequest(targets=(name,)), lambda spec: [date.min])
            tables = tuple(map(self._full_name, trigger.table_update))
        except UsageError as error:
            self.broken_jobs.add(name)
            # What it names may be in a file that cannot be read, and that is reported already.
            if not self.config.errors:
                own = [self.config.job_files[name].problem(("trigger",), str(error))]
                found: Sequence[Problem] = error.problems if isinstance(error, ConfigError) else own
                self.problems += found
            return
        cron = Cron(trigger.cron, ZoneInfo(trigger.timezone or self.config.settings.timezone)) if trigger.cron else None
        self.jobs[name] = TimedJob(name, trigger, cron, tables, nodes)
        for task in self.jobs[name].tasks:
            self.jobs_of.setdefault(task, []).append(name)

    def _full_name(self, table: str) -> str:
        known = {*self.lineage.writer, *self.config.watched}
        for name in (table.lower(), f"watch.{table.lower()}"):
            if name in known:
                return name
        raise UsageError(unknown("table", table, known))


def is_dated(spec: EntitySpec) -> bool:
    """Tells whether an entity's past snapshots can be fetched."""
    return spec.mode == "snapshot" and spec.entity.is_dated


def digest_of_file(config: ProjectConfig, spec: EntitySpec | ModelSpec) -> str:
    """Returns a hash of a task's file, which changes when somebody may have mended what it failed on."""
    sql = spec.sql if isinstance(spec, ModelSpec) else ""
    code = spec.entity.deployed_code if isinstance(spec, EntitySpec) and isinstance(spec.entity, PythonEntity) else {}
    files = b"".join([config.contents[spec.file], *code.values()])
    return hashlib.sha256(files + repr((sql, spec.unset)).encode()).hexdigest()[:16]


def days_between(before: date, after: date, freshness: timedelta) -> list[date]:
    """Returns the dates that a load should have taken between two that it did take."""
    step = max(freshness.days, 1)
    return [before + timedelta(days=count) for count in range(step, (after - before).days, step)]
