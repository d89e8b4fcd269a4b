"""The model of when a table's next commit is overdue, learned from its earlier ones.

The question put to the history is: at this point of earlier weeks, how long was it until the next commit?
Nights, weekends and uneven timetables then need no rules of their own.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median_high, median_low
from zoneinfo import ZoneInfo

from goldseam.pipeline.rest_days import skipping

WINDOW_DAYS = 400
"""Commits that are this much older than the last are never read. It is this long for the sake of monthly feeds."""

_DAY = timedelta(days=1)
_WEEK = timedelta(days=7)
_ACTIVE_DAYS_READ = 56
_FEWEST_ACTIVE_DAYS = 3
_FEWEST_ARRIVALS = 4
_CYCLES_COMPARED = 7
_BURST_GAP = timedelta(minutes=14)
_LONGEST_BURST = timedelta(hours=2)
_LEAST_GRACE = timedelta(minutes=15)
_DAILY_GRACE = timedelta(hours=3)


def expected_by(
    commits: Sequence[datetime], zone: ZoneInfo, is_idle: Callable[[date], bool] = lambda day: False
) -> datetime | None:
    """Returns the time, in UTC, after which a table with these commits is late; None while learning.

    No commit is due on a day for which `is_idle` holds.
    """
    if any(commit.tzinfo is None for commit in commits):
        raise ValueError("Commit times need a time zone.")
    moments = _recent(sorted({commit.astimezone(UTC) for commit in commits}))
    arrivals = _arrivals(moments)
    if len(arrivals) < _FEWEST_ARRIVALS or len({each.date() for each in arrivals}) < _FEWEST_ACTIVE_DAYS:
        return None
    last = moments[-1]
    gaps = [(after, after - before) for before, after in pairwise(arrivals)]
    period = _typical(gaps)
    unevenness = _typical((moment, abs(gap - period)) for moment, gap in gaps)
    if period > _WEEK + _DAY:
        longest_usual = max(gap for _, gap in gaps if gap <= period * 1.25)
        return skipping(is_idle, last + longest_usual, max(period / 10, 3 * unevenness), zone)

    def is_off(moment: datetime) -> bool:
        return is_idle(moment.astimezone(zone).date())

    # The feed's timetable may follow the local clock or UTC; they part when the clocks change.
    return max(_by_timetable(arrivals, last, period, unevenness, clock, is_off) for clock in (zone, UTC))


def _recent(moments: list[datetime]) -> list[datetime]:
    if not moments:
        return []
    moments = moments[bisect_left(moments, moments[-1] - WINDOW_DAYS * _DAY) :]
    first_day = sorted({moment.date() for moment in moments})[-_ACTIVE_DAYS_READ:][0]
    return [moment for moment in moments if moment.date() >= first_day]


def _arrivals(moments: list[datetime]) -> list[datetime]:
    """Groups commits into arrivals. A short burst is one; a long one is a stream, and is only thinned out."""
    bursts: list[list[datetime]] = []
    for moment in moments:
        if bursts and moment - bursts[-1][-1] <= _BURST_GAP:
            bursts[-1].append(moment)
        else:
            bursts.append([moment])
    arrivals = []
    for burst in bursts:
        arrivals.append(burst[0])
        if burst[-1] - burst[0] > _LONGEST_BURST:
            for moment in burst:
                if moment - arrivals[-1] > _BURST_GAP:
                    arrivals.append(moment)
    return arrivals


def _typical(spans: Iterable[tuple[datetime, timedelta]]) -> timedelta:
    """Returns a median in which each day has one vote, so that a backfill cannot outvote the routine."""
    by_day: dict[date, list[timedelta]] = defaultdict(list)
    for moment, span in spans:
        by_day[moment.date()].append(span)
    return median_low([median_high(each) for each in by_day.values()] or [timedelta(0)])


def _by_timetable(
    arrivals: list[datetime],
    last: datetime,
    period: timedelta,
    unevenness: timedelta,
    clock: tzinfo,
    is_off: Callable[[datetime], bool],
) -> datetime:
    times = sorted(_on_clock(arrival, clock) for arrival in arrivals)
    now = _on_clock(last, clock)
    cycle = _WEEK if now - times[0] >= _WEEK else _DAY
    drift = _typical((time, _distance(times, time - cycle)) for time in times if time - cycle >= times[0])
    jitter = min(drift, unevenness)
    grace = max(_LEAST_GRACE, min(period / 2, _DAILY_GRACE), period / 8, 5 * jitter)
    # Commits this soon after the last are the same delivery, come at another time. Random arrivals need more room.
    room = 3 * grace if jitter > period / 4 else grace
    due = _next_in_earlier_cycles(times, now + room, cycle) or now + period
    if drift > 3 * unevenness + period / 20:
        due = max(due, now + period)  # A steady interval that does not divide a week, such as three days.
    while is_off((due := _past_unseen_weekend(due, times) if cycle == _DAY else due).replace(tzinfo=clock)):
        due = _next_in_earlier_cycles(times, due + room, cycle) or due + max(period, _LEAST_GRACE)
    readings = (due.replace(tzinfo=clock, fold=fold).astimezone(UTC) for fold in (0, 1))
    return max(last, *readings) + grace


def _on_clock(moment: datetime, clock: tzinfo) -> datetime:
    return moment.astimezone(clock).replace(tzinfo=None)


def _distance(times: list[datetime], moment: datetime) -> timedelta:
    index = bisect_left(times, moment)
    return min(abs(time - moment) for time in times[max(index - 1, 0) : index + 1])


def _next_in_earlier_cycles(times: list[datetime], after: datetime, cycle: timedelta) -> datetime | None:
    """Returns when the next commit came in earlier cycles: the median, so that no outage or rerun decides it."""
    answers = []
    for back in range(1, _CYCLES_COMPARED + 1):
        then = after - back * cycle
        if times[0] <= then < times[-1]:
            answers.append(times[bisect_right(times, then)] + back * cycle)
    return median_high(answers) if answers else None


def _past_unseen_weekend(due: datetime, times: list[datetime]) -> datetime:
    """Moves a deadline from a weekend to Monday while the feed is not yet known to work at weekends."""
    seen = {time.weekday() for time in times}
    if due.weekday() < 5 or due.weekday() in seen:
        return due
    # By then Monday's first commit has come, at whatever hour the feed's day starts.
    monday = due.date() + (7 - due.weekday()) * _DAY
    return datetime.combine(monday, max(due.time(), min(time.time() for time in times)))
