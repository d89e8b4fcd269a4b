"""The console's charts. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby

from goldseam.console.wording import duration, label, percent, short_count, standing
from goldseam.monitors.backtest import DayVolume
from goldseam.state.load_logs import BatchCheck
from goldseam.state.task_runs import AttemptRecord


@dataclass(frozen=True)
class Measurement:
    label: str
    value: float
    tone: str
    title: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    measurement: Measurement


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    step: float
    """The width that each measurement has."""
    grid: list[tuple[float, str]]
    bands: list[str] = field(default_factory=list)
    """A polygon's points for each stretch of measurements with a range."""
    limit: float | None = None

    @property
    def line(self) -> str:
        return _coordinates([(point.x, point.y) for point in self.points])


def chart(measurements: Sequence[Measurement], unit: Callable[[float], str], limit: float | None = None) -> Chart:
    """The axis starts at zero."""
    highest = max((max(each.value, each.high or 0) for each in measurements), default=0)
    # A range far above every measurement would flatten them all.
    highest = min(highest, 3 * max((each.value for each in measurements), default=0) or highest)
    ticks = _ticks(max(highest, (limit or 0) * 1.2), is_count=limit is None)
    step = 100 / max(len(measurements), 1)

    def y(value: float) -> float:
        return round(100 - 100 * min(value / ticks[-1], 1), 2)

    points = [Point(round(step * (at + 0.5), 2), y(each.value), each) for at, each in enumerate(measurements)]
    bands = []
    for has_range, stretch in groupby(points, lambda point: point.measurement.high is not None):
        edges = [(point.x + side * step / 2, point.measurement) for point in stretch for side in (-1, 1)]
        if has_range:
            above = [(x, y(each.high or 0)) for x, each in edges]
            bands.append(_coordinates(above + [(x, y(each.low or 0)) for x, each in reversed(edges)]))
    return Chart(points, step, [(y(tick), unit(tick)) for tick in ticks], bands, None if limit is None else y(limit))


def _ticks(highest: float, *, is_count: bool) -> list[float]:
    rough = max(highest / 4, 1 if is_count else 0.0025)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * at for at in range(max(math.ceil(highest / step), 1) + 1)]


def _coordinates(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)


@dataclass(frozen=True)
class Span:
    x: float
    width: float
    tone: str
    title: str


@dataclass(frozen=True)
class Pass:
    """A run, or one repair of it. Hours may lie between two, so each has its own scale."""

    number: int
    began: datetime
    length: timedelta
    lanes: list[tuple[str, list[Span]]]


def volume_chart(days: Sequence[DayVolume]) -> Chart:
    def measurement(day: DayVolume) -> Measurement:
        predicted = "" if day.low is None else f", predicted {day.low:,} to {day.high:,}"
        tone = "failed" if day.is_low or day.is_high else "running"
        return Measurement(
            str(day.date), day.rows, tone, f"{day.date}: {day.rows:,} rows{predicted}", day.low, day.high
        )

    return chart(list(map(measurement, days)), short_count)


def reject_chart(batches: Sequence[BatchCheck], limit: float) -> Chart:
    def measurement(batch: BatchCheck) -> Measurement:
        title = f"{batch.batch_id}: {batch.rejected_rows:,} of {batch.total_rows:,} ({percent(batch.reject_ratio)})"
        return Measurement(batch.batch_id, batch.reject_ratio, batch.status.lower(), title)

    return chart(list(map(measurement, batches)), percent, limit)


def timeline(attempts: Sequence[AttemptRecord], starts: Sequence[datetime], now: datetime) -> list[Pass]:
    by_pass: dict[int, list[tuple[AttemptRecord, datetime, datetime]]] = {}
    for attempt in attempts:
        end = attempt.ended_at or now
        begin = min(attempt.started_at or end, end)
        by_pass.setdefault(max(bisect_right(starts, attempt.ended_at or now) - 1, 0), []).append((attempt, begin, end))
    return [_pass(number, starts[number], by_pass[number]) for number in sorted(by_pass)]


def _pass(number: int, began: datetime, timed: Sequence[tuple[AttemptRecord, datetime, datetime]]) -> Pass:
    length = max(*(end - began for _, _, end in timed), timedelta(milliseconds=1))
    lanes: dict[int, tuple[str, list[Span]]] = {}
    for attempt, begin, end in timed:
        begin, word = max(begin, began), standing(attempt)
        code = "" if attempt.code in (None, "NONE") else f" {attempt.code}"
        title = f"Attempt {attempt.attempt}: {label(word)}{code}, {duration(end - begin)}"
        span = Span(
            round(100 * ((begin - began) / length), 2), round(max(100 * ((end - begin) / length), 0.4), 2), word, title
        )
        lanes.setdefault(attempt.position, (attempt.task, []))[1].append(span)
    return Pass(number, began, length, list(lanes.values()))
