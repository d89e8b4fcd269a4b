"""The on-call report: what a period cost the people on call, and what retries spared them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from statistics import median

from goldseam.codes import UsageError
from goldseam.state import periods
from goldseam.state.periods import Opened, Period
from goldseam.workspace import Workspace

NIGHT_BEGINS, NIGHT_ENDS = time(22), time(7)
_NOISIEST = 8
_EARLIEST, _LATEST = date(1970, 1, 1), date(9998, 12, 31)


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
    """Failed attempts, retried ones too."""
    warnings: int = 0


@dataclass(frozen=True)
class OnCallReport:
    first_day: date
    last_day: date
    runs: int
    incidents: int
    """The incidents opened in the period. The times to acknowledge and to recover are theirs."""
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
    zone = workspace.config.zone
    last_day = last_day or workspace.clock().astimezone(zone).date()
    first_day = first_day or last_day - min(timedelta(days=27), max(last_day - _EARLIEST, timedelta()))
    period = period_of(zone, first_day, last_day)
    with workspace.store.reading() as connection:
        opened = periods.opened(connection, period)
        sent = periods.pages(connection, period)
        attempts = periods.troubled_attempts(connection, period)
        absorbed, runs = periods.absorbed_failures(connection, period), periods.count_runs(connection, period)
    pages = Counter(owner for owner, _ in sent)
    at_night = Counter(owner for owner, at in sent if not NIGHT_ENDS <= at.astimezone(zone).time() < NIGHT_BEGINS)
    tasks = [task for incident in opened for task in incident.tasks or [incident.subject]]
    recoveries = _times_to_recover(opened)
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
        noisiest_tables=_noisiest(tasks, [(task, status, count) for task, _, status, count in attempts]),
        noisiest_codes=_noisiest((incident.code for incident in opened), [each[1:] for each in attempts]),
    )


def period_of(zone: tzinfo, first_day: date | None, last_day: date | None) -> Period:
    """Returns the time from the start of one local day to the end of another. An end that is not given is open."""
    first_day, last_day = first_day or _EARLIEST, last_day or _LATEST
    if not all(_EARLIEST <= day <= _LATEST for day in (first_day, last_day)):
        raise UsageError(f"The period must lie between the years {_EARLIEST.year} and {_LATEST.year}.")
    if first_day > last_day:
        raise UsageError(f"The period ends on {last_day}, before it begins on {first_day}.")
    return Period(datetime.combine(first_day, time.min, zone), datetime.combine(last_day, time.max, zone))


def _workloads(
    opened: Sequence[Opened], pages: Counter[str | None], at_night: Counter[str | None]
) -> list[OwnerWorkload]:
    owned: dict[str | None, list[Opened]] = {owner: [] for owner in pages}
    for incident in opened:
        owned.setdefault(incident.owner, []).append(incident)
    workloads = []
    for owner, own in owned.items():
        to_acknowledge = _median([each.acknowledged_at - each.opened_at for each in own if each.acknowledged_at])
        to_recover = _median(_times_to_recover(own))
        workloads.append(OwnerWorkload(owner, len(own), pages[owner], at_night[owner], to_acknowledge, to_recover))
    return sorted(workloads, key=lambda each: (-each.pages, -each.incidents, each.owner or ""))


def _noisiest(incidents: Iterable[str], attempts: Iterable[tuple[str, str, int]]) -> list[AlertCounts]:
    """Ranks tasks or codes by incidents, then by failures and warnings. An attempt is a name, a status and a count."""
    opened, failures, warnings = Counter(incidents), Counter[str](), Counter[str]()
    for name, status, count in attempts:
        (failures if status == "FAILED" else warnings)[name] += count
    counts = [AlertCounts(name, opened[name], failures[name], warnings[name]) for name in opened + failures + warnings]
    return sorted(counts, key=lambda each: (-each.incidents, -each.failures, -each.warnings, each.name))[:_NOISIEST]


def _times_to_recover(opened: Iterable[Opened]) -> list[timedelta]:
    return [each.resolved_at - each.opened_at for each in opened if each.resolved_at]


def _median(times: Sequence[timedelta]) -> timedelta | None:
    return timedelta(seconds=median(each.total_seconds() for each in times)) if times else None
