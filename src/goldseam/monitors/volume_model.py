"""The volume model: how many rows a day should bring, judged from earlier days.

Everything is a median on a logarithmic scale, so errors are relative and a few odd days teach nothing.
"""

import calendar
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import pairwise
from statistics import median

WINDOW_DAYS = 400
"""Older days are never read. It is this long for the sake of monthly feeds."""
WINDOW_COUNTS = 98
"""Of the days within the window, only this many of the latest are read."""

_FEWEST_COUNTS = 7
_LEARNING_DAYS = 14
_LEVEL_COUNTS = 7
_NOISE_COUNTS = 56
_PATTERN_WEEKS = 8
_DEVIATIONS = 3.0
TOLERANCE = 0.2
"""A day this close to its prediction is ordinary, however steady the series."""
_FEW_ROWS = 5
"""Added before the logarithm, so that 2 rows instead of 4 is no halving."""
_SPARE_ROWS = 2
_LARGEST_SIZE = math.log(10**18)
"""Keeps the bounds of a wild series within a 64-bit column."""


@dataclass(frozen=True)
class VolumeRange:
    """A day's normal row counts. Both bounds are normal: a day is odd below `low` or above `high`."""

    low: int
    expected: int
    high: int


@dataclass(frozen=True)
class Forecast:
    """A day's range, and the parts of the model that a holiday's range is made from."""

    bounds: VolumeRange
    margin: float = 0
    """How far noise alone may take the day from what is expected, as a logarithm."""
    weekday_effect: float = 0


_Point = tuple[int, float]
"""A date's ordinal, whose remainder by 7 tells the weekday, and a logarithm."""


def predict(history: Sequence[tuple[date, int]], day: date) -> VolumeRange | None:
    """Returns the range for `day` from the days before it, or None while learning.

    A day that is not in `history` is unknown, not zero. Counts of the same date are added up.
    """
    found = forecast(history, day)
    return found.bounds if found else None


def forecast(history: Sequence[tuple[date, int]], day: date) -> Forecast | None:
    today = day.toordinal()
    counts = _window(history, today)
    if _is_learning(counts, today):
        return None
    idle = _idle_weekdays(counts)
    working = {when: rows for when, rows in counts.items() if when % 7 not in idle}
    if not any(working.values()) or _is_seldom_filled(counts):
        return Forecast(_mostly_empty(list(counts.values())))
    if today % 7 in idle:
        return Forecast(_mostly_empty([rows for when, rows in counts.items() if when % 7 == today % 7]))

    # Among large counts a zero is a missed delivery, which says nothing about the size of the next.
    small = median(rows for rows in working.values() if rows) <= _FEW_ROWS
    points = [(when, size_of(rows)) for when, rows in working.items() if rows or small]
    sizes, margin, weekday_effect = _sizes(points, today)
    bounds = range_of(*sizes)
    return Forecast(
        replace(bounds, low=0) if _is_often_empty(list(working.values())) else bounds, margin, weekday_effect
    )


def size_of(rows: float) -> float:
    """Returns a count on the model's logarithmic scale."""
    return math.log(rows + _FEW_ROWS)


def range_of(*sizes: float) -> VolumeRange:
    """Returns the counts of a low, an expected and a high size, widened to what is always tolerated."""
    low, expected, high = (math.exp(min(size, _LARGEST_SIZE)) - _FEW_ROWS for size in sizes)
    expected = max(expected, 0)
    low = min(low, expected * (1 - TOLERANCE))
    high = max(high, expected * (1 + TOLERANCE), expected + _SPARE_ROWS)
    return VolumeRange(max(round(low), 1 if expected >= _FEW_ROWS else 0), round(expected), round(high))


def _window(history: Sequence[tuple[date, int]], today: int) -> dict[int, int]:
    totals: dict[int, int] = defaultdict(int)
    for day, rows in history:
        if 0 < today - (when := day.toordinal()) <= WINDOW_DAYS:
            totals[when] += rows
    return dict(sorted(totals.items())[-WINDOW_COUNTS:])


def _is_learning(counts: dict[int, int], today: int) -> bool:
    if len(counts) < _FEWEST_COUNTS:
        return True
    first, last = min(counts), max(counts)
    if last - first < 2 * len(counts) and all(when % 7 != today % 7 for when in counts):
        return True  # A daily feed that has never come on this weekday.
    # Only a second week tells a weekly pattern from noise, but a flat week has neither.
    flat = 0 < max(counts.values()) <= min(counts.values()) * (1 + TOLERANCE)
    return today - first < _LEARNING_DAYS and not flat


def _idle_weekdays(counts: dict[int, int]) -> set[int]:
    """Returns the weekdays that are mostly empty while the days around them are not."""
    if all(counts.values()):
        return set()
    empty: dict[int, list[bool]] = defaultdict(list)
    for when, rows in counts.items():
        if any(counts.get(when + offset) for offset in range(-3, 4)):
            empty[when % 7].append(rows == 0)
    latest = {weekday: flags[-_PATTERN_WEEKS:] for weekday, flags in empty.items()}
    return {weekday for weekday, flags in latest.items() if sum(flags) > 0.7 * len(flags)}


def _is_seldom_filled(counts: dict[int, int]) -> bool:
    """Tells whether days with rows are more than a week apart, with empty ones between."""
    filled = [when for when, rows in counts.items() if rows]
    return 1 < len(filled) < len(counts) / 7 and median(after - before for before, after in pairwise(filled)) > 7


def _mostly_empty(counts: list[int]) -> VolumeRange:
    """Returns the range of a day on which nothing is expected. A size that has come twice may come again."""
    second_largest = max(sorted(counts)[:-1], default=0)
    return VolumeRange(0, 0, math.ceil(second_largest * (1 + TOLERANCE)) + _SPARE_ROWS)


def _is_often_empty(counts: list[int]) -> bool:
    """Tells whether empty days are usual. An outage counts once, however long it was."""
    spells = sum(1 for before, rows in pairwise(counts) if before and not rows)
    return spells >= max(3, len(counts) / 10)


def _sizes(points: list[_Point], today: int) -> tuple[tuple[float, float, float], float, float]:
    """Returns the low, expected and high size, the margin and the weekday's effect, all as logarithms."""
    slope = _slope(points)
    points = [(when, size - slope * when) for when, size in points]
    effects = _weekday_effects(points)
    levels = [size - effects.get(when % 7, 0) for when, size in points]
    # How far each day was from what the days before it foretold.
    errors = [
        (points[index][0], levels[index] - median(levels[max(index - _LEVEL_COUNTS, 0) : index]))
        for index in range(1, len(points))
    ]
    # A trend is not carried far into a silence.
    latest = [when for when, _ in points[-_LEVEL_COUNTS:]]
    horizon = min(today, 2 * latest[-1] - latest[0])
    expected = median(levels[-_LEVEL_COUNTS:]) + effects.get(today % 7, 0) + slope * horizon
    margin = _DEVIATIONS * _noise(errors, today, len(effects))
    monthly = _monthly_effect(errors, today, max(margin, TOLERANCE))
    if monthly:
        margin = max(margin, TOLERANCE)
    sizes = expected + min(monthly, 0) - margin, expected + monthly, expected + max(monthly, 0) + margin
    return sizes, margin, effects.get(today % 7, 0)


def _slope(points: list[_Point]) -> float:
    """Returns the growth per day, if it is clear. A level shift spoils only one week of the comparisons."""
    recent = points[-_NOISE_COUNTS:]
    sizes = dict(recent)
    slopes = [(size - sizes[when - 7]) / 7 for when, size in recent if when - 7 in sizes]
    if len(slopes) < len(recent) / 3:
        slopes = [(size - earlier) / (when - then) for (then, earlier), (when, size) in pairwise(recent)]
    if len(slopes) < _FEWEST_COUNTS - 1:
        return 0
    slope = median(slopes)
    doubt = _deviation([each - slope for each in slopes]) / math.sqrt(len(slopes))
    return slope if abs(slope) > _DEVIATIONS * doubt else 0


def _weekday_effects(points: list[_Point]) -> dict[int, float]:
    """Returns how far each weekday lies from the days around it, where that is more than chance."""
    recent = points[-7 * _PATTERN_WEEKS :]
    sizes = [size for _, size in recent]
    offsets: dict[int, list[float]] = defaultdict(list)
    for index, (when, size) in enumerate(recent):
        start = max(min(index - 3, len(sizes) - 7), 0)
        offsets[when % 7].append(size - median(sizes[start : start + 7]))
    effects = {weekday: median(each) for weekday, each in offsets.items()}
    changes = [after - before for each in offsets.values() for before, after in pairwise(each)]
    if not changes:
        return {}
    scatter = _deviation(changes) / math.sqrt(2)
    return {day: effect for day, effect in effects.items() if abs(effect) > 2.5 * scatter / len(offsets[day]) ** 0.5}


def _noise(errors: list[_Point], today: int, effects_fitted: int) -> float:
    recent = errors[-_NOISE_COUNTS:]
    if not recent:
        return 0
    noise = _deviation([error for _, error in recent])
    # A quiet weekday can be far noisier than the others.
    same_weekday = [error for when, error in recent if when % 7 == today % 7]
    if len(same_weekday) >= 4 and (own := _deviation(same_weekday)) > 2 * noise:
        noise = own
    # Few errors understate the noise, the more so as the effects were fitted to the same days.
    return noise * (1 + (3 + effects_fitted) / len(recent))


def _deviation(errors: list[float]) -> float:
    """Estimates the standard deviation of normal errors from their 70th percentile, which outliers do not reach."""
    return sorted(map(abs, errors))[len(errors) * 7 // 10] / 1.036


def _monthly_effect(errors: list[_Point], today: int, margin: float) -> float:
    """Returns the spike or dip that this day of the month had in at least two earlier months."""
    odd = [(when, error) for when, error in errors if abs(error) > margin]
    if len(odd) < 2:
        return 0
    places = _places_in_month(today)
    alike: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for when, error in odd:
        for way, _ in _places_in_month(when) & places:
            alike[way, error > 0].append(error)
    repeated = [alike[key] for key in sorted(alike) if len(alike[key]) >= 2]
    commonest = max(repeated, key=len, default=[0.0])
    return median(commonest)


@lru_cache(maxsize=WINDOW_DAYS)
def _places_in_month(ordinal: int) -> frozenset[tuple[str, int]]:
    day = date.fromordinal(ordinal)
    first_weekday, length = calendar.monthrange(day.year, day.month)
    places = {("from the start", day.day), ("from the end", length - day.day)}
    if day.weekday() < 5:
        workdays = [number for number in range(1, length + 1) if (first_weekday + number - 1) % 7 < 5]
        index = workdays.index(day.day)
        places |= {("workday from the start", index), ("workday from the end", len(workdays) - index)}
    return frozenset(places)
