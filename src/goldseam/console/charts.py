"""The console's charts. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby

from goldseam.codes import Status
from goldseam.codes.phrases import plural
from goldseam.console.wording import display_state, duration, label, percent, short_count
from goldseam.monitors.backtest import DayVolume
from goldseam.reports.passes import pass_at
from goldseam.state.load_logs import BatchCheck
from goldseam.state.task_runs import AttemptRecord


@dataclass(frozen=True)
class Measurement:
    label: str
    value: float
    tone: str
    reading: str
    """Its value in words."""
    remark: str = ""
    """What its tone stands for, where that needs a look."""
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
    """Lays out measurements from left to right, on an axis that starts at zero."""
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


_BAR_HEIGHTS = {"ok": 6, "warn": 11}
_LANE_HEIGHT = 16


@dataclass(frozen=True)
class Span:
    x: float
    width: float
    tone: str
    reading: str

    @property
    def height(self) -> int:
        """A worse outcome is a taller bar, so that colour is not the only sign of it."""
        return _BAR_HEIGHTS.get(self.tone, _LANE_HEIGHT)


@dataclass(frozen=True)
class Timeline:
    """The attempts of one pass. Hours may lie between two passes, so each has its own scale."""

    number: int
    began: datetime
    length: timedelta
    lanes: list[tuple[str, list[Span]]]


def volume_chart(days: Sequence[DayVolume]) -> Chart:
    measurements = []
    for day in days:
        reading = plural(day.rows, "row") + ("" if day.low is None else f", predicted {day.low:,} to {day.high:,}")
        remark = "Low" if day.is_low else "High" if day.is_high else ""
        tone = "failed" if remark else "running"
        measurements.append(Measurement(str(day.date), day.rows, tone, reading, remark, day.low, day.high))
    return chart(measurements, short_count)


def reject_chart(batches: Sequence[BatchCheck], limit: float) -> Chart:
    measurements = []
    for batch in batches:
        reading = f"{batch.rejected_rows:,} of {batch.total_rows:,} ({percent(batch.reject_ratio)})"
        remark = "" if batch.status == Status.OK else batch.status
        measurements.append(Measurement(batch.batch_id, batch.reject_ratio, batch.status.lower(), reading, remark))
    return chart(measurements, percent, limit)


def timeline(
    attempts: Sequence[AttemptRecord], starts: Sequence[datetime], now: datetime, dates: Mapping[int, str]
) -> list[Timeline]:
    """Lays out a run's attempts in time, each in the pass that it ended in.

    `starts` says when each pass began, and `dates` which date to name beside a task, by its position.
    """
    by_pass: dict[int, list[AttemptRecord]] = {}
    for attempt in attempts:
        by_pass.setdefault(pass_at(starts, attempt.ended_at or now), []).append(attempt)
    return [_of_pass(number, starts[number], by_pass[number], now, dates) for number in sorted(by_pass)]


def _of_pass(
    number: int, began: datetime, attempts: Sequence[AttemptRecord], now: datetime, dates: Mapping[int, str]
) -> Timeline:
    length = max(*((each.ended_at or now) - began for each in attempts), timedelta(milliseconds=1))
    lanes: dict[int, tuple[str, list[Span]]] = {}
    for attempt in attempts:
        end, state = attempt.ended_at or now, display_state(attempt)
        begin = max(min(attempt.started_at or end, end), began)
        code = "" if attempt.code in (None, "NONE") else f" {attempt.code}"
        reading = f"Attempt {attempt.attempt}: {label(state)}{code}, {duration(end - begin)}"
        x, width = 100 * ((begin - began) / length), max(100 * ((end - begin) / length), 0.4)
        name = f"{attempt.task} for {dates[attempt.position]}" if attempt.position in dates else attempt.task
        _, spans = lanes.setdefault(attempt.position, (name, []))
        spans.append(Span(round(x, 2), round(width, 2), state, reading))
    return Timeline(number, began, length, list(lanes.values()))
