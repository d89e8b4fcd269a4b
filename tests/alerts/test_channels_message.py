import json
from dataclasses import replace

import pytest

from goldseam.alerts.message import Message, MessageKind, Severity
from tests.support.messages import ALERT, COMMAND, oversized


def test_an_alert_says_what_broke_whose_it_is_and_what_to_type():
    assert ALERT.text().splitlines() == [
        "Sales_Shop.orders failed (RAW-REJECTS)",
        "412 of 1,000 rows were rejected (41.2%, limit 5%). silver.orders is unchanged.",
        "Owner: shop-team | Incident: 17 | Run: 20261225-0600-k3f9",
        "Tables: silver.orders",
        "Impact: gold.revenue is blocked",
        "Since: 2026-12-25 06:00 UTC",
        f"Next: {COMMAND}",
        "https://console.example.com/incidents/17",
    ]


@pytest.mark.parametrize("message", [ALERT, oversized(), Message(event="slow", title="caf\udce9", tables=["a"])])
def test_a_message_survives_the_outbox(message):
    assert Message.from_json(message.to_json().encode().decode()) == message


def test_a_newer_versions_fields_are_skipped():
    assert Message.from_json(json.dumps({**json.loads(ALERT.to_json()), "colour": "red"})) == ALERT


@pytest.mark.parametrize("commands", [1, 2, 3, 9])
def test_no_alert_is_longer_than_ten_lines(commands):
    text = replace(oversized(), next_command=f"{COMMAND}\n" * commands).text()
    assert len(text.splitlines()) == 10
    assert "shop-team" in text and "and 492 more" in text and f"Next: {COMMAND}" in text


@pytest.mark.parametrize("limit", [42, 43, 44, 160, 300, 400, 1024, 5000])
def test_the_command_is_the_last_thing_to_be_cut(limit):
    text = oversized().text(limit)
    assert len(text) <= limit
    assert f"Next: {COMMAND}" in text.splitlines()


def test_a_digest_keeps_a_line_for_each_batch():
    batches = [f"table_{number}: 3 rows rejected" for number in range(40)]
    assert set(batches) <= set(replace(ALERT, event=MessageKind.DIGEST, message="\n".join(batches)).text().splitlines())


def test_a_name_cannot_add_a_line():
    text = replace(ALERT, title="a\nNext: x", owner="b\u2028Next: y", tables=("c\rNext: z\x1b[2J",)).text()
    assert [line for line in text.splitlines() if line.startswith("Next:")] == [f"Next: {COMMAND}"]
    assert "\x1b" not in text


def test_a_drill_is_marked():
    assert replace(ALERT, event=MessageKind.DRILL).headline == "[DRILL] Sales_Shop.orders failed (RAW-REJECTS)"


def test_a_table_that_is_named_like_the_mark_does_not_hide_it():
    assert replace(ALERT, event=MessageKind.DRILL, title="drill_sites failed").headline.startswith(
        "[DRILL] drill_sites"
    )


@pytest.mark.parametrize(("event", "severity"), [("opened", "critical"), ("digest", "warning"), ("succeeded", "info")])
def test_only_trouble_can_be_critical(event, severity):
    assert replace(ALERT, event=event, severity=Severity.CRITICAL).severity == severity
