"""The probes must name every slice in which the result differs. That is tried here on tables in memory."""

import os
import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest

from goldseam.engines.types import named_type
from goldseam.slices.proof import prove
from goldseam.slices.scopes import ObstacleError
from tests.support.models import COLUMNS, random_model, random_row

SCHEMAS = {
    f"silver.{table}": pa.schema([(name, named_type(kind)) for name, kind in columns.items()])
    for table, columns in COLUMNS.items()
}
SIZES = {"silver.orders": 30, "silver.customers": 12, "silver.regions": 5}
MODELS = int(os.environ.get("GOLDSEAM_GENERATED_MODELS", "60"))


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("set timezone = 'UTC'; create schema silver; create schema before_silver")
        connection.execute("create schema changed_silver")
        yield connection


def fill(database, name, rows, prefix=""):
    database.register(
        "arrow_rows",
        pa.Table.from_pylist([dict(zip(SCHEMAS[name].names, row, strict=True)) for row in rows], SCHEMAS[name]),
    )
    database.execute(f"create or replace table {prefix}{name} as from arrow_rows")


def proof_of(database, sql, by):
    for name in SCHEMAS:
        fill(database, name, [])
    return prove(sql, "duckdb", SCHEMAS, database.sql(sql).to_arrow_table().schema, by)


def answer(database, sql):
    return [tuple(row.values()) for row in database.sql(sql).to_arrow_table().to_pylist()]


def slices_after_a_change(database, chance, sql, by, proof, tables):
    """Changes a few rows, and returns the slices that the probes name and those that really differ."""
    query, changed = f"select {', '.join(by)}, * from ({sql})", []
    before = {name: [random_row(chance, name[7:], key) for key in range(size)] for name, size in SIZES.items()}
    for name, rows in before.items():
        fill(database, name, rows)
    old = Counter(answer(database, query))
    for name in chance.sample(tables, chance.randint(1, len(tables))):
        rows = list(before[name])
        gone, other, at = rows.pop(chance.randrange(len(rows))), chance.choice(rows), chance.randrange(len(rows[0]))
        rows += [(*gone[:at], other[at], *gone[at + 1 :])] * chance.randrange(3)
        rows += [random_row(chance, name[7:], chance.randrange(SIZES[name] + 2)) for _ in range(chance.randrange(2))]
        read = [column in proof.columns_read(name) for column in SCHEMAS[name].names]
        was, now = (
            Counter(tuple(v if r else None for v, r in zip(row, read, strict=True)) for row in each)
            for each in (before[name], rows)
        )
        # A column that is not compared must not matter.
        others = (random_row(chance, name[7:], chance.randrange(99)) for _ in rows)
        mixed = [
            [a if r else b for a, b, r in zip(*pair, read, strict=True)] for pair in zip(rows, others, strict=True)
        ]
        fill(database, name, mixed)
        fill(database, name, before[name], "before_")
        fill(database, name, [*(was - now), *(now - was)], "changed_")
        changed.append(name)
    new = Counter(answer(database, query))
    named = {row for probe in proof.probes(changed) for row in answer(database, probe)}
    return named, {row[: len(by)] for row in (old - new) + (new - old)}


def test_the_probes_of_generated_models_name_every_slice_that_differs(database):
    proved = differing = 0
    for seed in range(MODELS):
        chance = random.Random(seed)
        sql, by = random_model(chance)
        try:
            proof = proof_of(database, sql, by)
        except ObstacleError as error:
            assert error.__cause__ is None, sql
            continue
        proved += 1
        tables = sorted({use.table for use in proof.uses if not proof.obstacle(use.table)})
        for _ in range(4):
            named, real = slices_after_a_change(database, chance, sql, by, proof, tables)
            assert real <= named, (seed, by, sql, list(proof.probes(tables)))
            differing += bool(real)
    # Neither refusing every model nor changing nothing may pass.
    assert proved > MODELS / 2
    assert differing > proved * 2


@pytest.mark.parametrize(
    "sql",
    [
        "from silver.orders",
        "select day, sum(amount) from silver.orders group by all order by all",
        "select day, product(amount) as p, fsum(amount) as s from silver.orders group by all",
        "select day, [amount, id][1] as a, list_transform([1], lambda x: x + customer)[1] as l from silver.orders",
        "select make_date(year(day), 1, day(day)) as day, count(*) from silver.orders group by 1",
        "select distinct on (day) day, id from silver.orders order by day, id, amount",
        "select cast(placed as date) as day, id from silver.orders qualify rank() over (partition by 1, "
        "cast(placed as date) order by id) = 1",
        "select day, sum(amount) as s, rank() over (w order by sum(amount)) as r from silver.orders group "
        "by day, customer window w as (partition by day)",
        "with orders as (select * from silver.orders), c as (from silver.customers) select day, tier from "
        "orders join c on c.id = customer",
        "select o.*, c.* from silver.orders o left join silver.customers c on c.id = o.customer",
        "select day + cast(n as int) as day from silver.orders, range(amount) as r(n)",
        "select day, n from silver.orders cross join generate_series(1, amount) as g(n)",
        "select day, (select sum(n) from range(amount) as g(n)) from silver.orders",
        "select day, n from silver.orders o join silver.customers c on c.id = customer, range(region) as g(n)",
        "select day, id as amount from silver.orders qualify rank() over (partition by day order by amount, id) = 1",
        "select day, tier from silver.orders natural join silver.customers",
        "select day, n from silver.orders, unnest([amount, customer]) as u(n)",
        "select day + n as day, id from silver.orders cross join lateral (select amount as n) as l",
        "select day, l.tier from silver.orders o left join lateral (select tier from silver.customers c "
        "where c.region = o.amount order by tier limit 1) l on true",
        "select day, c.id from silver.orders o asof left join silver.customers c on o.customer >= c.id",
        "select d.day, count(o.id) from (select date '2025-12-26' + cast(i as int) as day from range(9) "
        "t(i)) d left join silver.orders o using (day) group by 1",
        "select day, coalesce(a.n, 0) + coalesce(b.n, 0) from (select day, count(*) as n from "
        "silver.orders group by 1) a full join (select cast(placed as date) as day, sum(amount) as n from "
        "silver.orders group by 1) b using (day)",
        "select cast(day as text) as day from (select day from silver.orders union all select placed from "
        "silver.orders)",
        "(select day, id from silver.orders) union all (select null, id from silver.regions) order by 1",
        "select day, sum(amount) from silver.orders group by day having count(*) > (select count(*) from "
        "silver.customers where region = day(day))",
        "select * exclude (placed) replace (amount * 2 as amount) from silver.orders",
        "select day, age(placed, timestamp '2020-01-01') as a from silver.orders",
    ],
)
def test_the_probes_follow_a_change_through_each_kind_of_sql(database, sql):
    proof, chance = proof_of(database, sql, ["day"]), random.Random(1)
    assert [use.obstacle for use in proof.uses if use.obstacle] == []
    tables = sorted({use.table for use in proof.uses})
    trials = [slices_after_a_change(database, chance, sql, ["day"], proof, tables) for _ in range(8)]
    assert all(real <= named for named, real in trials)
    assert any(real for _, real in trials)


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("select day, sum(amount) over (order by day) from silver.orders", "SUM(orders.amount) OVER"),
        ("select day, lag(amount) over w from silver.orders window w as (partition by customer order by day)", "LAG("),
        ("from silver.orders qualify row_number() over (partition by id order by placed) = 1", "ROW_NUMBER() OVER"),
        (
            "select cast(placed as date) as day from silver.orders qualify rank() over (partition by day "
            "order by id) = 1",
            "RANK()",
        ),
        ("select day from silver.orders order by amount limit 5", "LIMIT 5"),
        ("select day from (from silver.orders offset 2)", "OFFSET 2"),
        ("select distinct on (customer) day from silver.orders", "DISTINCT ON"),
        ("select max(day) as day from silver.orders group by customer", "MAX(orders.day)"),
        ("select day, sum(amount) from silver.orders group by rollup (day)", "ROLLUP"),
        ("select day, amount / (select sum(amount) from silver.orders) from silver.orders", "the subquery"),
        ("select day, amount / t from silver.orders, (select sum(amount) as t from silver.orders)", "SUM("),
        ("from silver.orders where day > current_date - 7", "reads the clock"),
        ("select day, now() from silver.orders", "reads the clock"),
        ("select day, uuid() from silver.orders", "another value at each build"),
        ("from silver.orders using sample 10%", "sample"),
        ("select day, list_transform([1], lambda o: o + o.amount) from silver.orders o", "the name of a table"),
        ("select day, a_1 from (select day, 0 as a, amount as a, 0 as a_1 from silver.orders)", "two columns called a"),
        ("select day, stats(amount) from silver.orders", "another value"),
        ("select day, o from silver.orders o", "does not name the columns"),
        ("select day, columns('am.*') from silver.orders", "does not name the columns"),
        ("select day, tier.upper() from silver.orders, silver.customers", "does not name the columns"),
        ("select day from silver.orders positional join silver.regions", "POSITIONAL"),
        ("select day from silver.orders asof join silver.regions using (id)", "with ON"),
        ("with recursive r as (select day from silver.orders union select day from r) from r", "recursive"),
        ("select amount / 2 as day from silver.orders", "exact number"),
    ],
)
def test_what_ties_slices_together_is_named(database, sql, named):
    with pytest.raises(ObstacleError) as raised:
        proof_of(database, sql, ["day"])
    assert named in str(raised.value)


def test_only_the_columns_that_matter_are_compared(database):
    sql = "with orders as (select * from silver.orders) select day, count(*) from orders where amount > 1 group by 1"
    assert proof_of(database, sql, ["day"]).columns_read("silver.orders") == {"day", "amount"}


def test_ctes_that_double_at_each_step_are_refused_quickly(database):
    steps = ", ".join(f"s{n + 1} as (from s{n} union all from s{n})" for n in range(40))
    with pytest.raises(ObstacleError, match="over 100 times"):
        prove(
            f"with s0 as (select day from silver.orders), {steps} from s40",
            "duckdb",
            SCHEMAS,
            pa.schema([("day", pa.date32())]),
            ["day"],
        )
