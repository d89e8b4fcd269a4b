import json

import pytest

import goldseam
from tests.support.spark import ON_EACH_ENGINE
from tests.support.terminal import typed

FACT = "select id, day, amount from silver.orders"
TOTAL = "select sum(amount) as total from gold.fact"


@pytest.fixture
def ran(shop):
    shop.house.settings(roles={"silver": "sales-data", "gold": "analytics"})
    shop.model(FACT, "fact", key="id", incremental_by="day")
    shop.model(TOTAL, "total")
    shop.model("from silver.customers", "other")
    shop.stock()
    shop.load("7,2026-01-07,1,70 / 8,2026-01-08,1,80")
    shop.project.run("fact+", "other").raise_if_failed()


def planned(shop, **options):
    before = shop.snapshot()
    plan = shop.project.plan(**options)
    assert (shop.snapshot(), list((shop.house.root / ".goldseam/scratch").iterdir())) == (before, [])
    return plan, {each.table: each for each in plan.tables}


@ON_EACH_ENGINE
@pytest.mark.repeats_on_spark
def test_a_changed_model_is_built_with_those_after_it(shop, ran):
    shop.model(
        "select id, day, least(amount, 60) as amount, 1 as one from silver.orders where id > 1",
        "fact",
        key="id",
        incremental_by="day",
    )
    plan, tables = planned(shop)
    assert [(each.table, each.cause, each.owner) for each in plan.tables] == [
        ("gold.fact", "changed: sql", "analytics"),
        ("gold.total", "downstream", "analytics"),
    ]
    assert tables["gold.fact"].details == [
        "Columns: added one.",
        "Rows: 8 before and 7 after; 1 removed, 2 changed (amount in 2).",
        "Its next run builds it in full.",
    ]
    assert (tables["gold.total"].difference.rows_added, plan.failed, plan.rebuilds) == (1, False, [])


def test_a_deployed_config_comes_before_what_last_ran(shop, ran):
    assert planned(shop)[0].summary == "Nothing has changed against what last ran."
    shop.project.deploy()
    shop.model(f"{TOTAL} where id > 1", "total")
    shop.build("total")
    (shop.house.root / "models/other.yml").unlink()
    shop.model("select 1 as n", "fresh")
    plan, tables = planned(shop)
    assert (plan.compared_with, plan.changed_files) == (
        "deployed",
        ["models/fresh.yml", "models/other.yml", "models/total.yml"],
    )
    assert {name: each.change for name, each in tables.items()} == {
        "gold.fresh": "new",
        "gold.total": "changed",
        "gold.other": "removed",
    }


@pytest.mark.parametrize("write", [{}, {"write": "append"}, {"write": "history"}, {"deletes": {"when": "amount = 0"}}])
def test_a_stricter_rule_shows_its_verdicts_and_what_a_rebuild_then_gives(shop, write):
    shop.contracts(orders=write)
    shop.model(
        "select count(*) as n, sum(amount) as total from silver.orders",
        checks={"many": {"sql": "from gold.m where n < 8"}},
    )
    shop.stock()
    shop.load("7,2026-01-07,1,70 / 8,2026-01-08,1,80")
    shop.build()
    shop.contracts(orders=write, amount={"type": "int", "max": 75})
    plan, tables = planned(shop, batches=1)
    silver = tables["silver.orders"]
    [verdict] = silver.verdicts
    assert (verdict.batch_id, verdict.status_before, verdict.code, verdict.rejected_rows) == (
        "2026-01-02",
        "OK",
        "RAW-QUARANTINE",
        1,
    )
    assert (silver.checked_batches, silver.difference.of_rows) == (1, "8 before and 7 after; 1 removed")
    assert (plan.failed, "{n: 7, total: 280}" in tables["gold.m"].message) == (True, True)
    assert "{n: 7, total: 280}" in shop.project.rebuild("silver.orders").tasks[-1].message


def test_a_new_type_needs_a_rebuild_and_so_every_batch_is_checked(shop, ran):
    shop.contracts(amount="decimal(9,1)", large={"type": "boolean", "sql": "amount > 50"})
    plan, tables = planned(shop, batches=1)
    silver = tables["silver.orders"]
    assert (plan.rebuilds, silver.checked_batches, silver.owner) == (
        ["goldseam rebuild silver.orders"],
        2,
        "sales-data",
    )
    assert silver.difference.of_columns == "added large; amount from int to decimal(9,1)"
    assert silver.difference.of_rows == "the same 8 rows"
    assert tables["gold.total"].difference.columns_retyped == {"total": ("decimal(38,0)", "decimal(38,1)")}


@pytest.mark.parametrize(
    ("columns", "code"),
    [({"amount": {"type": "int", "max": 5}}, "RAW-REJECTS"), ({"unsent": "string"}, "CFG-CONTRACT-01")],
)
def test_a_contract_that_would_fail_the_next_load_fails_the_plan(shop, ran, columns, code):
    shop.contracts(**columns)
    plan, tables = planned(shop)
    assert (plan.failed, tables["silver.orders"].code) == (True, code)


def test_the_commands_of_a_plan_give_the_tables_that_it_showed(shop):
    shop.contracts(amount={"type": "int", "max": 65})
    shop.stock()
    assert shop.house.run(*shop.deliver("7,2026-01-07,1,70")).failed
    shop.contracts(twice={"type": "int", "sql": "amount * 2"})
    shop.model("select twice from silver.orders", key="twice")
    plan, _ = planned(shop)
    assert plan.commands == ["goldseam rebuild silver.orders", "goldseam replay Sales_Shop.orders --batch 2026-01-02"]
    assert [typed("-p", shop.house.root, *command.split()[1:]).status for command in plan.commands] == [0, 0]
    assert len(shop.house.rows("gold.m")) == 7


def test_a_deployed_model_that_is_not_built_yet_is_tried_too(shop, ran):
    shop.model(f"{FACT} where id = 1", "fact")
    shop.project.deploy()
    shop.model(TOTAL, "total", checks={"enough": {"sql": "from gold.total where total < 100"}})
    plan, tables = planned(shop)
    assert (tables["gold.fact"].change, plan.failed) == ("pending", True)


def test_new_partitions_of_bronze_need_a_rebuild(shop, ran):
    load = json.loads((shop.house.root / "loads/Shop.yml").read_text())
    load["entities"]["orders"]["partition_by"] = ["_batch_id"]
    shop.house.write("loads/Shop.yml", load)
    assert planned(shop)[0].rebuilds == ["goldseam rebuild bronze.orders"]


def test_sql_that_fails_on_a_row_says_how_unless_that_may_be_sensitive(shop, ran):
    shop.model("select cast(cast(day as text) as int) from silver.orders", "total")
    shop.model("select cast(email as int) from silver.customers", "other")
    plan, tables = planned(shop)
    assert ("2026-01" in tables["gold.total"].message, "2026-01" in plan.markdown()) == (True, False)
    assert (tables["gold.other"].failed, "example.org" in tables["gold.other"].message) == (True, False)


def test_a_project_that_has_never_run_can_be_planned(shop):
    shop.model(FACT)
    plan = shop.project.plan()
    assert ([each.change for each in plan.tables], plan.failed) == (["new"] * 3, False)
    assert not (shop.house.root / "lake").exists()


def test_a_config_with_errors_is_not_planned(shop):
    shop.model("select amont from silver.orders")
    with pytest.raises(goldseam.ConfigError, match="amont"):
        shop.project.plan()


def test_markdown_has_no_row_and_no_markup_of_the_users(shop, ran):
    shop.house.settings(roles={"gold": "<b>@all|*x*</b>"})
    shop.model(TOTAL, "total", checks={"none": {"sql": "select country from silver.customers"}})
    printed, as_json = (typed("-p", shop.house.root, "plan", form) for form in ("--markdown", "--json"))
    assert (printed.status, as_json.status, json.loads(as_json.out)["status"]) == (1, 1, "FAILED")
    assert (
        "| gold.total | changed: checks | \\<b\\>@\u200ball\\|\\*x\\*\\</b\\> | FAILED RAW-EXPECTATION |" in printed.out
    )
    assert ("- The check none returned 4 rows.\n" in printed.out, "country: DE" in as_json.out) == (True, True)


@ON_EACH_ENGINE
def test_verify_finds_what_another_tool_changed(shop):
    shop.model("select id, day, amount / 3 as third from silver.orders", key="id", incremental_by="day")
    shop.stock()
    shop.build()
    shop.house.delta("gold.m").update({"third": "third * 1.000000000001"})
    shop.house.delta("gold.m").update({"third": "third + 0.001"}, predicate="id = 2")
    [found] = shop.project.verify("m")
    assert (found.failed, found.next_command) == (True, "goldseam rebuild gold.m")
    assert "1 changed (third in 1). That is in 1 slice. For example: {day: 2026-01-02}." in found.message


def test_verify_takes_the_inputs_as_they_were_read(shop, ran):
    shop.load("1,2026-01-01,1,11")
    before = shop.snapshot()
    [found] = shop.project.verify("fact")
    assert (found.status, found.behind, shop.snapshot()) == ("OK", ["silver.orders"], before)
    shop.project.maintain("Sales_Shop", retain="0s", force=True)
    printed = typed("-p", shop.house.root, "verify", "fact")
    assert (printed.status, printed.out.strip().endswith("is gone. Run: goldseam run gold.fact")) == (1, True)
