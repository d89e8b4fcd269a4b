"""Johns Hopkins University's daily COVID-19 reports, against results that were worked out independently."""

import csv
import os
import random

import pytest

from tests.support.lakehouse import Lakehouse
from tests.support.real_data import real_data

LOAD_TIMES = ("_run_id", "_ingested_at")
WHOLE_FEED = bool(os.environ.get("GOLDSEAM_WHOLE_FEED"))
# Each layout and each outcome.
SAMPLE = [f"2020-{day}" for day in ("01-22", "01-24", "02-01", "02-29", "03-01", "03-13", "03-22", "03-23", "05-29")]


def jhu_project(root):
    lakehouse = Lakehouse(root)
    lakehouse.write("loads/Health_JHU.yml", (real_data("jhu-project") / "loads/Health_JHU.yml").read_bytes())
    lakehouse.write(".env", f"JHU_DIR='{real_data('jhu-covid-daily')}'")
    return lakehouse


def expected_days():
    with (real_data("jhu-project") / "expected.csv").open() as file:
        return {day["batch_id"]: day for day in csv.DictReader(file)}


def every_row(lakehouse):
    found = {}
    for table in ("bronze.cases", "silver.cases", "quarantine.cases"):
        names = sorted(field.name for field in lakehouse.delta(table).schema().fields if field.name not in LOAD_TIMES)
        found[table] = lakehouse.rows(table, *names)
    return found


@pytest.mark.slow
def test_the_feed_gives_its_expected_results(tmp_path):
    expected, lakehouse = expected_days(), jhu_project(tmp_path)
    tasks = lakehouse.project.run(date="2020-01-22", through="2020-05-30").tasks
    assert {task.code for task in tasks if task.batch_id not in expected} == {"RAW-EMPTY"}
    found = {
        t.batch_id: {name: str(getattr(t, name)) for name in expected[t.batch_id]}
        for t in tasks
        if t.batch_id in expected
    }
    assert found == expected
    assert lakehouse.sql("select count(*), sum(confirmed), sum(deaths) as d from silver.cases") == [
        (4015, 6560432, 400292)
    ]
    assert len(lakehouse.rows("quarantine.cases")) == 203


@pytest.mark.slow
def test_the_feed_gives_the_same_rows_in_order_shuffled_and_twice(tmp_path):
    in_order, shuffled = jhu_project(tmp_path / "in order"), jhu_project(tmp_path / "shuffled")
    expected = expected_days()
    days = list(expected) if WHOLE_FEED else SAMPLE
    mixed = days + days[:: 8 if WHOLE_FEED else 4]
    random.Random(7).shuffle(mixed)
    for lakehouse, order in ((in_order, days), (shuffled, mixed)):
        for day in order:
            assert lakehouse.run(day).code == expected[day]["code"]
    assert every_row(shuffled) == every_row(in_order)
