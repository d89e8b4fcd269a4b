"""A time that two declared formats read differently is doubted, unless its own file shows which is meant."""

from datetime import date

import pytest

from goldseam.contracts.parse.times import are_rivals
from tests.support.spark import ONCE_ON_SPARK

BOTH = ["%d/%m/%Y", "%m/%d/%Y"]


def send(lakehouse, column, **files):
    lakehouse.entity({"columns": {"raw": "string", "at": {"type": "date", **column}}}, path="{date}/*")
    for name, values in files.items():
        lakehouse.write(f"landing/2026-01-01/{name}.csv", "raw,at\n" + "".join(f"{v},{v}\n" for v in values.split()))
    return lakehouse.run(1).tasks[0]


@pytest.mark.parametrize(
    ("formats", "keys", "values"),
    [
        (BOTH, {}, "03/04/2026 03/25/2026"),
        (BOTH, {}, "03/04/2026"),
        (BOTH, {"sql": "trim(raw)"}, "03/04/2026 03/25/2026"),
        (["%y%m%d", "%d%m%y"], {}, "040326"),
    ],
)
@ONCE_ON_SPARK
def test_two_readings_are_suspect_until_one_format_is_left(lakehouse, formats, keys, values):
    doubted = send(lakehouse, {"formats": formats, **keys}, a=values)
    assert (doubted.code, "`formats`" in doubted.message) == ("RAW-SUSPECT", True)
    assert send(lakehouse, {"formats": formats[1:], **keys}).code == "NONE"
    assert lakehouse.rows("silver.t", "at")[0] == (date(2026, 3, 4),)


def test_only_a_files_own_values_settle_it(lakehouse):
    task = send(
        lakehouse,
        {"formats": BOTH},
        day_first="03/04/2026 25/04/2026",
        either="03/04/2026",
        mixed="03/04/2026 25/04/2026 04/25/2026",
        one_reading="4/04/2026 04/25/2026",
    )
    assert "In 2026-01-01/either.csv, 2026-01-01/mixed.csv, values of at" in task.message


def test_only_formats_that_can_fit_one_text_cost_a_query():
    assert are_rivals("%Y%m%d", "%d%m%Y")
    assert are_rivals("%D %I:%M %p", "%d/%m/%y %I:%M %p")
    assert not are_rivals("%d/%m/%Y", "%m/%d/%y")
    assert not are_rivals("%Y-%m-%d", "%d.%m.%Y")
