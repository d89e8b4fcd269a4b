"""Each step lists every message that it brings."""

import pytest

from goldseam.codes.errors import UsageError
from tests.support.lakehouse import KEYED
from tests.support.on_call import BAD, GOOD, PARTLY_BAD

OPENED, RESOLVED = ("shop", "opened", "RAW-REJECTS"), ("shop", "resolved", "RAW-REJECTS")
DIGEST = ("shop-digest", "digest", "RAW-QUARANTINE")
NIGHT = {"quiet_hours": "22:00-07:00"}


def test_a_table_that_fails_every_quarter_hour_all_night_is_opened_once_and_resolved_once(lakehouse, on_call):
    heard = on_call.at(22)
    for _ in range(32):
        lakehouse.run()
        heard += on_call.after("15m")
    assert heard == [("ops", "opened", "RAW-EMPTY")]
    assert on_call.send(2, GOOD) == [("ops", "resolved", "RAW-EMPTY")]
    assert on_call.after("1d") == []


def test_what_nobody_acknowledges_goes_up_the_chain_once_and_all_hear_of_its_end(on_call):
    chain = {"shop": {"escalate_to": "ops"}, "ops": {"escalate_to": "lead", "escalate_after": "2h"}}
    on_call.configure(owners=chain | {"lead": {"escalate_to": "shop"}})
    assert on_call.send(1, BAD) == [OPENED]
    assert on_call.after("59m") == []
    assert on_call.after("1m") == [("ops", "escalated", "RAW-REJECTS")]
    assert "not acknowledged by shop in 1h. To take it: goldseam ack 1" in on_call.last[0]["message"]
    assert on_call.after("119m") == []
    assert on_call.after("1m") == [("lead", "escalated", "RAW-REJECTS")]
    assert on_call.after("1d") == []
    assert on_call.send(1, GOOD) == [(owner, "resolved", "RAW-REJECTS") for owner in ("lead", "ops", "shop")]


def test_an_acknowledged_incident_is_not_escalated(lakehouse, on_call):
    on_call.configure(owners={"shop": {"escalate_to": "lead"}})
    on_call.send(1, BAD)
    assert lakehouse.project.ack(1, by="first").acknowledged_by == lakehouse.project.ack("1").acknowledged_by == "first"
    assert on_call.after("5h") == []
    assert on_call.send(1, GOOD) == [RESOLVED]
    with pytest.raises(UsageError, match="already resolved"):
        lakehouse.project.ack(1)
    with pytest.raises(UsageError, match="no incident 'x'"):
        lakehouse.project.ack("x")


def test_an_owner_with_no_channel_is_escalated_over(on_call):
    on_call.configure(owners={"shop": {"urgent": [], "escalate_to": "lead"}})
    assert on_call.send(1, BAD) == []
    assert on_call.after("1h") == [("lead", "escalated", "RAW-REJECTS")]


def test_quiet_hours_hold_an_alert_until_the_projects_morning_and_escalation_counts_from_then(on_call):
    on_call.configure(owners={"shop": NIGHT | {"escalate_to": "lead"}}, timezone="Europe/Berlin")
    assert on_call.at(21) + on_call.send(1, BAD) + on_call.at(5, 59) == []
    assert on_call.at(6) == [OPENED]
    assert on_call.at(6, 59) == []
    assert on_call.at(7) == [("lead", "escalated", "RAW-REJECTS")]


def test_what_heals_in_quiet_hours_is_dropped(lakehouse, on_call):
    on_call.configure(owners={"shop": NIGHT})
    assert on_call.at(23) + on_call.send(1, BAD) + on_call.at(3) + on_call.send(1, GOOD) + on_call.at(8) == []
    assert lakehouse.sql("select event, status from control.notifications") == [("opened", "dropped")]


def test_good_news_and_digests_wait_for_the_morning_too(on_call):
    on_call.configure(owners={"shop": NIGHT})
    assert on_call.send(1, BAD) == [OPENED]
    assert on_call.at(23) + on_call.send(1, PARTLY_BAD) + on_call.send(2, PARTLY_BAD) == []
    assert on_call.at(7) == [RESOLVED, DIGEST]


def test_a_critical_load_passes_through_quiet_hours(lakehouse, on_call):
    on_call.configure(owners={"shop": NIGHT})
    lakehouse.load({"t": {"path": "t/{date}.csv", "contract": KEYED}}, critical=True)
    assert on_call.at(3) + on_call.send(1, BAD) == [OPENED]
    assert on_call.last[0]["severity"] == "critical"


@pytest.mark.parametrize("target", ["Sales_Shop", "Sales_Shop.t", "silver.t", "t", "raw-rejects"])
def test_a_silence_holds_an_alert_until_it_expires(lakehouse, on_call, target):
    lakehouse.project.silence(target, "4h", "the shop is moving")
    assert on_call.send(1, BAD) + on_call.after("239m") == []
    assert on_call.after("1m") == [OPENED]


def test_a_silence_covers_only_its_target(lakehouse, on_call):
    lakehouse.load({name: {"path": f"{name}/{{date}}.csv"} for name in "ab"})
    lakehouse.project.silence("Sales_Shop.a", "4h", "known")
    lakehouse.project.silence("RAW-REJECTS", "4h", "known")
    lakehouse.run(1)
    assert on_call.heard() == [("ops", "opened", "RAW-EMPTY")]


@pytest.mark.parametrize("named_gold", ["job", "channel"])
def test_silencing_a_job_or_a_channel_named_gold_does_not_silence_models(lakehouse, on_call, named_gold):
    if named_gold == "job":
        lakehouse.write("jobs/gold.yml", {"tasks": {"shop": {"load": "Sales_Shop"}}})
    else:
        on_call.configure(channels={"gold": {"type": "file", "path": "gold.jsonl"}})
    lakehouse.write("models/total.yml", {"sql": "select no_such_column from silver.t"})
    assert lakehouse.project.silence("gold", "4h", "known").target == "gold"
    lakehouse.deliver(1, GOOD)
    lakehouse.run(1)
    assert [event for _, event, _ in on_call.heard()] == ["opened"]
    assert on_call.last[0]["tables"] == ["gold.total"]


def test_a_silenced_incident_is_not_escalated_until_the_silence_is_ended(lakehouse, on_call):
    on_call.configure(owners={"shop": {"escalate_to": "lead"}})
    on_call.send(1, BAD)
    lakehouse.project.silence(1, "1d", "known")
    assert on_call.after("3h") == []
    lakehouse.project.unsilence(1)
    assert on_call.heard() == [("lead", "escalated", "RAW-REJECTS")]


@pytest.mark.parametrize(
    ("target", "duration", "reason", "said"),
    [
        ("Sales_Shp", "4h", "r", "Did you mean 'Sales_Shop'"),
        ("7", "4h", "r", "no incident '7'"),
        ("Sales_Shop", "soon", "r", "not a duration"),
        ("Sales_Shop", "0s", "r", "longer than nothing"),
        ("Sales_Shop", "4h", " ", "not blank"),
    ],
)
def test_a_wrong_silence_is_refused(lakehouse, on_call, target, duration, reason, said):
    with pytest.raises(UsageError, match=said):
        lakehouse.project.silence(target, duration, reason)
    assert lakehouse.project.silences() == []


def test_digest_every_gathers_warnings_and_counts_a_batch_once(on_call):
    on_call.configure(owners={"shop": {"digest_every": "1d"}})
    assert on_call.send(1, PARTLY_BAD) + on_call.send(1, PARTLY_BAD) == []
    assert on_call.after("23h") + on_call.send(2, PARTLY_BAD) == []
    assert on_call.after("1h") == [DIGEST]
    assert on_call.last[0]["title"] == "2 warnings for Sales_Shop.t (RAW-QUARANTINE)"
    assert on_call.after("2d") == []
