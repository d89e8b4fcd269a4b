"""`validate` finds what could only fail, or be ignored, when something runs."""

import pytest

from goldseam.config.problems import Level

COMMAND = {"command": ["true"]}


@pytest.fixture(autouse=True)
def owned(lakehouse):
    channels = {"log": {"type": "file", "path": "alerts.jsonl"}}
    lakehouse.base_settings |= {"roles": {"admin": "ann"}, "owners": {"ann": {"urgent": "log"}}, "channels": channels}
    lakehouse.settings()
    lakehouse.entity()


def found(lakehouse):
    return [(each.level, each.message) for each in lakehouse.project.validate()]


def assert_one(lakehouse, level, words):
    [(found_level, message)] = found(lakehouse)
    assert found_level is level and words in message, message


@pytest.mark.parametrize(
    ("sql", "expectation", "words"),
    [
        ("select * from bronze.t", "row_number() over (partition by id) = 1", "over one row"),
        ("select * from quarantine.t", "count(*) > 0", "over one row"),
        ("select * from gold.raw", "id in (select id from silver.t)", "over one row"),
        ("select * from bronze.t", "id >", "In the expectation"),
        ("select id, v as amount from bronze.t", "amont > 0", "Did you mean 'amount'?"),
    ],
)
def test_an_expectation_of_a_model_whose_types_are_unknown(lakehouse, sql, expectation, words):
    lakehouse.write("models/raw.yml", {"sql": "select * from bronze.t"})
    lakehouse.write("models/m.yml", {"sql": sql, "expectations": {"e": {"sql": expectation}}})
    assert_one(lakehouse, Level.ERROR, words)


@pytest.mark.parametrize(
    "sql",
    [
        "select * from bronze.t",
        "select t.*, 1 as one from bronze.t as t",
        'select id as "ID", v as "V" from bronze.t',
        "select columns('^(id|v)$') from bronze.t",
        "select id from bronze.t union all by name select v from bronze.t",
    ],
)
def test_an_expectation_that_runs_on_bronze_is_valid(lakehouse, sql):
    lakehouse.write("models/m.yml", {"sql": sql, "expectations": {"e": {"sql": "id <> v"}}})
    assert found(lakehouse) == []
    lakehouse.deliver(1, "id,v / 1,2")
    assert lakehouse.run(1).status == "OK"


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"trigger": {"cron": "0 6 * * * *"}}, "the rest as `6 * * * *`"),
        ({"trigger": {"cron": "0 6 * * *", "min_interval": "1h"}}, "`min_interval` does nothing"),
        ({"trigger": {"continuous": True, "condition": "all"}}, "without `table_update`"),
        ({"trigger": {"table_update": "silver.t", "timezone": "UTC"}}, "without `cron`"),
        ({"notifications": {"on_slow": "log"}}, "without an `expected_duration`"),
        ({"tasks": {"a": COMMAND | {"notifications": {"on_slow": "log"}}}}, "without an `expected_duration`"),
        ({"tasks": {"a": COMMAND | {"run_if": "all_failed"}}}, "never runs"),
        ({"tasks": {"a": COMMAND | {"timeout": "0s"}}}, "stops every attempt"),
        ({"tasks": {"a": COMMAND | {"timeout": "1m", "expected_duration": "1h", "retries": 0}}}, "never reached"),
        ({"tasks": {"a": {"load": "Sales_Shop", "roles": {"source": "ann"}}}}, "are for a command"),
        ({"tasks": {"a": {"load": "Sales_Shop"}}, "critical": True}, "is for its commands"),
    ],
)
def test_a_key_of_a_job(lakehouse, job, words):
    lakehouse.write("jobs/j.yml", {"tasks": {"a": COMMAND}} | job)
    assert_one(lakehouse, Level.WARNING, words)


def test_a_job_may_take_its_expected_duration_from_a_load(lakehouse):
    lakehouse.entity(expected_duration="1h")
    lakehouse.write("jobs/j.yml", {"tasks": {"a": {"load": "Sales_Shop"}}, "notifications": {"on_slow": "log"}})
    assert found(lakehouse) == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lake": "gs://hunter2/lake"}, "gs:// is not supported"),
        ({"state": "mysql://ann:hunter2@localhost/state"}, "must begin with postgresql://"),
        ({"heartbeat_url": "localhost/hunter2"}, "must begin with https://"),
        ({"channels": {"log": {"type": "slack", "url": "localhost/hunter2"}}}, "must begin with https://"),
        ({"channels": {"log": {"type": "email", "smtp": "localhost:25", "from": "a@b", "to": "a@b"}}}, "smtp://"),
        ({"channels": {"log": {"type": "file", "path": "a", "fallback": "log"}}}, "its own `fallback`"),
        ({"owners": {"ann": {"escalate_after": "1h"}}}, "without `escalate_to`"),
        ({"owners": {"ann": {"escalate_to": "ann"}}}, "nothing escalates"),
        ({"owners": {"ann": {"digest_every": "1d"}}}, "without `digest`"),
        ({"engine": {"master": "local[1]"}}, "without `type: spark`"),
        ({"watch": {"Crm": {"path": "a"}, "crm": {"path": "b"}}}, "only in case"),
    ],
)
def test_a_setting(lakehouse, settings, words):
    lakehouse.settings(**settings)
    assert_one(lakehouse, Level.WARNING, words)
    assert "hunter2" not in found(lakehouse)[0][1]


@pytest.mark.parametrize(
    ("connection", "entity", "level", "words"),
    [
        ({"type": "files"}, {"path": "a.xlsx", "read": {"range": "A5-F9"}}, Level.ERROR, "not a range"),
        ({"type": "python"}, {"function": "feeds/shop.py"}, Level.ERROR, "module:name"),
        ({"type": "files", "root": "ftp://localhost/in"}, {"path": "a.csv"}, Level.WARNING, "not supported"),
        ({"type": "rest", "url": "localhost/v1"}, {"path": "a"}, Level.WARNING, "must begin with https://"),
        ({"type": "sql", "url": "shop.db"}, {"source_table": "a"}, Level.WARNING, "not a database URL"),
        ({"type": "sql", "url": "${UNSET_URL}"}, {"source_table": "a"}, Level.NOTE, "is not set"),
    ],
)
def test_a_source(lakehouse, connection, entity, level, words):
    lakehouse.load({"t": entity}, connection=connection)
    assert_one(lakehouse, level, words)
