from datetime import date, timedelta

import pytest

from goldseam import UsageError
from goldseam.conditions.skipped_dates import skipped_dates
from tests.support.on_call import OnCall
from tests.support.receivers import HttpReceiver
from tests.support.terminal import typed

TASK = "Sales_Shop.t"


def test_a_failed_day_stays_in_sight_after_the_next_has_loaded_until_it_is_repaired(lakehouse, nights):
    nights.good(5)
    failed = nights.bad(6)
    assert nights.conditions == ["failed", "blocked"]
    assert nights.status().summary == "Readers see correct data up to 5 Jan; 6 Jan is missing."
    assert nights.status("gold.total").summary == "Readers see correct data up to 5 Jan; 6 Jan of silver.t is missing."

    nights.good(7)
    assert (nights.conditions, lakehouse.project.incidents()) == (["incomplete", "incomplete"], [])
    assert nights.status().summary == "Readers see data up to 7 Jan; 6 Jan is missing."
    assert nights.status("gold.total").missing_batches == ["2026-01-06"]
    assert [gap.next_command for gap in nights.status().gaps] == [f"goldseam repair {failed.run_id}"]

    lakehouse.deliver(6, "id,v / 6,1")
    lakehouse.project.repair(failed.run_id)
    assert (nights.conditions, nights.status().summary) == (["ok", "ok"], "Readers see correct data up to 7 Jan.")


@pytest.mark.parametrize(
    ("contract", "condition"),
    [
        ({"write": "replace"}, "ok"),
        ({"deletes": "missing"}, "ok"),
        ({"deletes": "missing", "write": "history"}, "incomplete"),
        ({"write": "append", "key": []}, "incomplete"),
    ],
)
def test_a_later_whole_snapshot_makes_a_gap_harmless_unless_the_past_is_kept(nights, contract, condition):
    nights.declare(contract)
    nights.good(5), nights.bad(6), nights.good(7)
    assert nights.conditions == [condition] * 2


def test_a_harmless_gap_counts_again_when_the_snapshot_after_it_is_retracted(lakehouse, nights):
    nights.declare({"write": "replace"})
    nights.good(5), nights.bad(6), nights.good(7)
    lakehouse.project.retract(TASK, "2026-01-07", "wrong file")
    assert nights.status().summary == "Readers see correct data up to 5 Jan; 6 Jan is missing."


def test_a_resend_that_failed_is_a_gap_and_a_rerun_that_found_no_file_is_none(lakehouse, nights):
    nights.good(5, 6, 7)
    (lakehouse.root / "landing/t/2026-01-05.csv").unlink()
    assert (lakehouse.run(5).code, nights.conditions) == ("RAW-EMPTY", ["ok", "ok"])
    assert lakehouse.send(6, "id,v / 1,-1").status == "FAILED"
    assert nights.status().summary == "Readers see data up to 7 Jan; a later delivery of 6 Jan has not loaded."
    lakehouse.project.dismiss(TASK, "2026-01-06", "the first was right")
    assert nights.conditions == ["ok", "ok"]
    assert (lakehouse.send(6, "id,v / 2,-1").status, nights.status().condition) == ("FAILED", "incomplete")


def test_dismissing_a_range_closes_failed_empty_and_skipped_dates_and_their_incident(lakehouse, nights):
    nights.declare(freshness="24h")
    nights.good(5), nights.bad(6), nights.run(7), nights.run(9)
    assert nights.status().missing_batches == [f"2026-01-0{day}" for day in (6, 7, 8, 9)]

    lakehouse.project.dismiss(TASK, "2026-01-06", "shop closed", through="2026-01-08", by="ana")
    assert (nights.conditions, nights.status().missing_batches) == (["failed", "blocked"], ["2026-01-09"])
    assert [each.code for each in lakehouse.project.incidents()] == ["RAW-EMPTY"]

    for _ in range(2):
        assert lakehouse.project.dismiss(TASK, "2026-01-09", "shop closed", by="ana").status == "OK"
    assert (nights.conditions, lakehouse.project.incidents()) == (["ok", "ok"], [])
    assert lakehouse.sql("select distinct dismissed_by, dismissed_reason from control.gaps") == [("ana", "shop closed")]
    assert lakehouse.sql("select stage from control.batches where batch_id = '2026-01-06'") == [("dismissed",)]
    nights.good(10)
    assert nights.conditions == ["ok", "ok"] and not any(each.runs for each in lakehouse.project.schedule())


@pytest.mark.parametrize(
    ("batch", "through", "reason", "refusal"),
    [
        ("2026-01-06", None, " ", "Give a reason"),
        ("2026-01-06", "2026-01-05", "x", "must be on or after"),
        ("2025-01-01", "2025-02-01", "x", "lacks no batch"),
        ("2026-01-05", None, "x", "is in silver.t already"),
        ("2027-01-06", None, "x", "has no batch"),
        ("yesterday", "2026-01-07", "x", "has no batch"),
    ],
)
def test_a_dismissal_that_is_probably_a_mistake_is_refused(lakehouse, nights, batch, through, reason, refusal):
    nights.good(5), nights.run(6)
    with pytest.raises(UsageError, match=refusal):
        lakehouse.project.dismiss(TASK, batch, reason, through=through)
    assert nights.status().missing_batches == ["2026-01-06"]


def test_a_skipped_night_goes_to_the_digest_once_and_later_digests_recall_it(lakehouse, nights):
    with HttpReceiver() as receiver:
        on_call = OnCall(lakehouse, receiver)
        nights.good(5, 6, 8)
        assert on_call.heard() == [("ops-digest", "digest", "RAW-EMPTY")]
        assert "Nothing was run for 2026-01-07" in on_call.last[0]["message"]
        assert [gap.next_command for gap in nights.status().gaps] == [f"goldseam run {TASK}+ --date 2026-01-07"]
        nights.good(9)
        assert on_call.after("2d") == []

        lakehouse.deliver(10, "id,v / 1,1 / 2,-1")
        nights.run(10)
        [(_, event, code)] = on_call.heard()
        assert (event, code) == ("digest", "RAW-QUARANTINE") and "7 Jan is missing" in str(on_call.last[0])


def test_a_date_that_may_be_empty_or_is_a_day_of_rest_is_no_gap(lakehouse, nights):
    nights.declare(entity={"allow_empty": True}, freshness="24h", holidays=["2026-01-08"])
    nights.good(5), nights.run(6), nights.good(7, 9, 10)
    assert nights.conditions == ["ok", "ok"]


def test_a_source_with_no_date_can_only_have_its_gap_dismissed(lakehouse, nights):
    nights.declare({"write": "append", "key": []}, {"path": "stock.csv"})
    nights.run(5)
    lakehouse.write("landing/stock.csv", "id,v\n1,1\n")
    nights.run(6)
    [gap] = nights.status().gaps
    assert (gap.remedy, gap.next_command) == (None, f'goldseam dismiss {TASK} --batch 2026-01-05 --reason "..."')
    lakehouse.project.dismiss(TASK, "2026-01-05", "gone")
    assert nights.conditions == ["ok", "ok"]


def test_batches_that_a_restored_lake_has_lost_are_gaps_after_adopt(lakehouse, nights):
    nights.good(5)
    lakehouse.back_up("monday")
    nights.good(6, 7)
    lakehouse.restore("monday", "lake")
    lakehouse.project.adopt()
    assert (nights.status().missing_batches, nights.status().data_up_to) == (
        ["2026-01-06", "2026-01-07"],
        date(2026, 1, 5),
    )


def test_a_failed_batch_is_still_a_gap_after_the_state_store_was_lost(lakehouse, nights):
    nights.good(5), nights.bad(6), nights.good(7)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    assert (nights.status().condition, nights.status().missing_batches) == ("incomplete", ["2026-01-06"])


def january(*days):
    return [date(2025, 12, 31) + timedelta(day) for day in days]


WEEKDAYS = [day for day in range(5, 31) if january(day)[0].weekday() < 5]


@pytest.mark.parametrize(
    ("known", "began", "freshness", "skipped"),
    [
        ([5, 7], 5, None, []),
        ([5, 7], 5, 1, [6]),
        ([5, 6, 8], 5, None, [7]),
        (WEEKDAYS, 5, None, []),
        ([day for day in WEEKDAYS if day != 14], 5, None, [14]),
        ([day for day in WEEKDAYS if day != 14], 5, 3, [14]),
        ([*WEEKDAYS, 10], 5, None, []),
        ([*range(1, 9), *range(28, 31)], 1, None, [*range(9, 28)]),
        ([5, 12, 19, 26], 5, None, []),
        ([5, 13, 27], 5, 7, [20]),
        ([1, 20, 21, 22], 20, 1, []),
        ([18, 20, 21], 20, 1, [19]),
    ],
)
def test_the_dates_that_a_promise_or_a_habit_calls_for(known, began, freshness, skipped):
    found = skipped_dates(january(*known), *january(began), freshness and timedelta(freshness))
    assert found == january(*skipped)


def test_a_gap_that_fails_again_pages_nobody_a_second_time(lakehouse, nights):
    with HttpReceiver() as receiver:
        on_call = OnCall(lakehouse, receiver)
        nights.good(5)
        failed = nights.bad(6)
        nights.good(7)
        assert on_call.heard() == [("shop", "opened", "RAW-REJECTS"), ("shop", "resolved", "RAW-REJECTS")]
        nights.at(8)
        assert lakehouse.project.repair(failed.run_id).status == "FAILED"
        assert (on_call.heard(), nights.conditions) == ([("shop-digest", "digest", "RAW-REJECTS")], ["incomplete"] * 2)

        lakehouse.send(6, "id,v / 6,1")
        nights.at(9)
        assert on_call.send(6, "id,v / 6,-1") == [("shop", "opened", "RAW-REJECTS")]


def test_increments_that_wait_are_one_gap_with_the_failed_one(lakehouse, nights):
    nights.declare(entity={"mode": "incremental", "path": "t/*.csv"})
    nights.good(5), nights.bad(6), nights.good(7, 8)
    [gap] = nights.status().gaps
    assert (gap.batches, gap.through) == ([f"2026-01-0{day}.000001" for day in (6, 7, 8)], None)
    lakehouse.project.dismiss(TASK, gap.batches[0], "sent by mistake")
    assert (nights.conditions, lakehouse.rows("gold.total")) == (["ok", "ok"], [(3,)])


def test_damage_is_not_ended_by_dismissing_the_date_that_found_it(lakehouse, nights):
    nights.good(5, 6)
    lakehouse.delta("silver.t").delete("id = 5")
    assert nights.good(7).code == "OPS-IDEMPOTENCY-01"
    assert [gap.advice for gap in nights.status().gaps] == ["goldseam rebuild silver.t"]
    assert lakehouse.project.dismiss(TASK, "2026-01-07", "no time").code == "OPS-IDEMPOTENCY-01"
    assert nights.status().condition == "failed" and "may be wrong" in nights.status().summary


@pytest.mark.parametrize(("keys", "missing"), [({}, ["2026-01-07"]), ({"allow_empty": True}, [])])
def test_a_dated_increment_that_came_after_its_last_load_is_a_gap(lakehouse, nights, keys, missing):
    nights.declare(entity={"mode": "incremental", **keys})
    nights.good(5, 6), nights.run(7)
    lakehouse.deliver(7, "id,v / 7,1")
    nights.good(8, 9)
    assert nights.status().missing_batches == missing
    lakehouse.run(7)
    assert (nights.conditions, lakehouse.rows("gold.total")) == (["ok", "ok"], [(5,)])


def test_a_mended_increment_is_loaded_by_its_gaps_command(lakehouse, nights):
    nights.declare(entity={"mode": "incremental", "path": "t/*.csv"})
    nights.good(5), nights.bad(6)
    lakehouse.deliver(6, "id,v / 6,1")
    [gap] = nights.status().gaps
    assert typed("-p", lakehouse.root, *gap.next_command.split()[1:]).status == 0
    assert nights.conditions == ["ok", "ok"]


def test_a_gap_of_a_job_that_is_gone_is_closed_by_a_run(lakehouse, nights):
    job = lakehouse.write("jobs/j.yml", {"tasks": {"a": {"load": "Sales_Shop"}}})
    nights.at(5)
    lakehouse.run(None, "j")
    assert [gap.remedy for gap in nights.status().gaps] == ["repair"]
    job.unlink()
    assert [gap.remedy for gap in nights.status().gaps] == ["run"]


def test_a_date_that_was_run_too_early_is_no_gap_and_swallows_no_page(lakehouse, nights):
    with HttpReceiver() as receiver:
        on_call = OnCall(lakehouse, receiver)
        nights.good(5)
        lakehouse.run(11)
        nights.good(6)
        assert [event for _, event, _ in on_call.heard()] == ["opened", "resolved"]
        assert nights.conditions == ["ok", "ok"]
        nights.run(7)
        assert (on_call.heard(), nights.status().missing_batches) == ([("ops", "opened", "RAW-EMPTY")], ["2026-01-07"])


def test_dates_that_are_loaded_ahead_of_the_clock_have_their_gaps_too(lakehouse, nights):
    nights.good(5)
    lakehouse.run(6)
    lakehouse.send(7, "id,v / 7,1")
    assert nights.status().summary == "Readers see data up to 7 Jan; 6 Jan is missing."


def test_the_failed_rerun_of_a_date_in_silver_can_be_dismissed(lakehouse, nights):
    nights.good(5)
    (lakehouse.root / "landing/t/2026-01-05.csv").unlink()
    lakehouse.run(5)
    assert nights.status().summary == "Readers see correct data up to 5 Jan; its last run failed."
    lakehouse.project.dismiss(TASK, "2026-01-05", "archived")
    assert (nights.conditions, lakehouse.project.incidents(), lakehouse.rows("silver.t")) == (["ok"] * 2, [], [(5, 1)])


def test_a_renamed_load_keeps_its_gaps_and_its_dismissals(lakehouse, nights):
    nights.good(5), nights.run(6), nights.run(7), nights.good(8)
    lakehouse.project.dismiss(TASK, "2026-01-06", "closed")
    file = lakehouse.root / "loads/Shop.yml"
    file.write_text(file.read_text().replace('"Shop"', '"Store"'))
    assert nights.status("gold.total").missing_batches == ["2026-01-07"]
    nights.good(9)
    assert [gap.next_command for gap in nights.status().gaps] == ["goldseam run Sales_Store.t+ --date 2026-01-07"]
