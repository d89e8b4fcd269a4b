import json

import pytest

from tests.support.spark import NEEDS_SPARK
from tests.support.terminal import typed

DAILY = "select day, sum(amount) as revenue, avg(amount) as mean from silver.orders group by 1"
GIVEN = {"silver.orders": [{"day": "2026-01-01", "amount": 2}, {"day": "2026-01-01", "amount": 3}, {"amount": 5}]}


def result_of(shop, expect, given=GIVEN, sql=DAILY):
    shop.model(sql, tests={"example": {"given": given, "expect": expect}})
    [result] = shop.project.test("m")
    return result


@pytest.mark.parametrize(
    "expect",
    [
        [{"revenue": 5}, {"revenue": 5}],
        [{"revenue": 5}, {"day": "2026-01-01", "mean": 2.5}],
        [{"revenue": 5}, {"day": None}],
        [{"Day": None, "revenue": "5.0"}, {}],
    ],
)
def test_rows_match_in_any_order_by_the_columns_that_they_name(shop, expect):
    assert result_of(shop, expect).status == "OK"
    assert {path.name for path in shop.house.root.iterdir()} == {"goldseam.yml", "loads", "models"}


@pytest.mark.parametrize(
    ("expect", "diff"),
    [
        ([{"revenue": 5}], "+ {revenue: 5}"),
        ([{"revenue": 5}] * 3, "- {revenue: 5}"),
        ([{"day": None}, {"day": "2026-01-02"}], "- {day: 2026-01-02}\n+ {day: 2026-01-01}"),
        ([], "+ {day: 2026-01-01, revenue: 5, mean: 2.5}\n+ {day: null, revenue: 5, mean: 5.0}"),
    ],
)
def test_a_failure_shows_a_diff(shop, expect, diff):
    result = result_of(shop, expect)
    assert (result.status, result.diff) == ("FAILED", diff)


@pytest.mark.parametrize(
    ("given", "expect", "named"),
    [
        ({"silver.order": []}, [], "Did you mean 'silver.orders'"),
        ({"silver.customers": []}, [], "would not read"),
        ({"silver.orders": [{"amont": 1}]}, [], "Did you mean 'amount'"),
        ({"silver.orders": [{"amount": 1.5}]}, [], "'1.5' is not a value for amount"),
        ({"silver.orders": [{"day": "01/02/2026"}]}, [], "which is date"),
        ({"silver.orders": [{"amount": [1]}]}, [], "is not a value for amount"),
        (GIVEN, [{"revenue": 5.2}, {"revenue": 5}], "'5.2' is not a value for revenue"),
        (GIVEN, [{"Revenue": 1, "revenue": 5}, {}], "twice"),
        (GIVEN, [{"revenu": 5}, {"revenu": 5}], "Did you mean 'revenue'"),
    ],
)
def test_a_mistake_in_a_test_never_passes(shop, given, expect, named):
    result = result_of(shop, expect, given)
    assert (result.status, named in result.message) == ("FAILED", True), result.message


def test_a_model_before_it_is_given_or_else_built_from_what_is(shop):
    shop.model(DAILY, "daily")
    sql = "select sum(revenue) as total, list(day order by day) filter (day is not null) as days from gold.daily"
    assert result_of(shop, [{"total": 10, "days": ["2026-01-01"]}], sql=sql).status == "OK"
    assert result_of(shop, [{"total": 7}], {"gold.daily": [{"revenue": 7}]}, sql).status == "OK"


def test_bronze_is_given_as_text(shop):
    given = {"bronze.orders": [{"Raw ID": "007", "_batch_id": "b"}]}
    assert (
        result_of(
            shop, [{"n": 3, "b": "b"}], given, "select length(raw_id) as n, _batch_id as b from bronze.orders"
        ).status
        == "OK"
    )


@pytest.mark.parametrize("engine_type", [pytest.param("spark", marks=NEEDS_SPARK)])
def test_sql_that_only_spark_has_is_tested_on_spark(shop):
    shop.house.settings(sql_dialect="spark")
    assert (
        result_of(shop, [{"bits": "1010"}], sql="select conv(sum(amount), 10, 2) as bits from silver.orders").status
        == "OK"
    )


def test_the_command_exits_with_one_on_a_failure(shop):
    shop.model(DAILY, "good", tests={"t": {"expect": []}})
    result_of(shop, [])
    every, one, wrong = (typed("-p", shop.house.root, "test", *names, "--json") for names in ([], ["good"], ["orders"]))
    assert (every.status, one.status, wrong.status) == (1, 0, 2)
    assert [(each["model"], each["status"]) for each in json.loads(every.out)["tests"]] == [
        ("gold.good", "OK"),
        ("gold.m", "FAILED"),
    ]
