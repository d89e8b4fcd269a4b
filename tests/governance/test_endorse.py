import json
from datetime import UTC, datetime, timedelta

import pytest

from goldseam.governance.endorse import EndorsementRefusedError

START = datetime(2026, 1, 1, 6, tzinfo=UTC)


@pytest.fixture
def owned(lakehouse, receiver):
    def settings(**keys):
        defaults = {
            "roles": {"platform": "ops", "source": "shop", "silver": "sales", "gold": "analytics"},
            "owners": {name: {"urgent": ["hook"]} for name in ("ops", "shop", "sales", "analytics", "lead", "cfo")},
            "channels": {"hook": {"type": "webhook", "url": receiver.url}},
            "endorsement": {"reviewers": ["lead"], "domain_reviewers": {"Sales": ["cfo"], "People": ["ops"]}},
        }
        lakehouse.settings(**defaults | keys)

    settings()
    lakehouse.entity()
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    lakehouse.now = START
    lakehouse.send(1, "id,v / 1,10")
    return settings


def missing(lakehouse, table, level, by):
    with pytest.raises(EndorsementRefusedError) as refusal:
        lakehouse.project.endorse(table, level, by=by)
    return refusal.value.missing


def badge(lakehouse, table):
    return lakehouse.delta(table).metadata().configuration.get("goldseam.endorsement")


def lapsed(lakehouse):
    return [each.message for each in lakehouse.project.audit() if each.kind == "endorsement_lapsed"]


def test_only_the_owner_promotes_and_only_silver_and_gold(lakehouse, owned):
    assert missing(lakehouse, "silver.t", "promoted", "lead") == ["Only its owner, sales, may promote it."]
    for table in ("bronze.t", "quarantine.t"):
        assert "Only silver and gold" in missing(lakehouse, table, "promoted", "sales")[0]

    lakehouse.project.endorse("silver.t", "promoted", by="sales")

    assert lakehouse.send(2, "id,v / 2,20").status == "OK"
    assert not lakehouse.project.rebuild("silver.t").failed
    assert badge(lakehouse, "silver.t") == lakehouse.project.endorsements()["silver.t"].level == "promoted"


def test_a_refusal_lists_everything_that_is_missing(lakehouse, owned):
    lakehouse.now += timedelta(days=2)
    lakehouse.send(2, "id,v / 1,-1")
    owned(roles={"platform": "ops", "source": "shop", "silver": "sales"})

    gaps = missing(lakehouse, "gold.m", "certified", "ops")

    expected = (
        "not a reviewer",
        "no named owner",
        "nobody holds the role gold",
        "needs 21d",
        "RAW-REJECTS on Sales_Shop",
    )
    assert [part in gap for part, gap in zip(expected, gaps, strict=True)] == [True] * 5, gaps
    assert (badge(lakehouse, "gold.m"), lakehouse.project.endorsements()) == (None, {})


def test_a_certified_table_lapses_with_its_input_and_recovers(lakehouse, owned):
    lakehouse.now += timedelta(days=21)
    lakehouse.project.endorse("gold.m", "certified", by="cfo")
    assert (badge(lakehouse, "gold.m"), lapsed(lakehouse)) == ("certified", [])
    assert [tuple(table.behind) for table in lakehouse.project.status().tables] == [(), ()]

    lakehouse.send(2, "id,v / 1,-1")
    [message] = lapsed(lakehouse)
    assert "RAW-REJECTS" in message
    lakehouse.send(2, "id,v / 1,1")
    assert (badge(lakehouse, "gold.m"), lapsed(lakehouse)) == ("certified", [])


def test_a_jobs_own_code_needs_a_whole_runbook(lakehouse, owned):
    lakehouse.now += timedelta(days=21)
    tasks = {"fetch": {"command": ["fetch"]}, "shop": {"load": "Sales_Shop", "depends_on": ["fetch"]}}
    lakehouse.write("jobs/nightly.yml", {"tasks": tasks})
    lakehouse.write("runbooks/FTP-01.md", "## Meaning\nIt is down.\n## Owner\nplatform\n")

    assert "The runbook of FTP-01 has no 'Checks' part." in missing(lakehouse, "gold.m", "master-data", "lead")


def test_an_endorsement_survives_a_lost_store_and_can_be_withdrawn(lakehouse, owned):
    granted = lakehouse.project.endorse("gold.m", "promoted", by="analytics")
    owned(state="new.db")
    lakehouse.project.adopt()
    assert lakehouse.project.endorsements() == {"gold.m": granted}

    refused = lakehouse.cli("endorse", "gold.m", "--withdraw", "--by", "shop", "--reason", "wrong", "--json")
    assert (refused.returncode, len(json.loads(refused.stdout)["missing"])) == (1, 1)
    lakehouse.project.withdraw_endorsement("gold.m", by="lead", reason="The metric changed.")

    assert (badge(lakehouse, "gold.m"), lakehouse.project.endorsements()) == ("", {})
    assert lakehouse.sql("select ended_by, ended_reason from control.endorsements") == [("lead", "The metric changed.")]
