"""Statistics that another tool wrote never hide a row from Goldseam."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from goldseam.lake.lake import Lake
from goldseam.lake.selection import Selection
from tests.support.lakehouse import KEYED

SOURCE = """
from datetime import UTC, datetime

def read():
    for id in range(1, {last} + 1):
        yield {{"id": id, "changed": datetime(2026, 1, 1, 0, 0, id, 123456, UTC)}}
"""


def test_rows_at_a_watermark_in_microseconds_land_once_after_another_tools_compaction(lakehouse):
    entity = {"function": "feed:read", "mode": "incremental", "cursor": "changed", "partition_by": []}
    lakehouse.load({"t": entity}, connection={"type": "python"})
    for last in (1, 2, 3):
        lakehouse.write("feed.py", SOURCE.format(last=last))
        assert lakehouse.cli("run").returncode == 0
        lakehouse.delta("bronze.t").optimize.compact()
    assert [int(id) for (id,) in lakehouse.rows("bronze.t", "id")] == [1, 2, 3]


def test_a_merge_finds_a_long_key_after_another_tools_compaction(lakehouse):
    key = "k" * 70
    lakehouse.entity({**KEYED, "columns": {"id": "string", "v": "int"}})
    lakehouse.send(1, f"id,v / {key}a,1")
    lakehouse.send(2, f"id,v / {key}b,2")
    lakehouse.delta("silver.t").optimize.compact()
    lakehouse.send(3, "id,v / a,3")
    lakehouse.send(4, f"id,v / {key}b,4")
    assert lakehouse.rows("silver.t", "v") == [(1,), (3,), (4,)]


def written(tmp_path, values, low=None, high=None):
    """Returns a table of one file, whose statistics are `deltalake`'s or the given ones."""
    write_deltalake(tmp_path / "silver/t", pa.table({"c": values}))
    if low is not None:
        commit = tmp_path / "silver/t/_delta_log" / f"{0:020}.json"
        *others, last = map(json.loads, commit.read_text().splitlines())
        statistics = {"minValues": {"c": low}, "maxValues": {"c": high}, "nullCount": {"c": 0}}
        last["add"]["stats"] = json.dumps({"numRecords": len(values), **statistics})
        commit.write_text("\n".join(map(json.dumps, [*others, last])))
    return Lake(str(tmp_path), {}).open("silver.t")


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        ([datetime(9999, 12, 31, 23, 59, 59, 999999, UTC)], None, None),
        ([1.0, float("nan")], None, None),
        ([Decimal("1234567890123456.7")], 1234567890123456.5, 1234567890123456.5),
        (["2026-01-01.000002"], "2026-01-01", "2026-01-01"),
        (["a" * 32 + "😀"], "a" * 32, "a" * 32 + "\ufffd"),
    ],
)
def test_a_file_may_hold_the_value_that_its_maximum_leaves_out(tmp_path, values, low, high):
    table = written(tmp_path, values, low, high)
    assert Selection(table, [{"c": values[-1:]}]).files() == ([], table.files)


def test_a_file_is_not_removed_whole_for_a_value_that_its_cut_bounds_equal(tmp_path, engine):
    table = written(tmp_path, ["2026-01-01", "2026-01-01.000002"], "2026-01-01", "2026-01-01")
    removed, [kept] = Selection(table, [{"c": ["2026-01-01"]}]).removal(engine)
    assert (removed, kept.footer.num_rows) == (table.files, 1)


def test_a_file_that_is_far_from_a_value_is_still_passed_over(tmp_path):
    assert Selection(written(tmp_path, ["b", "c"]), [{"c": ["a", "d"]}]).files() == ([], [])
