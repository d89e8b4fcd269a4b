"""A table's page and those below it: batches, deletes, checks, builds, erasures, rejects and retraction."""

import csv
import io
import re
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from goldseam.batch import BatchId
from goldseam.project import workspace_of
from goldseam.state import batches
from tests.support.changes import CITIES, FEED, HISTORY, MISSING, TASK, drop
from tests.support.console import fits, phone, serving
from tests.support.lakehouse import KEYED, Lakehouse

WITH_SUBJECT = MISSING | HISTORY | {"columns": CITIES["columns"] | {"id": {"type": "long", "subject": "customer"}}}
ADA = 7_654_321


def cities(ids, *more):
    return " / ".join(["id,city", *(f"{each},Oslo" for each in ids), *more])


def text_of(reply):
    assert reply.status_code == 200, reply.text
    return " ".join(re.sub(r"<[^>]+>", " ", reply.text).split())


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A history whose batches end in every way, and its console. No test changes it."""
    lakehouse = Lakehouse(tmp_path_factory.mktemp("story"))
    lakehouse.now = datetime(2026, 1, 9, tzinfo=UTC)
    lakehouse.entity(WITH_SUBJECT)
    lakehouse.send(1, cities([*range(1, 21), ADA]))
    lakehouse.send(2, cities([*range(3, 21), ADA], "1,Rome"))
    lakehouse.send(3, cities(range(1, 21)))
    lakehouse.project.retract(TASK, "2026-01-03", "a <b>test</b> export")
    lakehouse.send(4, "id,city / x,Oslo")
    lakehouse.project.dismiss(TASK, "2026-01-04", "unreadable")
    lakehouse.send(5, cities(range(4, 21), "1,Rome", "y,Oslo"))
    lakehouse.send(6, cities([1]))
    lakehouse.project.erase("customer", ADA, reason="Request 12", by="ana")
    with serving(lakehouse.project) as lakehouse.client:
        yield lakehouse
    lakehouse.close()


def test_every_batch_is_listed_with_its_stage_counts_and_reason(story):
    listed = story.client.get("/api/tables/silver.t/batches").json()["items"]
    fields = ("stage", "total_rows", "rejected_rows", "deleted_rows", "erased_rows", "reason")
    assert [tuple(map(each.get, fields)) for each in listed] == [
        ("failed", 1, 0, 0, 0, None),
        ("accepted", 19, 1, 0, 0, None),
        ("dismissed", 1, 1, 0, 0, "unreadable"),
        ("retracted", 20, 0, 1, 0, "a <b>test</b> export"),
        ("accepted", 20, 0, 1, 1, None),
        ("accepted", 21, 0, 0, 1, None),
    ]
    for stage in ("accepted", "failed", "waiting", "dismissed", "retracted", "expired", "replaced"):
        found = story.client.get(f"/api/tables/silver.t/batches?stage={stage}").json()["items"]
        assert found == [each for each in listed if each["stage"] == stage]
    assert "a &lt;b&gt;test&lt;/b&gt; export" in text_of(story.client.get("/tables/silver.t/batches"))


def test_a_history_shows_its_current_rows_and_the_deletes_that_have_not_reached_it(story):
    ends = [end for (end,) in story.rows("silver.t", "_valid_to")]
    assert (ends.count(None), len(ends)) == (19, 21)
    said = text_of(story.client.get("/tables/silver.t"))
    assert "Current rows 19 Versions 21" in said
    assert "Batch 2026-01-06 was stopped by RAW-DELETES" in said and "Deletes wait. Batch 2026-01-05" in said
    assert said.count("Dismiss…") == 1
    deletes = story.client.get("/api/tables/silver.t").json()["deletes"]
    assert (deletes["stopped"][0]["batch_id"], deletes["waiting"]["batch_id"]) == ("2026-01-06", "2026-01-05")


def test_an_erasure_is_on_record_with_no_value(story):
    for path in ("/erasures", "/erasures?table=silver.t", "/tables/silver.t"):
        said = text_of(story.client.get(path))
        assert "Request 12 ana erased 1 value of customer" in said and "2 from bronze.t" in said
        assert str(ADA) not in said and f"{ADA:,}" not in said
    [erasure] = story.client.get("/api/erasures").json()["items"]
    assert (erasure["rows_by_table"]["silver.t"], str(ADA) in str(erasure)) == (1, False)


def test_each_page_fits_a_phone_and_is_reached_by_touch(story, browser):
    with phone(browser, story.client.base_url) as page:
        page.goto("/tables/silver.t")
        for link, heading in (
            ("All batches", "Batches of silver.t"),
            ("2026-01-02", "Batch 2026-01-02"),
            ("Retract…", "Retract 2026-01-02 from silver.t?"),
            ("Erasures", "Erasures"),
        ):
            assert fits(page)
            page.get_by_role("link", name=link, exact=True).first.tap()
            page.get_by_role("heading", name=heading, exact=True, level=1).wait_for()
        assert fits(page)


@pytest.mark.parametrize("has_script", [True, False])
def test_the_picker_the_rows_and_the_export_agree_also_after_back(story, browser, has_script):
    def shown(page):
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").tap()
        [row] = csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig")))
        picked, sample = (page.locator(f"#rejects {part}").inner_text() for part in ("summary", "mark"))
        assert (picked, sample) == (f"Batch {row['_batch_id']}", row["id"])
        return row["_batch_id"], sample

    with phone(browser, story.client.base_url, java_script_enabled=has_script) as page:
        page.goto("/tables/silver.t")
        assert shown(page) == ("2026-01-05", "y")
        page.locator("#rejects summary").tap()
        page.locator("#rejects").get_by_role("link", name="2026-01-04").tap()
        page.wait_for_url("**batch=2026-01-04*")
        assert shown(page) == ("2026-01-04", "x")
        page.go_back()
        assert shown(page) == ("2026-01-05", "y")


def test_a_batch_older_than_the_last_sixty_shows_its_rejects_and_is_replayed(lakehouse, browser):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,-2")
    with workspace_of(lakehouse.project).store.writing() as connection:
        [first] = batches.find(connection, "t")
        later = (BatchId(date(2026, 1, 2) + timedelta(days=days)) for days in range(70))
        batches.save(connection, *(replace(first, batch_id=day, stage="expired") for day in later))
    lakehouse.entity(KEYED | {"columns": {"id": "long", "v": "int"}})
    with serving(lakehouse.project) as client, phone(browser, client.base_url) as page:
        page.goto("/tables/silver.t/batches")
        for number in (2, 3, 4):
            page.get_by_role("link", name="Next").tap()
            page.wait_for_url(f"**page={number}")
        page.get_by_role("link", name="2026-01-01").wait_for()
        page.get_by_label("Date or month").fill("2026-01-01")
        page.get_by_role("button", name="Find").tap()
        assert page.locator("#rejects mark").inner_text() == "-2"
        page.get_by_text("Replay…").tap()
        page.get_by_role("button", name="Replay").tap()
        page.locator("header .pill.ok").wait_for()
    assert lakehouse.rows("silver.t") == [(1, 1), (2, -2)]


def test_the_picker_has_the_batches_that_a_rebuild_has_left_with_rejects(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,-2")
    lakehouse.send(2, "id,v / 3,1 / 4,9")
    lakehouse.entity(KEYED | {"columns": {"id": "long", "v": {"type": "int", "max": 5}}})
    lakehouse.project.rebuild("silver.t")
    assert lakehouse.project.table_report("t").with_rejects == ["2026-01-02"]


def test_stopped_deletes_are_accepted_and_then_retracted_as_the_confirmation_says(lakehouse, browser):
    lakehouse.entity(MISSING)
    lakehouse.write("models/total.yml", {"sql": "select count(*) as n from silver.t"})
    lakehouse.send(1, cities(range(1, 21)))
    assert lakehouse.send(2, cities([1], "2,Rome", "30,Bern")).code == "RAW-DELETES"
    with serving(lakehouse.project) as client, phone(browser, client.base_url) as page:
        page.goto("/tables/silver.t")
        page.get_by_text("Accept the deletes…").tap()
        page.get_by_role("button", name="Accept the deletes").tap()
        page.wait_for_url("**/runs/*")
        page.locator("header .pill.ok").wait_for()
        assert "have not reached silver" not in client.get("/tables/silver.t").text

        page.goto("/tables/silver.t/retract?batch=2026-01-02")
        assert page.locator("#rows dd").all_inner_texts() == ["1", "18", "1"]
        assert "gold.total" in page.locator("#models").inner_text() and lakehouse.rows("gold.total") == [(3,)]
        page.get_by_role("link", name="Purge them too").tap()
        page.get_by_label("Delete 3 rows from bronze").tap()
        page.get_by_label("Reason").fill("partial")
        page.get_by_role("button", name="Retract and purge").tap()
        page.locator("header .pill.ok").wait_for()
        assert "partial Its rows were purged" in text_of(client.get("/tables/silver.t/batches?batch=2026-01-02"))
    assert (lakehouse.rows("gold.total"), len(lakehouse.rows("bronze.t"))) == ([(20,)], 20)


def test_a_retraction_that_would_be_refused_has_no_form(story):
    refused = story.client.get("/tables/silver.t/retract?batch=2026-01-06")
    assert "Batch 2026-01-06 is not in silver.t" in text_of(refused) and "/actions/retract" not in refused.text
    assert story.client.get("/api/tables/silver.t/retraction?batch=2026-01-06").json()["status"] == "FAILED"


def test_a_feed_s_increments_that_wait_were_replaced_or_have_rejected_deletes(lakehouse):
    lakehouse.entity(FEED, path="in/*.csv", mode="incremental")
    drop(lakehouse, "a.csv", "id,city,seq,op / 1,Oslo,1,I")
    drop(lakehouse, "a.csv", "id,city,seq,op / 1,Rome,1,I / 1,,x,D")
    drop(lakehouse, "b.csv", "id,city,seq,op / 2,Oslo,x,I")
    drop(lakehouse, "c.csv", "id,city,seq,op / 3,Oslo,3,I")
    listed = lakehouse.project.batch_history("t").items
    assert [each.stage for each in listed] == ["waiting", "failed", "accepted", "replaced"]
    assert [lakehouse.project.batch_history("t", stage=each.stage).items for each in listed] == [
        [each] for each in listed
    ]
    with serving(lakehouse.project) as client:
        assert "1 delete rejected, in 2026-01-01.000002" in text_of(client.get("/tables/silver.t"))
        assert "Retract all of 2026-01-01" in text_of(client.get("/tables/silver.t/batches?batch=2026-01-01"))


def results(lakehouse, table):
    return {each.name: (each.result, each.rows) for each in lakehouse.project.table_report(table).check_results}


PASSED, NOT_RUN = ("passed", 0), ("not_run", 0)


def test_a_model_s_checks_have_passed_only_if_they_ran_as_they_are_now(lakehouse):
    lakehouse.entity()
    model = {
        "sql": "select id, v from silver.t",
        "key": ["id"],
        "columns": {"V": {"references": "silver.t.id", "on_violation": "warn"}},
        "expectations": {"small": {"sql": "v < 100"}},
    }
    lakehouse.write("models/m.yml", model)
    assert results(lakehouse, "gold.m") == {"id": NOT_RUN, "V": NOT_RUN, "small": NOT_RUN}
    lakehouse.send(1, "id,v / 1,1 / 2,7 / 3,7")
    first = {"id": PASSED, "V": ("violated", 2), "small": PASSED}
    assert results(lakehouse, "gold.m") == first

    model["checks"] = {"few": {"sql": "select id from gold.m"}}
    lakehouse.write("models/m.yml", model | {"sql": "select id, (v || 'x')::int as v from silver.t"})
    assert lakehouse.run(None, "gold.m").status == "FAILED"
    assert results(lakehouse, "gold.m") == first | {"few": NOT_RUN}
    lakehouse.write("models/m.yml", model)
    lakehouse.run(None, "gold.m")
    assert results(lakehouse, "gold.m") == first | {"few": ("violated", 3)}
    with serving(lakehouse.project) as client:
        said = text_of(client.get("/tables/gold.m"))
    assert "Violated 2 orphans" in said and "Violated 3 rows , so the table was left as it was" in said


def test_a_contract_s_checks_are_those_of_the_last_batch_that_was_judged(lakehouse):
    columns = {"id": "long", "v": {"type": "long", "references": "silver.t.id"}}
    contract = KEYED | {"columns": columns, "expectations": {"small": {"sql": "v < 5", "on_violation": "keep"}}}
    lakehouse.entity(contract)
    lakehouse.send(1, "id,v / 1,1 / 2,9 / 3,1 / 4,1 / 4,2")
    first = {"id": ("violated", 2), "v": ("violated", 1), "small": ("violated", 1)}
    assert results(lakehouse, "t") == first
    assert lakehouse.send(2, "other / 1").code == "RAW-SCHEMA"
    assert results(lakehouse, "t") == first
    lakehouse.project.dismiss(TASK, "2026-01-02", "another table")
    lakehouse.project.rebuild("silver.t")
    assert results(lakehouse, "t") == first

    # Only a run's last date checks the references, and this one fails.
    lakehouse.deliver(3, "id,v / 5,1")
    lakehouse.run(3, through="2026-01-04")
    assert results(lakehouse, "t") == {"id": PASSED, "v": ("violated", 1), "small": PASSED}
    lakehouse.entity(contract | {"expectations": {"small": {"sql": "v < 0"}}})
    assert results(lakehouse, "t")["small"] == NOT_RUN


def test_a_build_says_how_and_why_and_its_page_opens_without_the_lake(lakehouse):
    def declare(**city):
        lakehouse.entity(CITIES | HISTORY | {"columns": {"id": "long", "city": {"type": "string", **city}}})

    def build():
        return lakehouse.project.table_report("gold.m").build

    declare()
    lakehouse.write("models/m.yml", {"sql": "select city, id from silver.t", "incremental_by": ["city"]})
    assert build() is None
    lakehouse.send(1, "id,city / 1,Oslo / 2,Rome / 3,Bern")
    assert (build().in_full, build().reason) == (True, "it has not been built before")
    lakehouse.deliver(2, "id,city / 4,Rome / 5,Linz")
    run = lakehouse.run(2, by="ana")
    assert (build().in_full, build().first_slices) == (False, [{"city": "Linz"}, {"city": "Rome"}])
    version = lakehouse.delta("silver.t").version()
    lakehouse.deliver(3, "id,city / 6,Pisa")
    lakehouse.run(3, TASK)
    with serving(lakehouse.project) as client:
        said = text_of(client.get("/tables/gold.m"))
        assert "city: Linz Rome" in said and f"{run.run_id} (run everything, by ana)" in said
        assert f"silver.t at version {version} has changed since" in said

        declare(sensitive=True)
        assert "Linz" not in client.get("/tables/gold.m").text + client.get("/api/tables/gold.m").text
        lakehouse.project.maintain("gold.m")
        lakehouse.run(3, "gold.m")
        log = "".join(path.read_text() for path in (lakehouse.root / "lake/gold/m/_delta_log").glob("*.json"))
        assert build().rebuilt_slices == 1 and "Linz" not in log and "Pisa" not in log

        for log_folder in list((lakehouse.root / "lake").glob("*/*/_delta_log")):
            shutil.rmtree(log_folder)
            log_folder.mkdir()
            (log_folder / f"{0:020}.json").write_text("unreadable")
        assert "log is out of reach" in text_of(client.get("/tables/gold.m"))
        assert "Versions 6" in text_of(client.get("/tables/silver.t"))
        assert "Rejects cannot be shown" in text_of(client.get("/tables/silver.t/batches?batch=2026-01-01"))
        assert "It cannot be retracted now" in text_of(client.get("/tables/silver.t/retract?batch=2026-01-01"))
