"""A time that counts from the epoch is a moment, which the contract's `timezone` must not move."""

from datetime import UTC, datetime

import pytest

from goldseam.config.contract import Contract
from goldseam.contracts.validation import contract_faults
from tests.support.checking import readings, typed
from tests.support.spark import ONCE_ON_SPARK

NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)
SECONDS = int(NOON.timestamp())


def contract(sql):
    return {"timezone": "Europe/Berlin", "columns": {"x": "long", "at": {"type": "timestamp", "sql": sql}}}


def derived(engine, sql):
    return typed(engine, contract(sql), {"x": [SECONDS]})[0]["at"]


def faults(engine, keys):
    return [message for _, message in contract_faults(engine, Contract.model_validate(keys).resolved(), "duckdb")]


@ONCE_ON_SPARK
@pytest.mark.parametrize(
    "sql",
    [
        "epoch_ms(x * 1000)",
        "to_timestamp(x)",
        "make_timestamp(x * 1000000)",
        "CAST(to_timestamp(x) AS TIMESTAMP)",
        "CASE WHEN x > 1e11 THEN epoch_ms(x) WHEN x > 0 THEN epoch_ms(x * 1000) END",
        "epoch_ms(x * 1000) AT TIME ZONE 'UTC'",
        "to_timestamp(x) AT TIME ZONE 'Europe/Berlin'",
        "strptime('2026-07-01 14', '%Y-%m-%d %H')",
    ],
)
def test_a_derived_time_is_the_moment_that_was_meant(engine, sql):
    assert derived(engine, sql) == NOON


@pytest.mark.parametrize(
    "sql", ["make_timestamp_ms(x * 1000)", "TIMESTAMP '1970-01-01' + to_seconds(x)", "try(epoch_ms(x * 1000))"]
)
def test_duckdbs_other_ways_to_count_from_the_epoch(engine, sql):
    assert derived(engine, sql) == NOON


@ONCE_ON_SPARK
def test_sparks_way_to_count_from_the_epoch(lakehouse):
    lakehouse.settings(sql_dialect="spark")
    lakehouse.entity(contract("timestamp_millis(x)"))
    lakehouse.send(1, f"x / {SECONDS}000")
    assert lakehouse.rows("silver.t", "at") == [(NOON,)]


def test_a_mix_of_moments_and_local_times_is_refused(engine):
    [message] = faults(engine, contract("coalesce(epoch_ms(x), TIMESTAMP '2026-01-01')"))
    assert "AT TIME ZONE" in message
    assert not faults(engine, contract("coalesce(epoch_ms(x) AT TIME ZONE 'UTC', TIMESTAMPTZ '2026-01-01 00:00Z')"))


@ONCE_ON_SPARK
@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        (
            "America/Los_Angeles",
            {"2026-07-01 05:00 PDT": NOON, "2026-07-01 04:00 PST": NOON, "2026-07-01 14:00 CEST": "type"},
        ),
        (
            "Europe/Berlin",
            {"2026-10-25 02:30 CET": datetime(2026, 10, 25, 1, 30, tzinfo=UTC), "2026-07-01 12:00 GMT": NOON},
        ),
        ("Europe/Moscow", {"2026-07-01 15:00 MSK": NOON}),
    ],
)
def test_a_format_reads_the_abbreviations_of_the_declared_zone(engine, zone, expected):
    column = {"type": "timestamp", "formats": ["%Y-%m-%d %H:%M %Z"], "timezone": zone}
    assert readings(engine, column, list(expected)) == list(expected.values())


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M %Z", "%Y-%M", "%Y-%m-%d %H:%S", "%Y-%m-%d ", "%Y-%j", "%s"])
def test_a_format_that_cannot_work_is_a_fault(engine, pattern):
    assert faults(engine, {"columns": {"at": {"type": "timestamp", "formats": [pattern]}}})
