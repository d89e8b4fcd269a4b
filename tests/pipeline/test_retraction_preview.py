"""A retraction's preview changes nothing, and equals what the retraction then does."""

import json
from unittest.mock import patch

import pytest

from goldseam import UsageError
from goldseam.project import workspace_of
from tests.support.changes import CITIES, FEED, HISTORY, MISSING, TASK, drop
from tests.support.retractions import figures, retract_as_previewed
from tests.support.terminal import typed

DAYS = ("id,city / 1,Oslo / 2,Rome / 3,Bern", "id,city / 1,Oslo / 2,Pisa / 4,Linz", "id,city / 1,Oslo / 2,Bari")


def snapshots(lakehouse, contract, days=2):
    lakehouse.entity(contract)
    for day, rows in enumerate(DAYS[:days], start=1):
        lakehouse.deliver(day, rows)
    assert lakehouse.run(1, through=f"2026-01-{days:02}").status == "OK"


def everything(lakehouse):
    lake = {path: path.stat().st_mtime_ns for path in (lakehouse.root / "lake").rglob("*")}
    return lake, [lakehouse.sql(f"from control.{name}") for name in ("batches", "lock_history", "runs", "events")]


@pytest.mark.parametrize(
    ("contract", "days", "expected", "current"),
    [
        (CITIES | {"write": "append"}, 2, (6, 3, 3, 0, 0), None),
        (CITIES | {"write": "replace"}, 2, (3, 3, 1, 1, 1), None),
        (CITIES | {"write": "replace"}, 3, (2, 2, 0, 0, 0), None),
        (CITIES, 2, (4, 3, 1, 0, 1), None),
        (MISSING, 2, (3, 3, 1, 1, 1), None),
        (MISSING | HISTORY, 2, (5, 3, 2, 0, 2), (3, 3, 1, 1, 1)),
        (MISSING | HISTORY, 3, (6, 4, 2, 0, 2), (2, 2, 0, 0, 0)),
    ],
    ids=["append", "replace", "replace, overruled", "merge", "deletes", "history", "history, in the middle"],
)
def test_of_a_snapshot(lakehouse, contract, days, expected, current):
    snapshots(lakehouse, contract, days)
    preview, _ = retract_as_previewed(lakehouse, TASK, "2026-01-02")
    assert (figures(preview.difference), preview.current and figures(preview.current)) == (expected, current)


@pytest.mark.parametrize(("contract", "expected"), [(FEED, (2, 2, 1, 1, 1)), (FEED | HISTORY, (4, 2, 2, 0, 2))])
def test_of_a_date_with_several_increments(lakehouse, contract, expected):
    lakehouse.entity(contract, path="in/*.csv", mode="incremental")
    for day, name, rows in ((1, "a", "1,Oslo,1,I\n2,Rome,2,I"), (2, "b", "1,,3,D\n3,Bern,4,I"), (2, "c", "2,Pisa,5,U")):
        lakehouse.write(f"landing/in/{name}.csv", f"id,city,seq,op\n{rows}\n")
        lakehouse.run(day)
    preview, _ = retract_as_previewed(lakehouse, TASK, "2026-01-02", purge=True)
    assert (preview.batches, preview.bronze_rows) == (["2026-01-02.000001", "2026-01-02.000002"], 3)
    assert (figures(preview.difference), len(lakehouse.rows("bronze.t"))) == (expected, 2)


def test_it_changes_nothing_though_the_contract_has_a_new_column_and_names_the_models_that_follow(lakehouse):
    snapshots(lakehouse, MISSING)
    lakehouse.entity(MISSING | {"columns": CITIES["columns"] | {"note": {"type": "string", "may_be_absent": True}}})
    lakehouse.write("models/a.yml", {"sql": "select id from silver.t"})
    lakehouse.write("models/b.yml", {"sql": "select id from gold.a"})
    lakehouse.write("models/parked.yml", {"sql": "select id from gold.a", "enabled": False})
    before = everything(lakehouse)
    shown = typed("-p", lakehouse.root, "retract", TASK, "--batch", "2026-01-02", "--dry-run", "--purge")
    assert shown.status == 0 and "1 added, 1 removed, 1 changed (city in 1)" in shown.out
    assert "would lose the 3 rows" in shown.out and "Models that follow: gold.a, gold.b." in shown.out
    as_json = json.loads(typed("-p", lakehouse.root, "retract", "t", "--batch=2026-01-02", "--dry-run", "--json").out)
    assert (as_json["difference"]["changed_values"], as_json["needs_purge"]) == ({"city": 1}, False)
    assert typed("-p", lakehouse.root, "retract", TASK, "--batch", "2026-01-09", "--dry-run").status == 1
    assert "Give a reason" in typed("-p", lakehouse.root, "retract", TASK, "--batch", "2026-01-02").err
    assert everything(lakehouse) == before


def test_a_change_in_the_last_digits_counts(lakehouse):
    lakehouse.entity({"key": ["id"], "columns": {"id": "long", "v": "double"}})
    lakehouse.send(1, "id,v / 1,1000000000000")
    lakehouse.send(2, "id,v / 1,1000000000001")
    assert retract_as_previewed(lakehouse, TASK, "2026-01-02")[0].difference.changed_values == {"v": 1}


def test_it_has_the_retraction_s_doubt(lakehouse):
    lakehouse.entity(CITIES, path="in/*.csv", mode="incremental")
    drop(lakehouse, "a.csv", DAYS[0])
    drop(lakehouse, "a.csv", DAYS[2])
    preview, _ = retract_as_previewed(lakehouse, TASK, "2026-01-01.000002")
    assert (preview.code, "replaced the earlier rows of" in preview.message) == ("RAW-SUSPECT", True)


def test_with_no_contract_it_needs_a_purge(lakehouse):
    snapshots(lakehouse, None)
    refused = lakehouse.project.preview_retraction(TASK, "2026-01-02")
    assert (refused.failed, refused.needs_purge, refused.difference) == (True, True, None)
    assert figures(retract_as_previewed(lakehouse, TASK, "2026-01-02", purge=True)[0].difference) == (6, 3, 3, 0, 0)


def test_it_is_refused_for_the_retraction_s_own_reasons(lakehouse):
    snapshots(lakehouse, CITIES)
    project, workspace = lakehouse.project, workspace_of(lakehouse.project)
    assert lakehouse.send(3, "id,city / x,Oslo").failed
    for batch in ("2026-01-03", "2026-01-09"):
        preview = project.preview_retraction(TASK, batch)
        with pytest.raises(UsageError) as refusal:
            project.retract(TASK, batch, "test data")
        assert (preview.status, preview.message) == ("FAILED", str(refusal.value))

    def codes():
        return project.preview_retraction(TASK, "2026-01-02").code, project.retract(TASK, "2026-01-02", "test").code

    with workspace.holding(workspace.config, "Sales_Shop", "test"):
        assert codes() == ("OPS-BUSY-01",) * 2
    lakehouse.entity(CITIES | {"write": "replace"})
    assert codes() == ("CFG-CONTRACT-01",) * 2
    lakehouse.entity(CITIES, path="${GOLDSEAM_TEST_UNSET}/{date}.csv")
    assert codes() == ("CFG-INVALID-01",) * 2


def test_a_retraction_that_was_cut_short_counts_too_and_a_finished_one_changes_nothing(lakehouse):
    snapshots(lakehouse, CITIES | {"write": "append"}, 3)
    with patch("goldseam.pipeline.silver.withdraw", side_effect=RuntimeError):
        assert lakehouse.project.retract(TASK, "2026-01-03", "test data").status == "FAILED"
    assert figures(retract_as_previewed(lakehouse, TASK, "2026-01-02")[0].difference) == (8, 3, 5, 0, 0)
    again, _ = retract_as_previewed(lakehouse, TASK, "2026-01-02", purge=True)
    assert (again.difference.is_empty, "is already retracted" in again.message) == (True, True)


def test_it_gives_no_figures_while_a_commit_is_not_on_record(lakehouse):
    snapshots(lakehouse, CITIES)
    with patch("goldseam.pipeline.deliveries.record_accepted", side_effect=RuntimeError):
        lakehouse.send(3, DAYS[2])
    preview = lakehouse.project.preview_retraction(TASK, "2026-01-02")
    assert (preview.failed, preview.difference, "cut short" in preview.message) == (True, None, True)
    lakehouse.run(3)
    assert figures(retract_as_previewed(lakehouse, TASK, "2026-01-02")[0].difference) == (4, 3, 1, 0, 0)
