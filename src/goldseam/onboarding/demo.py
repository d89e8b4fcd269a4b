"""The `demo` command: plays three weeks of a small shop's nights, as real runs on a moved clock."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from shutil import rmtree

from goldseam.alerts.commands import ack
from goldseam.codes import UsageError
from goldseam.governance.endorse import endorse
from goldseam.observers import HOOKS
from goldseam.onboarding import demo_shop as shop
from goldseam.onboarding.scaffold import write_project
from goldseam.operations import repair, start, unlock
from goldseam.reports.incidents import list_incidents
from goldseam.runner.plan import RunRequest
from goldseam.runner.results import RunResult
from goldseam.workspace import WorkingFiles, Workspace, utc_now

NIGHTS = 21

_MARKER = ".goldseam/demo"
_NEGATIVE_AMOUNTS = {3: 6, 9: 2, 10: 3, 18: 4}
"""How many orders have a negative amount, by night."""
_LATE_FILE, _RENAMED_COLUMN, _MORE_SOURCES, _OUTAGE, _MISTYPED_ADDRESS, _NEW_CURRENCY = 14, 12, 16, 17, 18, NIGHTS - 1
_CANCELED_ORDER, _HUNG_UPKEEP = 5, 7
_CAPTIONS = {
    0: "The nightly job loads orders and customers, and builds a star schema and gold.daily_revenue.",
    3: "Six orders have negative amounts. They go to quarantine, and nobody is woken.",
    _CANCELED_ORDER: "An order is canceled, and leaves silver and the revenue.",
    _LATE_FILE: "The customers file is late. Orders load, the models wait, and platform-team is paged.",
    _LATE_FILE + 1: f"Customer {shop.MOVER} has moved to Norway. silver.customers keeps both versions.",
    _RENAMED_COLUMN: "The shop renames a column. Silver is untouched, and shop-team is paged.",
    _HUNG_UPKEEP: "Upkeep hangs with the shop's lock. platform-team releases it in time, and its reason is kept.",
    _MORE_SOURCES: "Two more sources join. One sends dates in the year 1, which are nulled and audited.",
    _OUTAGE: "The bank does not answer. A retry absorbs it, and nobody is told.",
    _NEW_CURRENCY: "The shop starts selling in a currency that nobody announced.",
}


@dataclass(frozen=True)
class DemoRun:
    day: date
    result: RunResult
    caption: str | None
    """None for a night with nothing new."""


class _MovedClock:
    """A clock that keeps running from wherever it is set, so that runs take the time that they do."""

    def __init__(self) -> None:
        self._behind = timedelta()

    def __call__(self) -> datetime:
        return utc_now() - self._behind

    def set(self, day: date, at: time) -> None:
        now = utc_now()
        self._behind = max(now - datetime.combine(day, at, now.tzinfo), timedelta())


def demo(folder: str | Path = "goldseam-demo") -> list[DemoRun]:
    """Builds a small example shop in a new or empty folder, runs three weeks of its nights, and returns the runs."""
    return list(play_demo(Path(folder)))


def play_demo(folder: Path) -> Iterator[DemoRun]:
    """Builds the example in `folder`, which must be new, empty, or an earlier demo."""
    _clear(folder)
    clock, today = _MovedClock(), utc_now().date()
    write_project(folder, {**shop.FIRST_FILES, _MARKER: ""})
    files = WorkingFiles(folder.resolve(), folder.resolve())
    with closing(Workspace(files, HOOKS, clock)) as workspace:
        last = ""
        for night in range(NIGHTS):
            for run in _play_night(workspace, clock, night, today - timedelta(days=NIGHTS - 1 - night), last):
                last = run.result.run_id
                yield run


def _play_night(workspace: Workspace, clock: _MovedClock, night: int, day: date, last_run: str) -> Iterator[DemoRun]:
    folder = workspace.source.folder
    _prepare(folder, night, day)
    if night == _HUNG_UPKEEP:
        clock.set(day, time(0, 30))
        with workspace.holding(workspace.config, "Sales_Shop", "maintain") as holder:
            clock.set(day, time(1, 40))
            unlock(workspace, "Sales_Shop", holder, "It hung on a full disk.", force=True, by="platform-team")
    clock.set(day, time(2))
    if night == _MORE_SOURCES:
        endorse(workspace, "gold.daily_revenue", "promoted", "analytics")
    result = start(workspace, RunRequest(targets=("nightly",), first=day), "demo", None)
    yield DemoRun(day, result, _CAPTIONS.get(night))
    if night == _LATE_FILE:
        _acknowledge(workspace, clock, day, time(2, 9))
    elif night == _LATE_FILE + 1:
        shop.deliver_customers(folder, day - timedelta(days=1), has_moved=True)
        clock.set(day, time(9, 15))
        repaired = repair(workspace, last_run, no_retry=False, by=None, progress=None)
        yield DemoRun(day, repaired, "The late file comes, and `repair` loads it. The move now dates from that day.")
    elif night == _RENAMED_COLUMN:
        shop.deliver_orders(folder, day)
        _acknowledge(workspace, clock, day, time(2, 21))
        clock.set(day, time(5, 35))
        repaired = repair(workspace, result.run_id, no_retry=False, by=None, progress=None)
        yield DemoRun(day, repaired, "They send the day again, and a repair resolves the incident.")


def _prepare(folder: Path, night: int, day: date) -> None:
    if night == _MORE_SOURCES:
        for name in shop.LATER_FILES:
            (folder / name).unlink(missing_ok=True)
        write_project(folder, shop.LATER_FILES)
    if night == _OUTAGE:
        (folder / "bank.down").touch()
    shop.deliver_orders(
        folder,
        day,
        negative=_NEGATIVE_AMOUNTS.get(night, 0),
        cancels=night == _CANCELED_ORDER,
        in_francs=0.4 if night == _NEW_CURRENCY else 0,
        amount_column="Total" if night == _RENAMED_COLUMN else "Amount",
    )
    if night != _LATE_FILE:
        shop.deliver_customers(folder, day, has_moved=night > _LATE_FILE, mistyped=int(night == _MISTYPED_ADDRESS))
    if night >= _MORE_SOURCES:
        shop.deliver_shipments(folder, day)


def _acknowledge(workspace: Workspace, clock: _MovedClock, day: date, at: time) -> None:
    clock.set(day, at)
    for incident in list_incidents(workspace):
        ack(workspace, incident.incident_id, by=incident.owner)


def _clear(folder: Path) -> None:
    if (folder / _MARKER).exists():
        for name in (shop.ALERTS, *shop.FIRST_FILES, *shop.LATER_FILES):
            (folder / name).unlink(missing_ok=True)
        for name in ("lake", "landing", ".goldseam"):
            rmtree(folder / name, ignore_errors=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty. Name a new folder for the demo.")
