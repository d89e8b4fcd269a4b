from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.partitions import VALUES, rows


def test_partition_values_come_back_exactly_and_a_rerun_replaces_only_its_batch(lakehouse):
    lakehouse.entity({"columns": {"id": "int", "region": "string"}}, partition_by=["Region"])
    lakehouse.send(1, rows(VALUES))
    lakehouse.send(2, rows(VALUES[:3]))
    lakehouse.send(2, rows(VALUES[:1]))
    expected = sorted([*enumerate(VALUES), (0, VALUES[0])])
    assert [(int(n), region) for n, region in lakehouse.rows("bronze.t")] == expected
    assert lakehouse.rows("silver.t") == expected


def test_an_empty_string_is_refused_as_a_partition_value(lakehouse):
    lakehouse.entity(None, partition_by=["region"])
    task = lakehouse.send(1, rows(['""']))
    assert (task.code, "empty string" in task.message) == ("CFG-PARTITION-FIX-01", True)


def test_a_changed_layout_fails_until_bronze_is_rebuilt_in_one_commit(lakehouse):
    lakehouse.entity(None)
    lakehouse.send(1, rows(VALUES[:8]))
    before = lakehouse.rows("bronze.t", "id", "region", "_snapshot_date")
    for layout in (["region"], [], ["_snapshot_date", "id"]):
        lakehouse.entity(None, partition_by=layout)
        assert lakehouse.run(1).code == "CFG-PARTITION-FIX-01"
        version = lakehouse.delta("bronze.t").version()
        assert lakehouse.project.rebuild("bronze.t").status == "OK"
        rebuilt = lakehouse.delta("bronze.t")
        assert (rebuilt.version(), rebuilt.metadata().partition_columns) == (version + 1, layout)
        assert lakehouse.run(1).status == "OK"
        assert lakehouse.rows("bronze.t", "id", "region", "_snapshot_date") == before
    lakehouse.send(1, rows(["new"]))
    assert lakehouse.rows("bronze.t") == [("0", "new")]


ENDINGS = ["Acme Inc.", "..", "seventeen letters.csv", "seventeen letters b", "~x "]


@pytest.mark.parametrize("column", ["region", "_source_file"])
@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_no_folder_ends_in_a_dot_or_a_space(lakehouse, column, is_rebuilt):
    def declare(*partition_by):
        lakehouse.entity(None, path="sales-of-{date:%Y%m%d}.csv", partition_by=partition_by)

    declare("id") if is_rebuilt else declare(column)
    lakehouse.write("landing/sales-of-20260101.csv", rows(ENDINGS + VALUES).replace(" / ", "\n"))
    assert lakehouse.run(1).status == "OK"
    declare(column)
    assert not (is_rebuilt and lakehouse.project.rebuild("bronze.t").failed)
    folders = [path.name for path in (lakehouse.root / "lake/bronze/t").glob(f"{column}=*")]
    assert folders and not [name for name in folders if name.endswith((".", " "))]
    assert sorted((int(n), region) for n, region in lakehouse.rows("bronze.t")) == list(enumerate(ENDINGS + VALUES))
    lakehouse.write("landing/sales-of-20260101.csv", "id,region\n0,new")
    assert (lakehouse.run(1).status, lakehouse.rows("bronze.t")) == ("OK", [("0", "new")])


@pytest.mark.parametrize("scale", [8, 18])
def test_a_decimal_partition_value_is_written_in_plain_digits(lakehouse, scale):
    rates = [Decimal(0).scaleb(-scale), Decimal(-1).scaleb(-scale)]
    lakehouse.entity(None, path="{date}.parquet", partition_by=["rate"])
    file = lakehouse.write("landing/2026-01-01.parquet", b"")
    pq.write_table(pa.table({"id": [0, 1], "rate": pa.array(rates, pa.decimal128(20, scale))}), file)
    assert lakehouse.run(1).status == "OK"
    commit = max(lakehouse.root.glob("lake/bronze/t/_delta_log/*.json"))
    for rate in rates:
        assert f'"rate":"{rate:f}"' in commit.read_text()
        # As Goldseam 0.1.0 spelled it.
        commit.write_text(commit.read_text().replace(f'"rate":"{rate:f}"', f'"rate":"{rate}"'))
    assert lakehouse.sql("select id, rate from bronze.t order by 1") == list(enumerate(rates))
    assert lakehouse.project.rebuild("bronze.t").status == "OK"
    assert lakehouse.rows("bronze.t") == list(enumerate(rates))
