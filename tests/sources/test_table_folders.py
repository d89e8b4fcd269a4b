"""Folders that are a table: Delta's current files, and the columns of `key=value` names."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.spark import ONCE_ON_SPARK

SALES = {"key": ["id"], "columns": {"id": "long", "amount": "long"}}
BY_REGION = {"key": ["id"], "columns": {"id": "long", "amount": "long", "region": "string"}}


def write(lakehouse, rows, mode="append", **options):
    table = pa.table(dict(zip(("id", "amount", "region"), zip(*rows, strict=True), strict=False)))
    write_deltalake(lakehouse.root / "landing/t", table, mode=mode, **options)
    return DeltaTable(lakehouse.root / "landing/t")


def put_parquet(lakehouse, path, **columns):
    pq.write_table(pa.table(columns), lakehouse.write(f"landing/{path}", b""))


def commit(lakehouse, *actions):
    log = lakehouse.root / "landing/t/_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(lakehouse, kind):
    lines = (lakehouse.root / f"landing/t/_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def run(lakehouse, day=1):
    lakehouse.now = datetime(2026, 1, day, 6, tzinfo=UTC)
    return lakehouse.run().tasks[0]


@pytest.mark.parametrize("path", ["t", "t/", "t/*", "t/*.parquet", "t/**/*.parquet", "**/*.parquet", "."])
@pytest.mark.parametrize("partition_by", [None, ["region"]])
def test_a_delta_table_gives_its_current_rows_under_any_glob(lakehouse, path, partition_by):
    write(lakehouse, [(1, 10, "EU"), (2, 20, "New York/a%20b"), (3, 30, "EU")], partition_by=partition_by)
    table = write(lakehouse, [(4, 40, None), (5, 50, "old.tmp")])
    table.update({"amount": "25"}, predicate="id = 2")
    table.delete("id = 3")
    put_parquet(lakehouse, "t/never-committed.parquet", id=[9], amount=[90])
    lakehouse.entity(None, path=path)
    assert run(lakehouse).status == "OK"
    rows = [(1, 10, "EU"), (2, 25, "New York/a%20b"), (4, 40, None), (5, 50, "old.tmp")]
    assert lakehouse.rows("bronze.t", "id", "amount", "region") == rows


def test_the_root_may_be_the_table_and_a_glob_may_pick_partitions(lakehouse):
    write(lakehouse, [(1, 10, "EU"), (2, 20, "US")], partition_by=["region"]).update({"amount": "11"}, predicate="id=1")
    entities = {"t": {"path": "region=EU/*.parquet", "contract": BY_REGION}, "u": {"path": "*", "contract": BY_REGION}}
    lakehouse.load(entities, connection={"type": "files", "root": "landing/t"})
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 11, "EU")]
    assert lakehouse.rows("silver.u") == [(1, 11, "EU"), (2, 20, "US")]


class TestOnEachEngine:
    pytestmark = ONCE_ON_SPARK

    def test_partition_values_keep_their_types_and_a_later_column_is_null_in_older_files(self, lakehouse):
        at = datetime(2026, 1, 5, 10, tzinfo=UTC)
        partition = {"day": [date(2026, 1, 5)], "at": [at], "rate": [Decimal("1.50")], "n": [7], "ok": [True]}
        folder = lakehouse.root / "landing/t"
        write_deltalake(folder, pa.table({"id": [1], **partition}), partition_by=list(partition))
        write_deltalake(folder, pa.table({"id": [2], **partition, "late": [0.5]}), mode="append", schema_mode="merge")
        lakehouse.entity({"columns": {"id": "long", "day": "date", "late": "double"}}, path="t")
        assert run(lakehouse).status == "OK"
        assert lakehouse.rows("silver.t") == [(1, date(2026, 1, 5), None), (2, date(2026, 1, 5), 0.5)]
        assert set(lakehouse.rows("bronze.t", *partition)) == {(date(2026, 1, 5), at, Decimal("1.50"), 7, True)}

    def test_folders_named_key_and_value_give_columns_to_each_format(self, lakehouse):
        put_parquet(lakehouse, "t/year=2025/region=EU/a.parquet", id=["1"])
        lakehouse.write("landing/t/year=2026/region=New%20York/a.csv", "id,v,\n2,a,\n")
        lakehouse.write("landing/t/year=2026/region=__HIVE_DEFAULT_PARTITION__/a.jsonl", '{"id": 3}')
        lakehouse.write("landing/t/year=2026/region=it's/own.csv", 'id,Year\n"4",1999\n')
        lakehouse.write("landing/t/year=2027/region=/irregular.csv", "id,v\n5,a\n,\n6,b\n")
        lakehouse.entity({"key": ["id"], "columns": {"id": "int", "year": "int", "region": "string"}}, path="t")
        assert run(lakehouse).status == "OK"
        assert lakehouse.rows("silver.t") == [
            *((1, 2025, "EU"), (2, 2026, "New York"), (3, 2026, None)),
            *((4, 1999, "it's"), (5, 2027, None), (6, 2027, None)),
        ]


@pytest.mark.parametrize("last", ["", ",,\n9,x,\n"], ids=["regular", "irregular far down"])
def test_plain_csv_gets_its_folders_columns(lakehouse, last):
    lakehouse.write("landing/t/dt=2026-01-01/a.csv", "id,v,\n" + "1,x,\n" * 200 + last)
    lakehouse.entity(None, path="t/dt={date}/*.csv")
    assert run(lakehouse).status == "OK"
    assert set(lakehouse.rows("bronze.t", "v", "dt")) == {("x", "2026-01-01")}


def test_increments_take_appended_files_and_never_double_rewritten_ones(lakehouse):
    lakehouse.entity({"columns": SALES["columns"], "write": "append"}, path="t", mode="incremental")
    write(lakehouse, [(1, 10)])
    assert run(lakehouse).status == "OK"
    table = write(lakehouse, [(2, 20)])
    assert run(lakehouse, 2).status == "OK"
    table.optimize.compact()
    refused = run(lakehouse, 3)
    assert (refused.code, "`write: merge`" in refused.message) == ("CFG-INVALID-01", True)
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 20)]


def test_increments_merge_a_tables_rewritten_files_by_key(lakehouse):
    lakehouse.entity(SALES, path="t", mode="incremental")
    table = write(lakehouse, [(1, 10), (2, 20)])
    run(lakehouse)
    table.update({"amount": "25"}, predicate="id = 2")
    assert run(lakehouse, 2).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 25)]


def test_deletion_vectors_need_the_format_once_one_hides_a_row(lakehouse):
    lakehouse.entity(SALES, path="t")
    write(lakehouse, [(number, 0) for number in range(30)])
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    commit(lakehouse, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    assert run(lakehouse).status == "OK"
    file = first_action(lakehouse, "add")
    # An inline vector that hides the rows 3, 4, 7, 11, 18 and 29.
    inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 44, "cardinality": 6}
    commit(lakehouse, {"remove": file}, {"add": file | {"deletionVector": vector}})
    refused = run(lakehouse, 2)
    assert (refused.code, "deletion vectors" in refused.message) == ("RAW-UNREADABLE", True)
    lakehouse.entity(SALES, path="t", format="delta", mode="incremental")
    assert "`mode: snapshot`" in run(lakehouse, 2).message
    lakehouse.entity(SALES | {"write": "replace"}, table="u", path="t", format="delta")
    assert run(lakehouse, 2).status == "OK"
    assert {number for (number,) in lakehouse.rows("silver.u", "id")} == set(range(30)) - {3, 4, 7, 11, 18, 29}


def test_format_delta_reads_mapped_columns_and_typed_partitions_and_no_other_folder(lakehouse):
    rows = pa.table({"id": [1], "day": [date(2026, 1, 5)], "to": [{"city": "Oslo"}]})
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(lakehouse.root / "landing/shop=7/m", rows, partition_by=["day"], configuration=mapped)
    write(lakehouse, [(1, 10), (2, 20)]).delete("id = 2")
    put_parquet(lakehouse, "plain/a.parquet", id=[1])
    paths = {"m": "shop=7/m", "t": "t/", "plain": "plain"}
    lakehouse.load({name: {"path": path, "format": "delta"} for name, path in paths.items()})
    failed = [(task.code, "is no Delta table" in task.message) for task in lakehouse.run().tasks if task.status != "OK"]
    assert (failed, lakehouse.rows("bronze.t")) == ([("RAW-UNREADABLE", True)], [(1, 10)])
    assert lakehouse.rows("bronze.m") == [(1, date(2026, 1, 5), {"city": "Oslo"}, "7")]
    next((lakehouse.root / "landing/shop=7/m").rglob("*.parquet")).write_bytes(b"cut")
    assert lakehouse.run(None, "Sales_Shop.m").code == "RAW-UNREADABLE"


def test_column_mapping_is_refused_without_the_format(lakehouse):
    lakehouse.entity(None, path="t")
    write(lakehouse, [(1, 10)])
    table = first_action(lakehouse, "metaData")
    schema = json.loads(table["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": field["name"]}
    schema["fields"][1]["name"] = "renamed"
    mapped = {"schemaString": json.dumps(schema), "configuration": {"delta.columnMapping.mode": "name"}}
    commit(lakehouse, {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}, {"metaData": table | mapped})
    refused = run(lakehouse)
    assert (refused.code, "column mapping" in refused.message) == ("RAW-UNREADABLE", True)


def test_a_table_with_a_missing_file_or_a_damaged_log_gives_no_rows(lakehouse):
    lakehouse.entity(None, path="t", retries=0)
    write(lakehouse, [(1, 10)])
    write(lakehouse, [(2, 20)])
    next((lakehouse.root / "landing/t").glob("*.parquet")).unlink()
    assert run(lakehouse).code == "RAW-UNREACHABLE"
    lakehouse.write(f"landing/t/_delta_log/{2:020}.json", "{cut")
    assert run(lakehouse).code == "RAW-UNREADABLE"


@pytest.mark.parametrize(("marker", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")])
def test_other_table_formats_are_refused_by_name(lakehouse, marker, kind):
    put_parquet(lakehouse, "t/data/a.parquet", id=[1])
    lakehouse.write("landing/t/metadata/about.json", "{}")
    lakehouse.entity(None, path="t/data/*.parquet")
    assert run(lakehouse).status == "OK"
    lakehouse.write(f"landing/t/{marker}", "{}")
    refused = run(lakehouse)
    assert (refused.code, kind in refused.message) == ("RAW-UNREADABLE", True)


def test_a_delta_table_whose_rows_are_all_deleted_is_an_empty_snapshot(lakehouse):
    lakehouse.entity(SALES | {"write": "replace"}, path="t", allow_empty=True)
    table = write(lakehouse, [(1, 10), (2, 20)])
    run(lakehouse)
    table.delete()
    assert (run(lakehouse, 2).status, lakehouse.rows("silver.t")) == ("OK", [])
