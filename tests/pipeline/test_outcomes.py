from datetime import UTC, datetime

import pytest

import goldseam
from tests.support.lakehouse import KEYED


def with_columns(**columns):
    return KEYED | {"columns": KEYED["columns"] | columns}


@pytest.mark.parametrize(
    ("bad", "status", "code"), [(0, "OK", "NONE"), (3, "WARN", "RAW-QUARANTINE"), (4, "FAILED", "RAW-REJECTS")]
)
def test_exactly_at_the_threshold_is_warn_and_above_it_failed(lakehouse, bad, status, code):
    lakehouse.entity(KEYED | {"max_reject_ratio": 0.3})
    task = lakehouse.send(1, "id,v / " + " / ".join(f"{n},{-1 if n < bad else 1}" for n in range(10)))
    assert (task.status, task.code, task.withheld_rows) == (status, code, 6 if status == "FAILED" else 0)
    assert lakehouse.sql("select status, reject_ratio from control.load_runs") == [(status, bad / 10)]


def test_a_column_that_stops_coming_is_the_sources_fault_and_one_never_sent_is_ours(lakehouse):
    lakehouse.entity()
    never = lakehouse.send(1, "id,vv / 1,1")
    assert (never.code, never.role, never.withheld_rows) == ("CFG-CONTRACT-01", "silver", 1)
    assert "Did you mean 'vv'" in never.message
    lakehouse.send(2, "id,v / 1,1")
    stopped = lakehouse.send(3, "id / 1")
    assert (stopped.code, stopped.role) == ("RAW-SCHEMA", "source")
    assert lakehouse.rows("silver.t") == [(1, 1)]


def test_a_required_column_that_is_null_throughout_is_a_schema_failure(lakehouse):
    lakehouse.entity()
    assert lakehouse.send(1, "id,v / ,1 / ,2").code == "RAW-SCHEMA"


def test_a_name_that_matches_two_columns_fails_until_one_is_chosen(lakehouse):
    lakehouse.entity()
    assert lakehouse.send(1, "id,ID,v / 1,2,3").code == "RAW-SCHEMA"
    lakehouse.entity(with_columns(id={"type": "long", "from": "id_1"}, other={"type": "long", "from": "id_2"}))
    lakehouse.run(1)
    assert lakehouse.rows("silver.t") == [(1, 3, 2)]


def test_awkward_headers_all_land_and_none_becomes_sql(lakehouse):
    lakehouse.entity(
        {"key": ["Order ID"], "columns": {"Order ID": "int", "select": "int", "a.b": "int", "it's": "int"}}
    )
    assert (
        lakehouse.send(
            1, 'Order ID,a.b,1st,select,`x`,"y"") --",it\'s,id,ID,,_batch_id / 1,2,3,4,5,6,7,8,9,10,11'
        ).status
        == "OK"
    )
    names = ("order_id", "a_b", "1st", "select", "x", "y", "it_s", "id", "id_2", "column_10", "batch_id")
    assert lakehouse.rows("bronze.t", *names) == [tuple(map(str, range(1, 12)))]
    assert lakehouse.rows("silver.t", "order_id", "select", "a_b", "it_s") == [(1, 4, 2, 7)]


@pytest.mark.parametrize(
    "contract",
    [
        KEYED | {"expectations": {"typo": {"sql": "vv > 0"}}},
        KEYED | {"expectations": {"not_a_condition": {"sql": "v + 1"}}},
        KEYED | {"expectations": {"two": {"sql": "v > 0; drop table x"}}},
        KEYED | {"expectations": {"query": {"sql": "v in (select 1)"}}},
        with_columns(v={"type": "string", "pattern": "(?<=a)b"}),
        with_columns(v={"type": "date", "formats": ["dd/mm/yyyy"]}),
        with_columns(twice={"type": "int", "sql": "no_such_function(v)"}),
    ],
)
def test_a_wrong_rule_is_a_config_error_and_rejects_no_row(lakehouse, contract):
    lakehouse.entity(contract)
    assert [problem.file for problem in lakehouse.project.validate() if problem.level == "error"] == ["loads/Shop.yml"]
    task = lakehouse.send(1, "id,v / 1,1")
    assert (task.code, task.rejected_rows, task.withheld_rows) == ("CFG-INVALID-01", 0, 1)


def test_a_new_optional_column_is_added_and_any_other_change_needs_a_rebuild(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.entity(with_columns(note="string"))
    lakehouse.send(2, "id,v,note / 2,2,hi")
    assert lakehouse.rows("silver.t") == [(1, 1, None), (2, 2, "hi")]
    for changed in (with_columns(note="string", v="double"), with_columns(note="string") | {"key": ["v"]}, KEYED):
        lakehouse.entity(changed)
        task = lakehouse.run(2).tasks[0]
        assert (task.code, task.message.endswith("goldseam rebuild silver.t")) == ("CFG-CONTRACT-01", True)
        assert lakehouse.project.rebuild("silver.t").status == "OK"
        assert lakehouse.run(2).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2)]


def test_a_rebuild_that_would_lose_a_batch_changes_nothing_unless_forced(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.send(2, "id,v / 2,50")
    lakehouse.entity(with_columns(v={"type": "int", "max": 9}))
    assert lakehouse.project.rebuild("silver.t").code == "RAW-REJECTS"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 50)]
    assert lakehouse.project.rebuild("silver.t", force=True).tasks[0].rejected_rows == 1
    assert lakehouse.rows("silver.t") == [(1, 1)]


def test_an_entity_without_a_contract_stops_at_bronze_until_it_gets_one(lakehouse):
    lakehouse.entity(None)
    lakehouse.send(1, "id,v / 1,1")
    assert lakehouse.send(1, "id,v / 1,2").loaded_rows == 1
    assert not (lakehouse.root / "lake/silver").exists()
    lakehouse.entity()
    lakehouse.project.rebuild("silver.t")
    assert lakehouse.rows("silver.t") == [(1, 2)]


def test_allow_empty_makes_a_missing_file_ok(lakehouse):
    lakehouse.entity(allow_empty=True)
    assert lakehouse.run(1).status == "OK"
    assert lakehouse.sql("select status, no_changes from control.load_log") == [("Success", 1)]


def test_today_is_the_projects_and_date_offset_moves_it(lakehouse):
    lakehouse.settings(timezone="Pacific/Auckland")
    lakehouse.load({"t": {"path": "t/{date}.csv"}}, date_offset=-1)
    lakehouse.now = datetime(2026, 1, 4, 20, tzinfo=UTC)
    assert lakehouse.run().tasks[0].batch_id == "2026-01-04"


def test_a_source_with_no_date_cannot_rewrite_the_past_unless_forced(lakehouse):
    lakehouse.entity(path="now.csv")
    lakehouse.write("landing/now.csv", "id,v\n1,1\n")
    lakehouse.now = datetime(2026, 1, 1, 12, tzinfo=UTC)
    assert [lakehouse.run().status for _ in range(2)] == ["OK", "OK"]
    lakehouse.now = datetime(2026, 1, 2, 12, tzinfo=UTC)
    for options in ({}, {"through": "2026-01-02"}):
        with pytest.raises(goldseam.UsageError, match="--force"):
            lakehouse.run(1, **options)
    assert lakehouse.run(1, through="2026-01-02", force=True).status == "OK"


def test_owners_are_resolved_by_role_and_written_into_the_tables(lakehouse):
    lakehouse.settings(roles={"admin": "lead"}, owners={"lead": {}, "shop": {}, "new-shop": {}})
    lakehouse.entity(roles={"source": "shop"})
    assert lakehouse.send(1, "id,v / 1,1 / 2,-1").owner == "shop"
    assert lakehouse.run(2).tasks[0].owner == "lead"
    lakehouse.entity(roles={"source": "new-shop"})
    lakehouse.send(3, "id,v / 1,1")
    for table in ("bronze.t", "silver.t", "quarantine.t"):
        metadata = lakehouse.delta(table).metadata()
        assert "new-shop (source), lead (silver)" in metadata.description
        assert metadata.configuration["goldseam.owner.source"] == "new-shop"


@pytest.mark.parametrize(("days", "code"), [(0, "CFG-CONTRACT-01"), (1, "RAW-SCHEMA")])
def test_a_sensitive_row_is_not_taken_for_a_header(lakehouse, days, code):
    lakehouse.entity({"columns": {"id": "long", "mail": {"type": "string", "sensitive": True}}})
    for _ in range(days):
        lakehouse.send(1, "id,mail / 1,a@example.com")
    assert lakehouse.send(2, "1,secret@example.com / 2,b@example.com").code == code
    assert "secret" not in repr([lakehouse.project.diagnose(), lakehouse.project.events(), lakehouse.project.status()])
