"""The same awkward input to both engines gives the same rows."""

import random
import struct
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq

from tests.contracts.test_values import SPELLINGS
from tests.pipeline.test_real_feed import expected_days, jhu_project
from tests.pipeline.test_screening import CONTRACT, delivery, results, shortcuts  # noqa: F401
from tests.support.lakehouse import KEYED, Lakehouse
from tests.support.spark import LOCAL, NEEDS_SPARK

pytestmark = NEEDS_SPARK

ON_SPARK = LOCAL.model_dump(exclude_unset=True)
KINDS = ("int", "long", "decimal", "round", "double", "boolean", "date", "time zone", "string rules")
NOISE = [*"0123456789.,-+eE :/'\"\\\t\xa0", "${env:HOME}", "\n", "\r\n", "é", "😀"]


def every_row(lakehouse, *tables):
    found = {}
    for table in tables:
        schema = pa.schema(lakehouse.delta(table).schema().to_arrow())
        rows = pa.table(lakehouse.delta(table).scan()).drop_columns({"_run_id", "_ingested_at"} & {*schema.names})
        found[table] = schema, sorted(map(repr, rows.to_pylist()))
    return found


def awkward_value(rng, kind):
    text = rng.choice(list(SPELLINGS[kind][1]))
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(NOISE) + text[at + rng.randint(0, 1) :] if rng.random() < 0.4 else text


def awkward_file(rng):
    """One awkward value a row, so that another's fault does not hide what it became."""
    lines = [",".join(["id", *KINDS])]
    for _ in range(900):
        chosen = rng.choice(KINDS)
        quoted = '"' + awkward_value(rng, chosen).replace('"', '""') + '"'
        lines.append(",".join([str(rng.randrange(5000)), *(quoted if kind == chosen else "" for kind in KINDS)]))
    return "\n".join(lines).encode()


def test_awkward_text_gives_identical_tables(lakehouse, tmp_path):
    columns = {kind: SPELLINGS[kind][0] | {"required": False} for kind in KINDS}
    with closing(Lakehouse(tmp_path / "embedded")) as embedded:
        for each in (lakehouse, embedded):
            each.entity({"key": ["id"], "max_reject_ratio": 0.9, "columns": {"id": "long", **columns}})
            each.write("landing/t/2026-01-01.csv", awkward_file(random.Random(7)))
            assert each.run(1).code == "RAW-QUARANTINE"
        for table in ("bronze.t", "quarantine.t", "silver.t"):
            (schema, rows), (expected_schema, expected) = (every_row(e, table)[table] for e in (lakehouse, embedded))
            assert (schema, sorted({*rows} ^ {*expected}), len(rows)) == (expected_schema, [], len(expected))
            assert len(rows) > 300


def test_a_screened_delivery_gives_the_rows_of_the_embedded_engines_full_check(lakehouse, tmp_path, shortcuts):  # noqa: F811
    days = [(1, delivery(random.Random(7), 200))]
    with closing(Lakehouse(tmp_path / "embedded")) as embedded:
        expected = results(embedded, "t", CONTRACT, days)
    held = shortcuts()
    assert (results(lakehouse, "t", CONTRACT, days), held) == (expected, [True])


def test_typed_values_have_the_same_text(engine, duck):
    rng = random.Random(7)
    doubles = [0.0, -0.0, 1e-4, 1e-5, 1e7, 1e15, 1e16, 2e23, 1e23, float("nan"), float("-inf"), None]
    doubles += [round(rng.uniform(-1, 1), rng.randint(1, 12)) * 10 ** rng.randint(0, 9) for _ in range(200)]
    moment = datetime(1001, 1, 1, 2, 3, 4, 500, UTC)
    columns = [
        pa.array(doubles),
        pa.array([0.1, 123456792.0, 1e-5, struct.unpack("f", b"\xff\xff\x7f\x7f")[0]], pa.float32()),
        pa.array([D("0.00000001"), D("-12.5")], pa.decimal128(20, 8)),
        pa.array([moment, None]),
        pa.array([b"\xff\x00", "é😀".encode(), b"\xed\xa0\x80", b""]),
        pa.array([{"a b": [1.5, None], "s": 'x"\\\né', "t": moment, "d": date(1, 1, 1), "m": D("1.50")}, {}, None]),
        pa.array([[(1, True)], []], pa.map_(pa.int32(), pa.bool_())),
    ]
    for column in columns:
        table = pa.table({"n": range(len(column)), "v": column})
        on_spark, on_duckdb = (
            sorted(
                e.rows(f"SELECT n, {e.dialect.as_text('v', column.type)} FROM {e.stream_in(table.to_reader())} AS t")
            )
            for e in (engine, duck)
        )
        assert on_spark == on_duckdb


def test_a_path_into_json_finds_the_same_text(engine, duck):
    documents = ['{"é": {"1": 1.50}}', '{"é": [0, "b\\"2"]}', '{"é": [0, null]}', '{"é": [0, {"a": [1]}]}', "{", None]
    table = pa.table({"n": range(len(documents)), "v": documents})
    on_spark, on_duckdb = (
        sorted(e.rows(f"SELECT n, {e.dialect.json_text('v', ['é', '1'])} FROM {e.stream_in(table.to_reader())} AS t"))
        for e in (engine, duck)
    )
    assert on_spark == on_duckdb == list(enumerate(["1.50", 'b"2', None, '{"a":[1]}', None, None]))


def test_parquet_and_json_lines_land_alike_under_any_name_and_partition(lakehouse, tmp_path):
    moments = [datetime(1700, 1, 1, 0, 0, 0, 1, UTC), None, datetime(9999, 12, 31, tzinfo=UTC)]
    rows = pa.table({"region": ["x/y 50%", None, "O'Neil"], "a.b `c`": moments, "m": [D("1.5"), None, D(2)]})
    entities = {"t": {"path": "_t [1].parquet", "partition_by": ["region"]}, "j": {"path": "j.jsonl"}}
    with closing(Lakehouse(tmp_path / "embedded")) as embedded:
        for each in (lakehouse, embedded):
            each.load(entities)
            each.write("landing/j.jsonl", '{"n": 9007199254740993, "o": {"p": 1.50}}\n{broken\n')
            pq.write_table(rows, each.root / "landing/_t [1].parquet")
            each.write("models/m.yml", {"sql": "SELECT region, sum(m) / 3 AS Third, count(*) FROM bronze.t GROUP BY 1"})
            assert each.run(1, force=True).status == "OK"
        tables = ("bronze.t", "bronze.j", "gold.m")
        assert every_row(lakehouse, *tables) == every_row(embedded, *tables)


def test_a_table_written_by_each_engine_in_turn_is_right(lakehouse):
    lakehouse.entity(KEYED)
    sends = [(1, "1,1 / 2,1 / 3,1"), (2, "2,2 / 3,2 / 4,-1"), (3, "3,3 / 5,3"), (2, "4,2 / 6,-1"), (3, "5,4")]
    for turn, (day, rows) in enumerate(sends):
        lakehouse.settings(engine=ON_SPARK if turn % 2 else {})
        assert lakehouse.send(day, f"id,v / {rows}").status != "FAILED"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 1), (3, 1), (4, 2), (5, 4)]
    assert lakehouse.rows("quarantine.t") == [("6", "-1")]


def test_the_real_feed_gives_its_expected_counts_where_its_layout_changes(spark, tmp_path):
    with closing(jhu_project(tmp_path)) as lakehouse:
        lakehouse.settings(engine=ON_SPARK)
        for day in ("2020-01-24", "2020-03-22"):
            expected, [task] = expected_days()[day], lakehouse.run(day).tasks
            assert {name: str(getattr(task, name)) for name in expected} == expected
