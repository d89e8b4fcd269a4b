"""Alerts to send in tests."""

from dataclasses import replace

from goldseam.alerts.message import Message, MessageKind

COMMAND = "goldseam diagnose 20261225-0600-k3f9"

ALERT = Message(
    event=MessageKind.OPENED,
    title="Sales_Shop.orders failed",
    message="412 of 1,000 rows were rejected (41.2%, limit 5%). silver.orders is unchanged.",
    incident_id=17,
    code="RAW-REJECTS",
    owner="shop-team",
    tables=("silver.orders",),
    details=(("Impact", "gold.revenue is blocked"), ("Since", "2026-12-25 06:00 UTC")),
    next_command=COMMAND,
    runbook="## Meaning\nToo many rows broke the contract.",
    run_id="20261225-0600-k3f9",
    link="https://console.example.com/incidents/17",
    dedup_key="Sales_Shop/RAW-REJECTS",
)


def oversized(event=MessageKind.OPENED):
    """Too long in every field, in characters that grow when they are escaped or encoded."""
    line = '<&>"é😀' * 400
    return replace(
        ALERT,
        event=event,
        title=line,
        message="\n".join([line] * 100),
        tables=tuple(f"silver.table_{number}" for number in range(500)),
        details=tuple((f"Label {number}", line) for number in range(30)),
        runbook=line * 200,
        dedup_key=line,
    )
