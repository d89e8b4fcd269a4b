import json

import pytest

from goldseam.codes.errors import UsageError
from tests.support.on_call import BAD
from tests.support.receivers import HttpReceiver


def test_a_drill_of_one_code_reaches_its_owner_alone_even_at_night(lakehouse, on_call):
    on_call.configure(owners={"shop": {"quiet_hours": "00:00-23:59"}})
    assert lakehouse.project.drill("raw-rejects").ok
    assert on_call.heard() == [("shop", "drill", "RAW-REJECTS")]
    assert on_call.last[0]["message"].startswith("[DRILL]")
    assert on_call.open == []


def test_a_full_drill_tries_each_channel_in_use_once(lakehouse, on_call):
    spare = {"type": "webhook", "url": f"{on_call.receiver.url}/data", "fallback": "extra-digest"}
    on_call.configure(owners={"ops": {"escalate_to": "lead"}}, channels={"data": spare})
    lakehouse.write("jobs/j.yml", {"tasks": {"a": {"load": "Sales_Shop"}}, "notifications": {"on_start": ["extra"]}})
    assert lakehouse.project.drill().ok
    used = ["data", "data-digest", "extra", "extra-digest", "lead", "ops", "ops-digest", "shop", "shop-digest"]
    assert [channel for channel, _, _ in on_call.heard()] == used


def test_a_drill_reports_a_broken_channel_and_tries_its_fallback(on_call, cli):
    with HttpReceiver(default=404) as gone:
        on_call.configure(channels={"shop": {"type": "webhook", "url": gone.url, "fallback": "extra"}})
        status, printed = cli("drill", "RAW-REJECTS", "--json")
    assert status == 1
    probes = [(each["channel"], each["reached"]) for each in json.loads(printed)["probes"]]
    assert probes == [("shop", False), ("extra", True)]


def test_a_dry_run_sends_nothing_and_flags_routes_that_reach_nobody(lakehouse, on_call, cli):
    assert cli("drill", "--dry-run")[0] == 0
    lakehouse.write("models/m.yml", {"sql": "select 1 as one"})
    roles = {"source": "shop", "platform": "ops", "silver": "data"}
    unset = {"ops": {"type": "slack", "url": "${OPS_SLACK}"}}
    on_call.configure(owners={"data": {"urgent": []}}, channels=unset, roles=roles)
    status, printed = cli("drill", "--dry-run")
    rows = [line.split() for line in printed.splitlines()]
    assert status == 1
    assert ["Sales_Shop", "RAW-REJECTS", "shop", "urgent", "shop"] in rows
    assert ["Sales_Shop", "RAW-QUARANTINE", "shop", "digest", "shop-digest"] in rows
    assert ["Sales_Shop", "CFG-CONTRACT-01", "data", "urgent", "NOBODY"] in rows
    for why in ("data has no urgent channel", "nobody holds the role gold", "OPS_SLACK is not set"):
        assert why in printed
    assert on_call.heard() == []


@pytest.mark.parametrize(("code", "said"), [("RAW-REJECT", "Did you mean"), ("OPS-BUSY-01", "Nobody is told")])
def test_a_code_with_no_route_is_refused(lakehouse, on_call, code, said):
    with pytest.raises(UsageError, match=said):
        lakehouse.project.drill(code)


def test_incidents_are_listed_acknowledged_and_silenced_from_the_command_line(lakehouse, on_call, cli):
    assert cli("incidents") == (0, "No incident is open.\n")
    lakehouse.now = None
    on_call.send(1, BAD)
    [listed] = json.loads(cli("incidents", "--json")[1])
    assert (listed["incident_id"], listed["code"], listed["owner"]) == (1, "RAW-REJECTS", "shop")
    assert cli("silence", "Sales_Shop", "--for", "4h", "--reason", "the shop is moving")[0] == 0
    assert "the shop is moving" in cli("incidents")[1]
    assert cli("ack", "1", "--by", "night-desk")[0] == 0
    assert "acknowledged by night-desk" in cli("incidents")[1]
    assert [cli("ack", "2")[0], cli("unsilence", "Sales_Shop")[0], cli("unsilence", "Sales_Shop")[0]] == [2, 0, 2]


def test_a_drill_and_the_monitors_name_a_broken_file_that_they_cannot_cover(lakehouse, on_call):
    assert lakehouse.project.drill(dry_run=True).trouble == []
    lakehouse.write("loads/bad.yml", "domain: [")
    [said] = lakehouse.project.drill(dry_run=True).trouble
    assert said.startswith("loads/bad.yml has an error")
    assert lakehouse.project.monitor().trouble == [said]
