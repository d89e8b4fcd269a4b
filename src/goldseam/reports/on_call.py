"""What a period cost the people on call, and what it spared them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from heapq import nlargest
from statistics import median
from zoneinfo import ZoneInfo

from goldseam.codes.errors import UsageError
from goldseam.state import periods
from goldseam.state.periods import Opened, Period
from goldseam.workspace import Workspace

NIGHT_BEGINS, NIGHT_ENDS = time(22), time(7)
_NOISIEST = 8


@dataclass(frozen=True)
class OwnerWorkload:
    owner: str | None
    incidents: int
    pages: int
    night_pages: int
    median_to_acknowledge: timedelta | None
    median_to_recover: timedelta | None


@dataclass(frozen=True)
class AlertCounts:
    name: str
    incidents: int = 0
    failures: int = 0
    """Attempts, retried ones too."""
    warnings: int = 0


@dataclass(frozen=True)
class OnCallReport:
    first_day: date
    last_day: date
    runs: int
    incidents: int
    """Opened in the period. The times to acknowledge and to recover are theirs."""
    still_open: int
    pages: int
    night_pages: int
    failed_attempts: int
    absorbed: int
    """Failed attempts that a retry or an automatic repair made good before anybody was to be told."""
    median_to_recover: timedelta | None
    longest_to_recover: timedelta | None
    owners: Sequence[OwnerWorkload]
    noisiest_tables: Sequence[AlertCounts]
    noisiest_codes: Sequence[AlertCounts]


def on_call_report(workspace: Workspace, first_day: date | None, last_day: date | None) -> OnCallReport:
    """Days and nights are those of the project's time zone. By default, the four weeks up to today."""
    zone = ZoneInfo(workspace.config.settings.timezone)
    last_day = last_day or workspace.clock().astimezone(zone).date()
    if not all(1970 <= day.year < 9999 for day in (first_day or last_day, last_day)):
        raise UsageError("The period must lie between the years 1970 and 9998.")
    first_day = first_day or last_day - timedelta(days=27)
    if first_day > last_day:
        raise UsageError(f"The period ends on {last_day}, before it begins on {first_day}.")
    period = Period(datetime.combine(first_day, time.min, zone), datetime.combine(last_day, time.max, zone))
    with workspace.store.reading() as connection:
        opened = periods.opened(connection, period)
        sent = periods.pages(connection, period)
        attempts = periods.troubled_attempts(connection, period)
        absorbed, runs = periods.absorbed_failures(connection, period), periods.count_runs(connection, period)
    pages = Counter(owner for owner, _ in sent)
    at_night = Counter(owner for owner, at in sent if not NIGHT_ENDS <= at.astimezone(zone).time() < NIGHT_BEGINS)
    by_table, by_code = _noise(opened, attempts)
    recoveries = _times_until(opened, "resolved_at")
    return OnCallReport(
        first_day=first_day,
        last_day=last_day,
        runs=runs,
        incidents=len(opened),
        still_open=len(opened) - len(recoveries),
        pages=pages.total(),
        night_pages=at_night.total(),
        failed_attempts=sum(count for _, _, status, count in attempts if status == "FAILED"),
        absorbed=absorbed,
        median_to_recover=_median(recoveries),
        longest_to_recover=max(recoveries, default=None),
        owners=_workloads(opened, pages, at_night),
        noisiest_tables=by_table,
        noisiest_codes=by_code,
    )


def _workloads(
    opened: Sequence[Opened], pages: Counter[str | None], at_night: Counter[str | None]
) -> list[OwnerWorkload]:
    owned: dict[str | None, list[Opened]] = {owner: [] for owner in pages}
    for incident in opened:
        owned.setdefault(incident.owner, []).append(incident)
    workloads = [
        OwnerWorkload(
            owner,
            len(own),
            pages[owner],
            at_night[owner],
            _median(_times_until(own, "acknowledged_at")),
            _median(_times_until(own, "resolved_at")),
        )
        for owner, own in owned.items()
    ]
    return sorted(workloads, key=lambda each: (-each.pages, -each.incidents, each.owner or ""))


def _noise(
    opened: Sequence[Opened], attempts: Iterable[tuple[str, str, str, int]]
) -> tuple[list[AlertCounts], list[AlertCounts]]:
    """Each tally is in the order of `AlertCounts`: incidents, failures, warnings."""
    by_table, by_code = (defaultdict[str, list[int]](lambda: [0, 0, 0]) for _ in range(2))
    for incident in opened:
        by_code[incident.code][0] += 1
        for task in incident.tasks or [incident.subject]:
            by_table[task][0] += 1
    for task, code, status, count in attempts:
        place = 1 if status == "FAILED" else 2
        by_table[task][place] += count
        by_code[code][place] += count
    return _noisiest(by_table), _noisiest(by_code)


def _noisiest(tallies: Mapping[str, list[int]]) -> list[AlertCounts]:
    return [AlertCounts(name, *tallies[name]) for name in nlargest(_NOISIEST, sorted(tallies), key=tallies.__getitem__)]


def _times_until(opened: Sequence[Opened], moment: str) -> list[timedelta]:
    return [then - incident.opened_at for incident in opened if (then := getattr(incident, moment))]


def _median(times: Sequence[timedelta]) -> timedelta | None:
    return timedelta(seconds=median(each.total_seconds() for each in times)) if times else None
