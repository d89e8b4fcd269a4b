"""TPC-H at scale 0.01, loaded in shuffled batches with resends. Its queries must give DuckDB's own answers."""

import random
import re
import shutil
import subprocess
import sysconfig
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.engines.types import plain_schema, type_name

GENERATOR = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts"))
QUERIES = dict(re.findall(r"^-- (\d+)\n(.*?);", Path(__file__).with_name("tpch.sql").read_text(), re.M | re.S))
KEYS = {
    "lineitem": ["l_orderkey", "l_linenumber"],
    "orders": ["o_orderkey"],
    "customer": ["c_custkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "part": ["p_partkey"],
    "supplier": ["s_suppkey"],
    "nation": ["n_nationkey"],
    "region": ["r_regionkey"],
}
INCREMENTAL_BY = {"1": "l_returnflag", "4": "o_orderpriority", "5": "n_name", "9": "nation", "16": "p_brand"}


@pytest.mark.slow
@pytest.mark.skipif(not GENERATOR, reason="needs tpchgen-cli")
def test_the_22_queries_give_duckdbs_own_answers(lakehouse, tmp_path):
    subprocess.run([GENERATOR, "parquet", "-s", "0.01", "--output-dir", tmp_path], check=True, capture_output=True)
    tables, chance = {name: pq.read_table(tmp_path / f"{name}.parquet") for name in KEYS}, random.Random(22)
    tables = {name: rows.cast(plain_schema(rows.schema)) for name, rows in tables.items()}
    lakehouse.load({name: _entity(name, rows.schema) for name, rows in tables.items()})
    for number, sql in QUERIES.items():
        by = [INCREMENTAL_BY[number]] if number in INCREMENTAL_BY else []
        lakehouse.write(f"models/q{number}.yml", {"sql": sql, "incremental_by": by})
    assert [each for each in lakehouse.project.validate() if each.level == "error"] == []

    def send(name, day, rows):
        file = lakehouse.write(f"landing/{name}/{date(2026, 1, 1) + timedelta(day)}.parquet", b"")
        pq.write_table(rows, file)
        assert lakehouse.run(file.stem, f"Sales_Shop.{name}").status == "OK"

    batches, resends = [], []
    for name, rows in tables.items():
        order, count = chance.sample(range(len(rows)), len(rows)), 3 if name in ("lineitem", "orders") else 1
        for day in range(count):
            right = rows.take(order[day::count])
            is_resent = day == 1 or name in ("part", "supplier")
            batches.append((name, day, _with_mistakes(right, KEYS[name]) if is_resent else right))
            resends += [(name, day, right)] * is_resent
    for batch in chance.sample(batches, len(batches)):
        send(*batch)
    said = []
    for batch in [None, *chance.sample(resends, len(resends))]:
        if batch:
            send(*batch)
        said += [task.message for task in lakehouse.project.run([f"q{each}" for each in INCREMENTAL_BY]).tasks]
    assert sum("built again" in each for each in said) >= 3, said
    assert lakehouse.project.run([f"q{number}" for number in QUERIES]).status == "OK"

    with duckdb.connect() as database:
        database.execute("create schema silver")
        for name in KEYS:
            database.read_parquet(str(tmp_path / f"{name}.parquet")).create(f"silver.{name}")
        answers = {number: database.sql(sql).fetchall() for number, sql in QUERIES.items()}
    assert len(answers) == 22
    for number, answer in answers.items():
        expected = [
            [pytest.approx(each, rel=1e-12) if isinstance(each, float) else each for each in row]
            for row in sorted(answer)
        ]
        assert (answer != [], [list(row) for row in lakehouse.rows(f"gold.q{number}")]) == (True, expected), number


def _entity(name, schema):
    columns = {field.name: type_name(field.type) for field in schema}
    columns |= {column: {"type": "string", "trim": False} for column, kind in columns.items() if kind == "string"}
    return {"path": name + "/{date}.parquet", "contract": {"key": KEYS[name], "columns": columns}}


def _with_mistakes(rows, key):
    """The first row is missing, and the second has the values of the last."""
    mixed = {name: rows[name].slice(1 if name in key else len(rows) - 1, 1) for name in rows.column_names}
    return pa.concat_tables([pa.table(mixed, rows.schema), rows.slice(2)])
