import pytest

from tests.support.jobs import endings, job
from tests.support.spark import ON_EACH_ENGINE, ONCE_ON_SPARK
from tests.support.terminal import typed
from tests.support.traces import traces

JOINED = "select o.id, customer, amount, email from silver.orders o join silver.customers c on c.id = o.customer"
ALL_MONEY = "select 1 where (select sum(amount) from gold.m) <> (select sum(amount) from silver.orders)"
REFERS = {"type": "long", "references": "silver.customers.id"}


@ONCE_ON_SPARK
@pytest.mark.parametrize(
    ("keys", "code", "said"),
    [
        (
            {"checks": {"lost": {"sql": "select id, amount from silver.orders anti join gold.m using (id)"}}},
            "RAW-EXPECTATION",
            "The check lost returned 1 row. For example: {id: 8, amount: 80}.",
        ),
        ({"checks": {"all_money": {"sql": ALL_MONEY}}}, "RAW-EXPECTATION", "The check all_money returned 1 row."),
        (
            {"key": "amount"},
            "RAW-EXPECTATION",
            "is null in 1 row. For example: {amount: null, id: 9, customer: 1, email: ***}",
        ),
        (
            {"key": ["customer", "amount"]},
            "RAW-EXPECTATION",
            "2 rows share 1 value. For example: {customer: 2, amount: 30}.",
        ),
        (
            {"columns": {"amount": {"references": "silver.customers.id"}}},
            "RAW-ORPHANS",
            "silver.customers.id lacks 6 values of amount, in 7 rows. "
            "For example: {amount: 10}, {amount: 20}, {amount: 30}.",
        ),
    ],
    ids=["check", "total", "null key", "repeated key", "reference"],
)
def test_a_violation_leaves_the_table_as_it_was_and_shows_its_rows(shop, keys, code, said):
    shop.model(JOINED)
    shop.stock()
    shop.build()
    before = shop.house.rows("gold.m")
    shop.model(JOINED, **keys)
    shop.load("7,2026-01-02,2,30 / 8,2026-01-02,77,80 / 9,2026-01-02,1,")
    task = shop.build()
    assert (task.status, task.code, task.role, said in task.message) == ("FAILED", code, "gold", True), task.message
    assert shop.house.rows("gold.m") == before
    [failure] = shop.project.diagnose().failures
    assert (said in failure.message, all(check.answered for check in failure.checks)) == (True, True)
    assert failure.checks[0].rows


def test_a_check_that_warns_lets_the_table_through(shop):
    shop.model(JOINED, checks={"all_money": {"sql": ALL_MONEY, "on_violation": "warn"}})
    shop.stock()
    assert shop.build().status == "OK"
    shop.load("8,2026-01-02,77,80 / 9,2026-01-02,1,90")
    task = shop.build()
    assert (task.status, task.code, task.loaded_rows, len(shop.house.rows("gold.m"))) == (
        "WARN",
        "RAW-EXPECTATION",
        7,
        7,
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"key": "email"},
        {"checks": {"c": {"sql": "from gold.m"}}},
        {"checks": {"c": {"sql": "select upper(email), id from silver.customers"}}},
        {"checks": {"c": {"sql": "select m from gold.m"}}},
        {"checks": {"c": {"sql": "from query_table('silver.customers')"}}},
        {"checks": {"c": {"sql": "select cast(email as int) from gold.m where cast(email as int) > 0"}}},
        {"columns": {"email": {"references": "silver.customers.country"}}},
    ],
)
def test_a_sensitive_value_is_in_no_message(shop, keys):
    shop.model(JOINED, **keys)
    shop.stock()
    assert shop.build().failed
    shown = [typed("-p", shop.house.root, *command).out for command in (["diagnose"], ["status"], ["incidents"])]
    assert "example.org" not in "".join(shown).lower()


def test_a_column_stays_masked_until_its_table_is_built_without_the_sensitive_values(shop):
    shop.model("select id, email as label from silver.customers", "dim")
    shop.model("from gold.dim", checks={"c": {"sql": "from gold.m"}})
    shop.stock()
    shop.build("dim")
    shop.model("select id, country as label from silver.customers", "dim")
    assert "label: ***" in shop.build().message
    assert "example.org" not in shop.project.verify("dim")[0].message
    assert "label: DE" in shop.project.run("dim+").message


def test_an_erasure_takes_the_rows_out_of_old_messages(shop):
    shop.contracts(customers={"columns": {"id": {"type": "long", "subject": "customer"}, "email": "string"}})
    shop.model(
        "select count(*) as n from silver.orders",
        checks={"c": {"sql": "from silver.customers where id = 2", "on_violation": "warn"}},
    )
    shop.stock()
    assert "bob@example.org" in shop.build().message
    assert shop.project.erase("customer", 2, reason="asked").refused == []
    assert traces(shop.house, "bob@example.org") == []


def test_what_a_check_reads_is_a_dependency(shop):
    shop.model("select id from silver.customers", checks={"c": {"sql": "from gold.z where n < 0"}})
    shop.model("select count(*) as n from silver.orders", "z")
    day, *_ = shop.deliver(customers="1,a@b,DE")
    assert endings(shop.house.run(day))["gold.m"] == "upstream_failed"
    shop.load("1,2026-01-01,1,10")
    assert endings(shop.project.run("gold.z+")) == {"gold.m": "OK", "gold.z": "OK"}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"key": "idd"}, "Did you mean 'id'"),
        ({"incremental_by": "day"}, "not a column of the result"),
        ({"partition_by": ["id", "customer", "amount", "email"]}, "at least one column"),
        ({"columns": {"amont": {"description": "x"}}}, "Did you mean 'amount'"),
        ({"columns": {"customer": {"references": "silver.customers.idd"}}}, "no column idd"),
        ({"columns": {"customer": {"references": "silver.customer.id"}}}, "Did you mean 'silver.customers'"),
        ({"columns": {"customer": {"references": "silver.customers.country"}}}, "of type string"),
        ({"columns": {"customer": {"references": "customers.id"}}}, "silver.customers.customer_id"),
        ({"checks": {"c": {"sql": "select price from gold.m"}}}, "price"),
        ({"checks": {"c": {"sql": "amount > 0"}}}, "In the check c: The SQL must be one SELECT"),
        ({"checks": {"c": "select 1"}}, "write it as {sql:"),
        ({"checks": {"c": {"sql": "from gold.after"}}}, "wait for each other"),
    ],
)
def test_validate_finds_a_wrong_key_of_a_model(shop, keys, named):
    shop.model("from gold.m", "after")
    shop.model(JOINED, **keys)
    assert any(named in each.message and each.level == "error" for each in shop.project.validate())


@pytest.mark.parametrize(
    ("written", "named"),
    [
        ("silver.customers.idd", "Did you mean 'id'"),
        ("gold.m.id", "Unknown silver table"),
        ("silver.customers.email", "string"),
    ],
)
def test_validate_finds_a_wrong_reference_of_a_contract(shop, written, named):
    shop.contracts(customer=REFERS | {"references": written})
    assert any(named in each.message and each.level == "error" for each in shop.project.validate())


@ON_EACH_ENGINE
def test_orphans_are_loaded_and_warned_of_until_their_parent_comes(shop):
    shop.contracts(customer=REFERS)
    orders, customers = shop.house.run(*shop.deliver("1,,1,1 / 2,,7,1 / 3,,7,1 / 4,,,1", "1,a@b,DE")).tasks
    assert (orders.status, orders.code, orders.role, orders.rejected_rows, customers.status) == (
        "WARN",
        "RAW-ORPHANS",
        "source",
        0,
        "OK",
    )
    assert (
        orders.message
        == "4 rows loaded. silver.customers.id lacks 1 value of customer, in 2 rows. For example: {customer: 7}."
    )
    assert shop.house.sql("select rule, failed_rows from control.rule_results") == [("customer.references", 2)]
    assert shop.load("5,,8,1", "7,c@d,DE / 8,e@f,DE").status == "OK"


@pytest.mark.parametrize("order", ["one at a time", "a job that loads the parent last", "several dates"])
def test_tables_that_refer_to_each_other_are_checked_once_both_have_loaded(shop, order):
    back = {"id": "long", "country": {"type": "long", "references": "silver.orders.id"}}
    shop.contracts(customer=REFERS, customers={"columns": back})
    shop.model("select count(*) as n from silver.orders")
    shop.house.settings(max_parallel=1)
    job(shop.house, first={"load": "Sales_Shop.orders"}, then={"load": "Sales_Shop.customers", "depends_on": ["first"]})
    shop.deliver("1,,5,1", "5,a@b,1")
    shop.deliver("2,,6,1", "6,a@b,3")
    shop.deliver("3,,7,1", "6,a@b,3")
    targets = ["nightly"] * ("job" in order)
    if order == "several dates":
        found = [task.code for task in shop.house.run(1, through="2026-01-03").tasks]
        assert found == ["NONE", "NONE", "RAW-ORPHANS", "NONE", "NONE", "NONE", "NONE"]
    else:
        assert shop.house.run(1, *targets).status == "OK"
        assert [task.code for task in shop.house.run(2, *targets).tasks[:2]] == ["NONE", "RAW-ORPHANS"]
    assert shop.project.locks() == []


def test_references_that_cannot_be_checked_are_no_plain_success(shop):
    shop.contracts(customer=REFERS)
    shop.stock()
    next((shop.house.root / "lake/silver/customers").glob("*.parquet")).unlink()
    [task] = shop.load("7,,1,1").tasks
    assert (task.status, "Its references were not checked" in task.message, task.loaded_rows) == ("WARN", True, 1)
