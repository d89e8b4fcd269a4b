"""Wrong tables that Goldseam 0.1.0 wrote under OK runs are reported, and can be mended.

It loaded one row on each of three days: the day's number. `prices`, `stock` and `visits` were run on the second with
`--date 2062-12-25`. For `clicks`, the state store of the first day was put back before the third.
"""

import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.lakehouse import Lakehouse


@pytest.fixture
def shop(tmp_path):
    with tarfile.open(Path(__file__).parent / "misled/0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    shop = Lakehouse(tmp_path / "shop")
    shop.now = datetime(2026, 1, 4, 2, tzinfo=UTC)
    yield shop
    shop.close()


@pytest.mark.parametrize("table", ["prices", "stock"])
def test_a_frozen_table_is_reported_and_retract_mends_it(shop, table):
    task = f"Sales_Shop.{table}"
    assert task in [each.subject for each in shop.project.audit() if each.kind == "dated_ahead"]
    assert (shop.run(None, task).code, shop.rows(f"silver.{table}")) == ("RAW-SUSPECT", [(1, 2)])
    assert shop.project.retract(task, "2062-12-25", "wrong date").status == "OK"
    assert (shop.rows(f"silver.{table}"), shop.run(None, task).status) == ([(1, 3)], "OK")


def test_increments_get_todays_date_again(shop):
    task = "Sales_Shop.visits"
    shop.write("landing/visits/4.csv", "id\n4\n")
    assert shop.run(None, task).code == "RAW-SUSPECT"
    shop.project.retract(task, "2062-12-25", "wrong date", purge=True)
    shop.project.reset_cursor(task)
    assert shop.run(None, task).status == "OK"
    assert shop.rows("silver.visits", "id", "_batch_id") == [(id, "2026-01-04.000001") for id in (1, 2, 3, 4)]


def test_rows_that_a_restored_store_doubled_are_found_by_adopt(shop):
    assert shop.rows("silver.clicks") == [(1,), (2,), (2,), (3,)]
    assert shop.project.rebuild("silver.clicks").code == "CFG-STATE-01"
    [adopted] = shop.project.adopt("Sales_Shop.clicks").tasks
    assert (adopted.result, adopted.message.endswith("goldseam rebuild silver.clicks")) == ("damaged", True)
    assert shop.project.rebuild("silver.clicks").status == "OK"
    assert shop.rows("silver.clicks") == [(1,), (2,), (3,)]
