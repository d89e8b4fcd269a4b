"""The dates that a feed should have had a batch for, and that nothing ran for."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise
from statistics import median_low

_LOOKS_BACK = timedelta(days=366)
_SHORT_HOLE = timedelta(days=7)
_WEEKEND = {5, 6}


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
