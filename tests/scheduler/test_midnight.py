"""The scheduler never gives a past date to a snapshot source that can only show the present."""

from datetime import timedelta

import pytest

from goldseam.codes.registry import Code
from tests.support.unattended import START

LATE = START.replace(hour=23, minute=59)


@pytest.fixture
def asked(house):
    """Each attempt at the entity with no `{date}`: the day that it was asked for, and the day that it then was."""
    house.load({"first": {"path": "first/{date}.csv"}, "t": {"path": "t/now.csv"}}, retry_delay="0s")
    house.write("landing/t/now.csv", "100")
    for day in range(5, 10):
        house.deliver(day, "100", "first")
    house.now, found, start = LATE, [], house.stand_in.start

    def noting(work, send, environment):
        if work.spec.name == "t":
            found.append((work.date.day, house.now.day))
        return start(work, send, environment)

    house.stand_in.start = noting
    house.job(
        "j", {"cron": "59 23 * * *"}, a={"load": "Sales_Shop.first"}, b={"load": "Sales_Shop.t", "depends_on": "a"}
    )
    return found


@pytest.mark.parametrize(
    ("slow", "code", "expected"),
    [("first", None, [(6, 6)]), ("t", Code.RAW_UNREACHABLE, [(5, 5), (6, 6)])],
    ids=["its turn comes late", "its retry comes late"],
)
def test_a_run_that_passes_midnight(house, asked, slow, code, expected):
    def fault(name):
        if name == f"Sales_Shop.{slow}" and house.now == LATE:
            house.now += timedelta(minutes=2)
            return code
        return None

    house.stand_in.fault = fault
    house.tick()
    assert asked == expected
    assert (house.loaded("first"), house.loaded("t"), house.told()) == ([5], [6], [])


def test_a_job_that_is_repaired_after_midnight(house, asked):
    house.stand_in.fault = lambda name: Code.RAW_UNREACHABLE if house.now == LATE else None
    house.tick()
    house.tick("2m")
    assert (asked, house.loaded("first"), house.told()) == ([(6, 6)], [5], [])


def test_a_slot_that_is_run_days_late(house, asked):
    house.tick()
    house.tick("3d 2h")
    assert asked == [(5, 5), (9, 9)]
    assert house.loaded("first") == [5, 6, 7, 8, 9]


def test_a_load_that_catches_up(house, asked):
    (house.root / "jobs/j.yml").unlink()
    house.load({"first": {"path": "first/{date}.csv"}, "t": {"path": "t/now.csv"}}, freshness="24h")
    house.tick()
    house.tick("3d 2h")
    assert asked == [(5, 5), (9, 9)]
    assert house.loaded("first") == [5, 6, 7, 8, 9]
