import shutil
from collections import Counter
from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from goldseam.lake.table import Table
from tests.support.spark import ON_EACH_ENGINE

FACT = "select o.id, day, amount, country from silver.orders o left join silver.customers c on c.id = o.customer"


@pytest.fixture
def built(shop):
    def build(sql=FACT, by="day", **keys):
        shop.model(sql, incremental_by=[by], **keys)
        shop.stock()
        assert shop.build().message.endswith("in full, because it has not been built before.")

    return build


def next_build(shop, sql=FACT):
    """Builds the model, and returns its message once its rows are known to be those of its SQL."""
    task = shop.build()
    assert task.status == "OK", task.message
    assert Counter(shop.house.rows("gold.m")) == Counter(shop.house.sql(sql))
    assert task.total_rows == len(shop.house.rows("gold.m"))
    return task.message


@ON_EACH_ENGINE
def test_a_moved_row_and_a_changed_customer_dirty_only_the_slices_that_they_reach(shop, built):
    built(key=["id"])
    shop.load("1,,1,10", "2,bob@example.org,NO / 3,new@example.org,DE")
    assert next_build(shop) == "6 rows; 3 of 6 slices built again, with 3 rows."


@pytest.mark.parametrize(
    ("orders", "customers", "said"),
    [
        ("7,2026-01-02,1,5", None, "7 rows; 1 of 6 slices built again, with 2 rows."),
        ("7,2025-06-01,9,5", None, "7 rows; 1 of 7 slices built again, with 1 row."),
        ("6,,4,61", None, "6 rows; 1 of 6 slices built again, with 1 row."),
        (None, "1,ada@example.org,SE", "6 rows; 2 of 6 slices built again, with 2 rows."),
        ("2,2026-01-02,1,20", "1,other@example.org,DE / 9,new@example.org,DE", "6 rows; none of 6 slices has changed."),
    ],
    ids=["late", "new slice", "null slice", "joined table", "only what it does not read"],
)
def test_a_build_says_how_little_it_built(shop, built, orders, customers, said):
    built()
    shop.load(orders, customers)
    assert next_build(shop) == said


def test_compaction_and_its_vacuum_are_no_change(shop, built):
    built()
    shop.load("7,2026-01-02,1,5")
    shop.build()
    assert shop.project.maintain(retain="0s", force=True).tables
    assert len(shop.house.delta("silver.orders").file_uris()) == 1
    shop.load("8,2026-01-03,1,5")
    assert "1 of 6 slices built again" in next_build(shop)


def vacuum_after_a_change(shop):
    shop.load("1,2026-01-01,1,11")
    shop.project.maintain("Sales_Shop", retain="0s", force=True)


def restore_and_go_another_way(shop):
    shop.house.back_up("early")
    shop.load("7,2026-01-02,1,5")
    shop.build()
    for folder in (".goldseam", "lake/silver", "lake/bronze"):
        shop.house.restore("early", folder)
    shop.load("8,2026-01-03,1,5")


def lose_a_file(shop):
    next((shop.house.root / "lake/gold/m").glob("*.parquet")).unlink()


def lose_silver(shop):
    shutil.rmtree(shop.house.root / "lake/silver/orders")
    shop.project.rebuild("silver.orders")
    assert "silver.orders was replaced by another table" in shop.project.show().tasks[-1].message


def add_a_column(shop):
    shop.contracts(note={"type": "string", "may_be_absent": True})
    shop.load("7,2026-01-02,1,5")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda shop: shop.model(f"{FACT} where true", incremental_by=["day"]), "its SQL has changed"),
        (lambda shop: shop.model(FACT, incremental_by=["id"]), "its `incremental_by` has changed"),
        (lambda shop: shop.model(FACT, incremental_by=["day"], key=["id"]), "its `key` has changed"),
        (lambda shop: shop.load(None, "1,a@b,NO / 3,c@d,NO"), "4 of its 6 slices may have changed"),
        (vacuum_after_a_change, "were vacuumed"),
        (restore_and_go_another_way, "no longer has the version that was last read"),
        (add_a_column, "the columns of silver.orders have changed"),
        (lambda shop: shop.house.delta("gold.m").delete("id = 1"), "changed outside Goldseam"),
        (lose_a_file, "damaged"),
    ],
)
def test_a_full_build_says_why_and_the_next_is_by_slices_again(shop, built, change, reason):
    built()
    change(shop)
    assert reason in next_build(shop).partition("built in full, because ")[2]
    shop.load("9,2026-01-04,1,5")
    assert "built again" in next_build(shop)


def test_a_rebuilt_input_is_compared_unless_it_is_another_table(shop, built):
    built()
    assert "none of 6 slices" in shop.project.rebuild("silver.orders").tasks[-1].message
    lose_silver(shop)
    assert "a rebuild was asked for" in shop.project.rebuild("gold.m").message


def test_a_table_that_no_join_ties_to_slices_takes_a_full_build_only_when_it_changes(shop, built):
    sql = "select day, amount * (select count(*) from silver.customers) as weight from silver.orders"
    built(sql)
    [note] = [each for each in shop.project.validate() if "full build" in each.message]
    assert (note.level, "silver.customers" in note.message) == ("note", True)
    shop.load("7,2026-01-02,1,5", "1,other@example.org,DE")
    assert "1 of 6 slices" in next_build(shop, sql)
    shop.load(None, "5,new@example.org,DE")
    assert "in full, because silver.customers has changed, and the subquery" in next_build(shop, sql)


def test_sql_that_ties_slices_together_fails_validate_and_is_built_in_full(shop, built):
    sql = "select day, sum(amount) over (order by day) as running from silver.orders"
    built(sql)
    [error] = [each for each in shop.project.validate() if each.level == "error"]
    assert (error.file, error.line, "OVER (ORDER BY orders.day)" in error.message) == ("models/m.yml", 3, True)
    shop.load("1,2026-01-01,1,11")
    assert "spans several slices" in next_build(shop, sql)


def test_a_failed_build_loses_no_change(shop, built):
    built(expectations={"small": {"sql": "amount < 100"}})
    shop.load("1,2026-01-01,1,500 / 2,2026-01-02,1,21")
    assert shop.build().code == "RAW-EXPECTATION"
    shop.load("1,2026-01-01,1,10")
    assert "1 of 6 slices" in next_build(shop)


def test_a_row_that_came_back_under_a_changed_contract_is_a_change(shop):
    shop.contracts(twice={"type": "int", "sql": "amount * 2"})
    shop.model(sql := "select day, twice from silver.orders", incremental_by=["day"])
    shop.stock()
    shop.build()
    shop.contracts(twice={"type": "int", "sql": "amount * 3"})
    shop.load("1,2026-01-01,1,11")
    shop.house.deliver(2, "id,day,customer,amount / 9,2026-02-01,1,1", "orders")
    shop.house.run(2, "Sales_Shop.orders")
    assert "2 of 7 slices" in next_build(shop, sql)


def test_a_key_that_two_slices_share_is_found(shop, built):
    built("select day, amount from silver.orders", key=["amount"])
    shop.load("7,2026-02-01,1,30")
    assert "2 rows share 1 value. For example: {amount: 30}." in shop.build().message


@pytest.mark.parametrize("partition_by", [[], ["month"]])
def test_many_builds_leave_few_files_and_other_partitions_alone(shop, built, monkeypatch, partition_by):
    monkeypatch.setattr("goldseam.lake.compaction._SMALL_FILES", 3)
    sql = "select id, day, month(day) as month from silver.orders"
    built(sql, partition_by=partition_by)
    untouched = {path for path in shop.house.delta("gold.m").file_uris() if "month=" in path}
    for number in range(1, 6):
        shop.load(f"{number + 10},2026-03-{number:02},1,5")
        shop.build()
    files = shop.house.delta("gold.m").file_uris()
    assert (len(files) - len(untouched) <= 4, untouched <= set(files)) == (True, True)
    assert "none of 11 slices" in next_build(shop, sql)


@pytest.mark.parametrize(("made", "slices"), [("day", 1), ("cast(date_trunc('month', day) as date)", 2)])
def test_only_the_files_of_the_dirty_slices_are_read(shop, monkeypatch, made, slices):
    sql = f"select {made} as period, sum(amount) as total from silver.orders group by 1"
    shop.model(sql, incremental_by=["period"])
    for rows in ("1,2026-01-05,1,1", "2,2026-02-05,1,1", "3,2026-03-05,1,1"):
        shop.load(rows)
    shop.build()
    shop.load("4,2026-02-20,1,1")
    read, relation = set(), Table.relation

    def noting(table, engine, files=None, **options):
        read.update(file.path for file in (table.files if files is None else files) if table.name == "silver.orders")
        return relation(table, engine, files, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Table, "relation", noting)
        assert "1 of " in shop.build().message
    assert len(read) == slices
    next_build(shop, sql)


def test_a_model_on_a_model_follows_only_real_changes(shop):
    shop.model("select id, country from silver.customers", "dim")
    sql = "select day, country from silver.orders o join gold.dim d on d.id = o.customer"
    shop.model(sql, incremental_by=["day"])
    shop.stock()
    shop.project.run("gold.dim+")
    shop.load(None, "2,bob@example.org,NO")
    shop.build("dim")
    assert "1 of 6 slices" in next_build(shop, sql)


def test_another_tools_table_is_compared_too(shop):
    place = shop.house.root / "theirs"
    rows = {
        "day": [date(2026, 1, n) for n in (1, 2, 3, 4)],
        "v": [0.0, 1.0, 2.0, 3.0],
        "tags": [["a"], [], None, ["b"]],
    }
    write_deltalake(place, pa.table(rows), partition_by=["day"])
    shop.house.settings(watch={"theirs": {"path": "theirs"}})
    sql = "select day, cast(v as text) as v, len(tags) as tags from watch.theirs"
    shop.model(sql, incremental_by=["day"])
    shop.build()
    rows |= {"v": [-0.0, 1.0, 2.0, 3.0], "tags": [["a"], [], [], ["b"]]}
    write_deltalake(place, pa.table(rows), mode="overwrite")
    assert "2 of 4 slices" in next_build(shop, sql)
    DeltaTable(place).restore(0)
    assert "2 of 4 slices" in next_build(shop, sql)


def test_descriptions_reach_delta_without_a_full_build(shop, built):
    built(columns={"Amount": {"description": "Before refunds"}})

    def comments():
        return {
            field.name: field.metadata["comment"]
            for field in shop.house.delta("gold.m").schema().fields
            if field.metadata
        }

    assert comments() == {"amount": "Before refunds"}
    shop.model(FACT, incremental_by=["day"], columns={"amount": {"description": "Net"}, "day": {"description": "UTC"}})
    shop.load("7,2026-01-02,1,5")
    assert "1 of 6 slices" in next_build(shop)
    assert comments() == {"amount": "Net", "day": "UTC"}


@pytest.mark.parametrize(
    ("target", "tasks"),
    [
        ("gold.a+", ["gold.a", "gold.b"]),
        ("+b", ["Sales_Shop.orders", "gold.a", "gold.b"]),
        ("silver.customers+", ["Sales_Shop.customers", "gold.c"]),
        ("+a+", ["Sales_Shop.orders", "gold.a", "gold.b"]),
    ],
)
def test_a_plus_adds_what_comes_before_or_after_a_target(shop, target, tasks):
    for name, table in {"a": "silver.orders", "b": "gold.a", "c": "silver.customers"}.items():
        shop.model(f"from {table}", name)
    assert [task.task for task in shop.project.run(target, no_retry=True).tasks] == tasks


def test_columns_take_the_order_of_the_sql(shop, built):
    built("select id, day, {'a': id, 'b': customer} as pair from silver.orders")
    shop.model("select day, id, {'b': customer, 'a': id} as pair from silver.orders", incremental_by=["day"])
    shop.build()
    assert pa.table(shop.house.delta("gold.m").scan()).column_names == ["day", "id", "pair"]
    shop.load("7,2026-01-02,1,5")
    assert "1 of 6 slices" in shop.build().message
    assert shop.project.verify()[0].status == "OK"


def test_the_scheduler_builds_a_table_that_another_version_of_the_file_made(shop):
    shop.stock()
    for _ in range(2):
        shop.model("select 1 as n from silver.orders limit 1")
        shop.build()
        shop.model("select 2 as n from silver.orders limit 1")
        shop.project.tick()
        assert shop.house.rows("gold.m") == [(2,)]
    assert not shop.project.tick().runs
