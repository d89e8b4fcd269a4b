"""The monitors pass over what a wrong clock has stored."""

from datetime import timedelta

import pytest

from tests.monitors.test_staleness import STALE, states, supply
from tests.scheduler.test_wrong_clock import YEAR, wrong_tick


@pytest.mark.parametrize("by", [YEAR, -YEAR])
def test_a_table_is_fresh_and_then_stale_by_its_last_real_load(house, by):
    house.feed("t", path="now.csv", freshness="4h")
    supply(house, "t")
    house.tick()
    assert wrong_tick(house, by) == ["Sales_Shop"]
    assert states(house, hours=4) == {"bronze.t": "fresh"}
    assert states(house, hours=2) == {"bronze.t": "stale"}
    assert house.told() == [STALE]


def test_a_table_that_was_first_seen_in_the_future_goes_stale(house):
    house.feed("t", path="now.csv", freshness="4h")
    supply(house, "t")
    wrong_tick(house, YEAR)
    assert states(house) == {"bronze.t": "fresh"}
    assert states(house, hours=6) == {"bronze.t": "stale"}


def test_a_feed_that_goes_quiet_afterwards_is_noticed_but_not_for_the_rows_that_the_wrong_tick_took(house):
    house.feed("t", path="now.csv", mode="incremental", freshness="12h")
    for _ in range(8):
        supply(house, "t")
        house.tick("12h")
    supply(house, "t")
    wrong_tick(house, YEAR)
    house.ticks("24h", every="4h")
    assert house.told() == []
    house.ticks("24h", every="4h")
    assert house.told() == [STALE]


def test_the_volume_of_increments_is_still_judged_when_they_keep_a_future_date(real_house):
    house = real_house
    house.feed("t", path="*.csv", mode="incremental")

    def load(name, rows, after):
        house.now += after
        house.write(f"landing/t/{name}.csv", "id\n" + f"{name}\n" * rows)
        house.run()

    for day in range(15):
        load(day, 1000, timedelta(days=1))
    load("ahead", 1000, 30 * YEAR)
    load("short", 100, timedelta(days=1) - 30 * YEAR)
    assert ("shop", "digest", "RAW-VOLUME") in house.told()
