"""The volume model with a calendar: holidays and their neighbours are predicted from their earlier times.

Such a day's effect is how far it lay from the forecast that ordinary days gave for it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from goldseam.config.calendars import Calendar
from goldseam.monitors.volume_model import TOLERANCE, WINDOW_COUNTS, Forecast, VolumeRange, forecast, range_of, size_of

_REMEMBERED_DAYS = 3 * 365 + 45
"""Three years, and the weeks by which Easter moves."""
HISTORY_DAYS = _REMEMBERED_DAYS + 2 * WINDOW_COUNTS
"""The history that a holiday needs: its earlier times, and the days from which they were forecast."""

_REACH = 3
_FEWEST_OTHERS = 2
_OTHERS_COMPARED = 5
_ALIKE = 0.15
"""Weekdays whose effects differ by less are of one kind, as working days are."""


class Occasion(NamedTuple):
    """A day's place beside the nearest holiday."""

    name: str
    days_after: int
    is_adjacent: bool
    """Whether it is the holiday itself, or the day or working day next to one."""


@lru_cache(maxsize=8192)
def occasion_of(holidays: Calendar, day: date) -> Occasion | None:
    """Returns a day's occasion, or None if no holiday is within reach."""
    if not (near := _near(holidays, day, day)):
        return None
    nearest = min(near, key=lambda each: abs(each - day))
    is_adjacent = any(abs((each - day).days) <= 1 or _is_weekend_between(*sorted((each, day))) for each in near)
    return Occasion(near[nearest], (day - nearest).days, is_adjacent)


def days_needed(holidays: Calendar, first: date, last: date) -> int:
    """Returns how many days of history the holidays near these days are learned from; 0 if there are none."""
    return HISTORY_DAYS if _near(holidays, first, last) else 0


def _near(holidays: Calendar, first: date, last: date) -> dict[date, str]:
    start, end = max(first.toordinal() - _REACH, 1), min(last.toordinal() + _REACH, date.max.toordinal())
    return holidays.between(date.fromordinal(start), date.fromordinal(end))


def is_ordinary(holidays: Calendar, day: date) -> bool:
    """Tells whether a day may teach what ordinary days are like."""
    return not (holidays and (near := occasion_of(holidays, day)) and near.is_adjacent)


def _is_weekend_between(first: date, last: date) -> bool:
    return first.weekday() >= 4 and last.weekday() == 0


@dataclass(frozen=True)
class _Seen:
    """An earlier holiday or neighbour, and what an ordinary day would have brought in its place."""

    day: date
    rows: int
    usual: Forecast

    @property
    def factor(self) -> float:
        return self.rows / self.usual.bounds.expected

    def is_like(self, usual: Forecast) -> bool:
        """Tells whether it fell on the same kind of weekday."""
        return abs(self.usual.weekday_effect - usual.weekday_effect) < _ALIKE


class HolidayModel:
    """Predicts the days of one series, each from those before it. `counts` has each date once, in order."""

    def __init__(self, counts: Sequence[tuple[date, int]], holidays: Calendar) -> None:
        self._counts, self._holidays = counts, holidays
        self._days = [day.toordinal() for day, _ in counts]
        self._forecasts: dict[date, Forecast | None] = {}

    def predict(self, day: date) -> VolumeRange | None:
        """Returns a day's range; None while the series, or its holidays, are being learned."""
        usual, occasion = self._ordinary(day), occasion_of(self._holidays, day)
        if usual is None or occasion is None:
            return usual.bounds if usual else None
        earlier = self._earlier(day, occasion.days_after)
        own = [each for name, each in earlier if name == occasion.name]
        if not usual.bounds.expected:
            most = max((rows for _, rows in own), default=0)
            return replace(usual.bounds, high=max(usual.bounds.high, math.ceil(most * (1 + TOLERANCE))))
        if occasion.days_after:
            same_weekday = [each for _, each in earlier if each[0].weekday() == day.weekday()]
            return _of_neighbour(day, usual, self._seen(own), self._seen(same_weekday[-_OTHERS_COMPARED:]))
        return _of_holiday(usual, self._seen(own), lambda: self._seen([each for _, each in earlier]))

    def factors(self, day: date) -> tuple[float, float, float] | None:
        """Returns by what a holiday multiplies a day's low, expected and high count; None while that is not known."""
        if occasion_of(self._holidays, day) is None:
            return 1, 1, 1
        usual, bounds = self._ordinary(day), self.predict(day)
        if usual is None or bounds is None:
            return None
        low, expected, high = (
            own / other if other else 1 for own, other in zip(astuple(bounds), astuple(usual.bounds), strict=True)
        )
        return low, expected, high

    def _ordinary(self, day: date) -> Forecast | None:
        """Returns the forecast of a day as if no holiday were near, from the days that no holiday has touched."""
        if day not in self._forecasts:
            end = bisect_left(self._days, day.toordinal())
            window = self._counts[max(end - WINDOW_COUNTS, 0) : end]
            self._forecasts[day] = forecast([each for each in window if is_ordinary(self._holidays, each[0])], day)
        return self._forecasts[day]

    def _earlier(self, day: date, days_after: int) -> list[tuple[str, tuple[date, int]]]:
        """Returns the counts that lay so many days after a holiday, each with that holiday's name."""
        start, end = (bisect_left(self._days, day.toordinal() - back) for back in (_REMEMBERED_DAYS, 0))
        found = ((occasion_of(self._holidays, each[0]), each) for each in self._counts[start:end])
        return [(near.name, each) for near, each in found if near and near.days_after == days_after]

    def _seen(self, counts: Sequence[tuple[date, int]]) -> list[_Seen]:
        """Compares days with their forecasts. One that would have been empty anyway, as a Sunday, shows nothing."""
        found = ((day, rows, self._ordinary(day)) for day, rows in counts)
        return [_Seen(day, rows, usual) for day, rows, usual in found if usual and usual.bounds.expected]


def _of_holiday(usual: Forecast, own: Sequence[_Seen], all_holidays: Callable[[], list[_Seen]]) -> VolumeRange | None:
    """Returns the range of a holiday. The other holidays are read only where its own earlier times do not tell."""
    if alike := [each for each in own if each.is_like(usual)]:
        return _range(usual, _typical(usual, alike), len(alike))
    if not own:
        others = [each.factor for each in all_holidays()]
        # It may be like any other holiday, or like none.
        return _range(usual, [median(others), *others, 1], len(others)) if len(others) >= _FEWEST_OTHERS else None
    # It fell on another kind of weekday. Its effect may come on top of the weekday's, or take its place.
    instead = median(each.factor * math.exp(each.usual.weekday_effect - usual.weekday_effect) for each in own)
    lower, higher = sorted((median(each.factor for each in own), instead))
    others = [each.factor for each in all_holidays() if each.is_like(usual)]
    is_settled = others and min(others) > (lower + higher) / 2
    return _range(usual, [higher] if is_settled else [higher, lower], len(own))


def _of_neighbour(day: date, usual: Forecast, own: Sequence[_Seen], same_weekday: Sequence[_Seen]) -> VolumeRange:
    """Returns the range of a day beside a holiday. That depends on its weekday, as a bridge to the weekend shows."""
    if repeats := [each for each in own if each.day.weekday() == day.weekday()]:
        return _range(usual, _typical(usual, repeats), len(repeats))
    if len(own) > 1 and _agree(own) and any(each.is_like(usual) for each in own):
        factors = _typical(usual, own)
    else:
        factors = [1, *(factor for each in own for factor in _typical(usual, [each]))]
    factors += _typical(usual, same_weekday) if same_weekday else []
    return _range(usual, factors, len(own) or len(same_weekday))


def _agree(seen: Sequence[_Seen]) -> bool:
    return min(each.factor for each in seen) >= max(each.factor for each in seen) * (1 - TOLERANCE)


def _typical(usual: Forecast, seen: Sequence[_Seen]) -> list[float]:
    """Returns the median factor, or 1 if chance explains it. Of two days that disagree, either may have been odd."""
    factors = [each.factor for each in seen]
    if len(seen) == 2 and not _agree(seen):
        return factors[::-1]
    two_deviations = usual.margin * 2 / 3 / math.sqrt(len(seen))
    return [1 if abs(median(factors) - 1) < two_deviations else median(factors)]


def _range(usual: Forecast, factors: Sequence[float], times_seen: int) -> VolumeRange:
    """Returns the range that covers an ordinary day multiplied by any of the factors. The first is expected."""

    def times(factor: float) -> VolumeRange:
        if factor == 1:
            return usual.bounds
        size, usual_size = size_of(factor * usual.bounds.expected), size_of(usual.bounds.expected)
        # Small counts vary more by chance alone, and a factor from few days is uncertain itself.
        counting = 9 * max(math.exp(-size) - math.exp(-usual_size), 0)
        margin = math.sqrt((usual.margin**2 + counting) * (1 + 1 / times_seen))
        return range_of(size - margin, size, size + margin)

    ranges = list(map(times, factors))
    low = min(each.low for each in ranges) if usual.bounds.low else 0
    return VolumeRange(low, ranges[0].expected, max(each.high for each in ranges))
