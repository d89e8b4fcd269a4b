"""Our statistics and paths, judged by readers that skip files on their word."""

import random
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.partitions import VALUES, rows

TYPES = {
    "wide": "decimal(19,2)",
    "narrow": "decimal(15,4)",
    "ratio": "double",
    "text": "string",
    "at": "timestamp",
    "day": "date",
    "big": "long",
}
EXTREMES = [
    "12345678901234567.89",
    "99999999999.9999",
    "NaN",
    "z" * 10_000,
    "2030-01-01 00:00:00.000999",
    "9999-12-31",
    "9007199254740993",
]


@pytest.fixture(scope="module")
def sail():
    server_module = pytest.importorskip("pysail.spark")
    connect = pytest.importorskip("pyspark.sql.connect.session")
    server = server_module.SparkConnectServer(ip="127.0.0.1")
    server.start()
    session = connect.SparkSession("sc://{}:{}".format(*server.listening_address))
    session.conf.set("spark.sql.session.timeZone", "UTC")
    yield session
    session.stop()
    server.stop()


def random_values(chance):
    moment = datetime(2026, 1, 1) + timedelta(microseconds=chance.randrange(10**12))
    return [
        f"{chance.randrange(10**16, 10**17 // 9)}.{chance.randrange(100):02}",
        f"{chance.randrange(-(10**10), 10**10)}.{chance.randrange(10**4):04}",
        repr(chance.random()),
        "".join(chance.choices("aé東😀", k=chance.choice([1, 20, 300]))),
        str(moment),
        str(moment.date()),
        str(chance.randrange(-(2**63), 2**63)),
    ]


def literal(kind, text):
    return f"'{text}'" if kind == "string" else f"CAST('{text}' AS {'bigint' if kind == 'long' else kind})"


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_filter_on_any_value_finds_its_row(lakehouse, sail, checkpointed):
    chance = random.Random(checkpointed)
    sent = [random_values(chance) for _ in range(5)] + [EXTREMES]
    lakehouse.entity({"columns": {"id": "int", **TYPES}})
    for day in range(3):
        lines = [",".join([str(n), *sent[n]]) for n in (day * 2, day * 2 + 1)]
        assert lakehouse.send(day + 1, " / ".join([",".join(["id", *TYPES]), *lines])).status == "OK"
    if checkpointed:
        lakehouse.delta("silver.t").create_checkpoint()
    delta = lakehouse.delta("silver.t")
    assert (delta.protocol().min_reader_version, delta.protocol().min_writer_version) == (1, 2)
    second_opinion = sail.read.format("delta").load(str(lakehouse.root / "lake/silver/t"))
    for number, values in enumerate(sent):
        for (name, kind), text in zip(TYPES.items(), values, strict=True):
            value = literal(kind, text)
            assert (
                number in pa.table(delta.scan(["id"], f'"{name}" >= {value} AND "{name}" <= {value}'))["id"].to_pylist()
            )
            assert number in [row.id for row in second_opinion.where(f"`{name}` = {value}").select("id").collect()]


def test_another_reader_sees_the_same_partition_values(lakehouse, sail):
    lakehouse.entity(None, partition_by=["region"])
    lakehouse.send(1, rows(VALUES))
    read = sail.read.format("delta").load(str(lakehouse.root / "lake/bronze/t")).select("id", "region").collect()
    assert sorted((int(row.id), row.region) for row in read) == list(enumerate(VALUES))


def test_another_reader_filters_by_a_decimal_partition_after_a_rebuild_and_a_cleaned_log(lakehouse, sail):
    def declare(partition_by, **mark):
        contract = {"columns": {"name": {"type": "string", **mark}, "id": "long"}}
        lakehouse.entity(contract, path="{date}.parquet", partition_by=partition_by)

    declare([])
    rates = pa.array([Decimal(0), Decimal("0.5")], pa.decimal128(12, 8))
    pq.write_table(
        pa.table({"id": [1, 2], "name": ["a", "b"], "rate": rates}), lakehouse.write("landing/2026-01-01.parquet", b"")
    )
    assert lakehouse.run(1).status == "OK"
    declare(["rate"])
    assert not (lakehouse.project.rebuild("bronze.t").failed or lakehouse.project.maintain("t").failed)
    declare(["rate"], sensitive=True)
    assert lakehouse.project.maintain("t").tables[0].cleaned_log_files == 3
    bronze = sail.read.format("delta").load(str(lakehouse.root / "lake/bronze/t"))
    assert [row.id for row in bronze.where("rate = 0 AND name = 'a'").collect()] == [1]


def test_another_reader_reads_every_table_after_an_expiry_an_erasure_and_a_later_load(lakehouse, sail):
    columns = {"id": {"type": "long", "subject": "customer"}, "v": {"type": "int", "min": 0}}
    contract = {"key": "id", "max_reject_ratio": 0.5, "columns": columns}
    entities = {"t": contract, "u": contract | {"write": "history"}}
    lakehouse.load(
        {name: {"path": "t/{date}.csv", "contract": each} for name, each in entities.items()}, keep_bronze="1d"
    )
    lakehouse.write("models/people.yml", {"sql": "select id from silver.t"})
    lakehouse.send(1, "id,v / 1,1 / 2,1")
    assert not lakehouse.project.maintain().failed
    lakehouse.send(2, "id,v / 1,2 / 3,2 / 4,-1")
    assert not lakehouse.project.erase("customer", 1, reason="asked").failed
    for _ in ("erased", "loaded again"):
        tables = [f"{log.parent.parent.name}.{log.parent.name}" for log in lakehouse.root.glob("lake/*/*/_delta_log")]
        assert {"baseline.t", "versions.u", "gold.people", "control.events"} < {*tables}
        for name in tables:
            read = sail.read.format("delta").load(str(lakehouse.root / "lake" / name.replace(".", "/")))
            assert read.count() == pa.table(lakehouse.delta(name).scan()).num_rows
            if "id" in read.columns:
                assert sorted((row.id,) for row in read.select("id").collect()) == lakehouse.rows(name, "id")
        lakehouse.send(3, "id,v / 1,3 / 5,3")
    assert lakehouse.rows("gold.people") == [(2,), (3,), (5,)]
