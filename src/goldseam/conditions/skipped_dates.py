"""The dates that a feed should have had a batch for, and that no failure tells of."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import median_low

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.config.templates import fill_date
from goldseam.pipeline.rest_days import rests_on
from goldseam.state import task_runs
from goldseam.state.batches import DeliveryState
from goldseam.state.gaps import Gap
from goldseam.state.task_runs import TaskRun

_LOOKS_BACK = timedelta(days=366)
_SHORT_HOLE = timedelta(days=7)
_WEEKEND = {5, 6}
_RECENT_LOADS = 120


def asked_for(spec: EntitySpec, day: date | None) -> tuple[str, ...]:
    """Returns what a source is asked for on a day: its path, query or params, with `{date}` filled in."""
    return tuple(fill_date(text, day) for text in spec.entity.templates.values()) if day else ()


@dataclass(frozen=True)
class LoadHistory:
    """One entity's loads, up to the `last` date that can be due."""

    connection: Connection
    config: ProjectConfig
    spec: EntitySpec
    last: date

    def skipped(self, recent: Sequence[DeliveryState], loads: Sequence[TaskRun], gaps: Mapping[str, Gap]) -> list[date]:
        """Returns the dates that are missing beside these deliveries and loads, and are not among `gaps` yet."""
        landed = [(each.landed_at, BatchId.parse(each.batch_id).day) for each in recent if each.landed_at]
        if not (landed and self.spec.entity.is_dated):
            return []
        delivered, run = {day for _, day in landed}, [each.snapshot_date for each in loads if each.snapshot_date]
        if self.spec.mode == "snapshot":
            failed = (gap.day for gap in gaps.values() if gap.run_id)
            known = {day for day in (*delivered, *run, *failed) if min(delivered) <= day <= self.last}
            found = self._never_run(
                [day for day in skipped_dates(known, min(landed)[1], self._freshness) if str(day) not in gaps]
            )
        else:
            found = self._left_behind(run[-1], delivered) if run and self.spec.entity.reads_files else []
        return [day for day in found if str(day) not in gaps and not rests_on(self.connection, self.spec, day)]

    @property
    def _freshness(self) -> timedelta | None:
        return self.config.loads[self.spec.lock].freshness

    def _never_run(self, days: list[date]) -> list[date]:
        empty = task_runs.days_without_rows(self.connection, self.spec.task, days[0]) if days else set()
        return [day for day in days if day not in empty]

    def _left_behind(self, day: date, delivered: set[date]) -> list[date]:
        """Returns, at an incremental entity's first load of a day, the earlier dates that no load looks at again."""
        recent = [each.snapshot_date for each in task_runs.history(self.connection, self.spec.task, _RECENT_LOADS)]
        known = {each for each in recent if each and each <= self.last}
        if day != max(known, default=None) or len(known) < 2 or recent.count(day) > 1:
            return []
        before, covered = max(known - {day}), {asked_for(self.spec, each) for each in known}
        never_run = (each for each in skipped_dates(known, min(known), self._freshness) if each > before)
        found = [each for each in never_run if asked_for(self.spec, each) not in covered]
        # Its file may have come after its last load. Only the YAML can say that a day without one is usual.
        may_be_empty = self.spec.entity.allow_empty or self.config.loads[self.spec.lock].allow_empty
        is_unusual = before in skipped_dates({*delivered, day}, min(delivered), None) and not may_be_empty
        return [before, *found] if is_unusual and asked_for(self.spec, before) != asked_for(self.spec, day) else found


def skipped_dates(known: Collection[date], began: date, freshness: timedelta | None) -> list[date]:
    """Returns the dates between `known` ones that the feed's `freshness` or its habit calls for.

    The feed `began` with the first date that it loaded. A backfill of one much older date promises none in between.
    """
    days = sorted(known)
    holes = [(before, after) for before, after in pairwise(days) if after > began or after - before <= _SHORT_HOLE]
    if all((after - before).days == 1 for before, after in holes):
        return []
    promised = max(freshness.days, 1) if freshness else None
    weekdays = set(range(7)) if promised == 1 else _usual_weekdays(days)
    if weekdays:
        found = [day for before, after in holes for day in _between(before, after, 1) if day.weekday() in weekdays]
    else:
        found = [day for before, after in holes for day in _between(before, after, promised)] if promised else []
    return [day for day in found if days[-1] - day <= _LOOKS_BACK]


def _between(before: date, after: date, step: int) -> Iterator[date]:
    """Yields every `step`th date that leaves a whole step to `after`, since a load that came late skipped nothing."""
    return (before + timedelta(days=count) for count in range(step, (after - before).days - step + 1, step))


def _usual_weekdays(days: Sequence[date]) -> set[int]:
    """Returns the weekdays on which a daily feed delivers, and none for a feed that is not daily."""
    if median_low((after - before).days for before, after in pairwise(days)) > 1:
        return set()
    # A week with no batch at all was an outage, which says nothing of the habit.
    mondays = {day - timedelta(days=day.weekday()) for day in days}
    weeks = (monday + timedelta(days=count) for monday in mondays for count in range(7))
    chances = Counter(day.weekday() for day in weeks if days[0] <= day <= days[-1])
    seen = Counter(day.weekday() for day in days)
    works_weekends = not _WEEKEND.isdisjoint(seen)

    def is_usual(weekday: int) -> bool:
        if chances[weekday] > 1:
            return 2 * seen[weekday] >= chances[weekday]
        return works_weekends or weekday not in _WEEKEND

    return set(filter(is_usual, range(7)))
