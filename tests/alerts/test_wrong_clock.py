"""What was set going while the clock was ahead does not wait for that time to come."""

from contextlib import contextmanager
from datetime import timedelta

from tests.support.on_call import BAD, PARTLY_BAD

YEAR = timedelta(days=365)
OPENED = ("shop", "opened", "RAW-REJECTS")
ESCALATED = ("lead", "escalated", "RAW-REJECTS")


@contextmanager
def clock_off(on_call, by):
    on_call.lakehouse.now += by
    yield
    on_call.lakehouse.now -= by


def test_an_incident_escalates(on_call):
    on_call.configure(owners={"shop": {"escalate_to": "lead"}})
    with clock_off(on_call, YEAR):
        assert on_call.send(1, BAD) == [OPENED]
    assert on_call.after("1m") == on_call.after("59m") == []
    assert on_call.after("1m") == [ESCALATED]


def test_a_clock_that_was_behind_brings_no_escalation_forward(on_call):
    on_call.configure(owners={"shop": {"escalate_to": "lead"}})
    on_call.send(1, BAD)
    with clock_off(on_call, -YEAR):
        assert on_call.after("0s") == []
    assert on_call.after("59m") == []
    assert on_call.after("1m") == [ESCALATED]


def test_a_silence_does_not_last_a_year(on_call):
    with clock_off(on_call, YEAR):
        on_call.lakehouse.project.silence("Sales_Shop", "1h", "a resend is coming")
        assert on_call.send(1, BAD) == []
    assert on_call.after("2h") == [OPENED]


def test_a_digest_is_sent(on_call):
    on_call.configure(owners={"shop": {"digest_every": "24h"}})
    with clock_off(on_call, YEAR):
        assert on_call.send(1, PARTLY_BAD) == []
    assert on_call.after("24h") == [("shop-digest", "digest", "RAW-QUARANTINE")]


def test_a_message_that_was_refused_is_sent_again(on_call):
    on_call.receiver.default = 503
    with clock_off(on_call, YEAR):
        assert on_call.send(1, BAD) == []
    on_call.receiver.default = 200
    assert on_call.after("1m").count(OPENED) == 1
