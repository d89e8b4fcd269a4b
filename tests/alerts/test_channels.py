"""What every HTTP channel does alike, then each service's own format."""

import logging
import sys
import traceback
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from goldseam.alerts.channels.base import SendError
from goldseam.alerts.channels.registry import min_interval_seconds, send
from goldseam.alerts.message import MessageKind, Severity
from goldseam.config.owners import AppriseChannel, PagerDutyChannel, SlackChannel, TeamsChannel, WebhookChannel
from tests.support.messages import ALERT, COMMAND, oversized
from tests.support.receivers import DRIP, HANG, HOST, HttpReceiver, Reply, dead_port, self_signed

SECRET = "planted-s3cret"
PATIENCE = 60
CHANNELS = {
    "teams": lambda url: TeamsChannel(type="teams", url=f"{url}/flow?sig={SECRET}"),
    "slack": lambda url: SlackChannel(type="slack", url=f"{url}/services/{SECRET}"),
    "pagerduty": lambda url: PagerDutyChannel(type="pagerduty", routing_key=SECRET, url=f"{url}/v2/enqueue"),
    "webhook": lambda url: WebhookChannel(type="webhook", url=f"{url}/{SECRET}", headers={"X-Token": SECRET}),
    "apprise": lambda url: AppriseChannel(type="apprise", url=f"{url.replace('http', 'json')}/{SECRET}"),
}
OWN = [kind for kind in CHANNELS if kind != "apprise"]
every_kind = pytest.mark.parametrize("kind", CHANNELS)
both_lengths = pytest.mark.parametrize("event", [MessageKind.OPENED, MessageKind.DIGEST])


def sent(kind, *messages):
    with HttpReceiver(default=200) as hook:
        for message in messages:
            send(CHANNELS[kind](hook.url), message, PATIENCE)
    return hook.received


@pytest.fixture
def failure(caplog):
    """Sends, expects a SendError, and checks that the secret shows nowhere."""
    caplog.set_level(logging.DEBUG)

    def fail(channel, message=ALERT, timeout=PATIENCE):
        with pytest.raises(SendError) as raised:
            send(channel, message, timeout)
        error = raised.value
        assert error.__cause__ is None and error.__context__ is None
        assert SECRET not in "".join([*traceback.format_exception(error), repr(error), caplog.text])
        return error

    return fail


@every_kind
def test_the_alert_arrives_and_its_url_is_not_logged(kind, caplog):
    caplog.set_level(logging.DEBUG)
    [request] = sent(kind, ALERT)
    assert request.headers["Content-Type"] == "application/json"
    for fact in ("RAW-REJECTS", "412 of 1,000", "shop-team", "silver.orders", COMMAND, ALERT.link):
        assert fact in request.body.decode()
    assert SECRET not in caplog.text


@every_kind
@pytest.mark.parametrize(("status", "permanent"), [(429, False), (500, False), (400, True), (404, True)])
def test_a_refusal_says_whether_to_try_again(kind, status, permanent, failure):
    with HttpReceiver(Reply(status, body=SECRET.encode())) as hook:
        error = failure(CHANNELS[kind](hook.url))
    assert (error.permanent, len(hook.received)) == (permanent, 1)
    assert f"HTTP {status}" in error.reason


@pytest.mark.parametrize("kind", OWN)
@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", None), ("-1", None), ("9" * 400, 86400)])
def test_retry_after_is_passed_on(kind, header, seconds, failure):
    with HttpReceiver(Reply(429, {"Retry-After": header})) as hook:
        assert failure(CHANNELS[kind](hook.url)).retry_after == seconds


def test_retry_after_may_be_a_date(failure):
    header = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    with HttpReceiver(Reply(503, {"Retry-After": header})) as hook:
        assert failure(CHANNELS["slack"](hook.url)).retry_after == pytest.approx(3600, abs=120)


@every_kind
@pytest.mark.parametrize("answer", [HANG, DRIP])
def test_a_server_that_never_finishes_is_given_up(kind, answer, failure):
    with HttpReceiver(answer) as hook:
        error = failure(CHANNELS[kind](hook.url), timeout=0.4)
    assert (error.reason, error.permanent) == ("no answer within 0.4 s", False)


def test_a_connection_that_is_given_up_is_closed(failure):
    sent("webhook", ALERT)  # Loads the HTTP client, so that the time below is spent on the answer.
    with HttpReceiver(DRIP) as hook:
        failure(CHANNELS["webhook"](hook.url), timeout=2)
        assert hook.client_left.wait(PATIENCE)


def test_an_accepted_message_does_not_wait_for_the_replys_body():
    with HttpReceiver(Reply(200, {"Content-Length": 10**9})) as hook:
        send(CHANNELS["webhook"](hook.url), ALERT, PATIENCE)
    assert len(hook.accepted) == 1


@every_kind
def test_a_redirect_is_not_followed(kind, failure):
    with HttpReceiver() as elsewhere, HttpReceiver(Reply(307, {"Location": f"{elsewhere.url}/{SECRET}"})) as hook:
        error = failure(CHANNELS[kind](hook.url))
    assert error.permanent and "redirect" in error.reason
    assert elsewhere.received == []


@every_kind
def test_a_server_that_is_down_is_worth_another_try(kind, failure):
    with dead_port() as port:
        assert not failure(CHANNELS[kind](f"http://{HOST}:{port}")).permanent


@every_kind
@pytest.mark.parametrize("url", ["", "nonsense:", f"nonsense://{HOST}:port"])
def test_a_malformed_url_is_named_but_not_shown(kind, url, failure):
    error = failure(CHANNELS[kind](url))
    assert error.permanent and "url" in error.reason


def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch, failure):
    context, certificate = self_signed(tmp_path)
    with HttpReceiver(tls=context) as hook:
        assert "certificate" in failure(CHANNELS["slack"](hook.url)).reason
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        send(CHANNELS["slack"](hook.url), ALERT, PATIENCE)
    assert len(hook.received) == 1


@every_kind
def test_an_undecodable_file_name_does_not_lose_the_alert(kind):
    [request] = sent(kind, replace(ALERT, message="caf\udce9.csv is unreadable", runbook="\udce9"))
    assert b"is unreadable" in request.body


def test_slack_wants_a_second_between_messages():
    assert min_interval_seconds(CHANNELS["slack"](f"http://{HOST}")) == 1
    assert min_interval_seconds(CHANNELS["webhook"](f"http://{HOST}")) == 0


@both_lengths
def test_slack_blocks_keep_to_their_limits(event):
    header, *sections = (block["text"]["text"] for block in sent("slack", oversized(event))[0].json["blocks"])
    assert len(header) <= 150 and max(map(len, sections)) <= 3000
    assert "shop-team" in sections[0] and sections[1] == f"Next: `{COMMAND}`"


def test_data_cannot_mention_anyone_in_slack():
    ping = "<!channel> @here *a* `b` & <@U1>"
    [request] = sent("slack", replace(ALERT, title=ping, message=ping, next_command=ping, link=None))
    assert b"<" not in request.body
    texts = [block["text"] for block in request.json["blocks"]]
    assert {text["type"] for text in texts} == {"plain_text"}
    assert all("&lt;!channel&gt; @here *a* `b` &amp; &lt;@U1&gt;" in text["text"] for text in texts)


@both_lengths
def test_a_teams_card_stays_under_28_kb(event):
    [request] = sent("teams", oversized(event))
    assert max(len(request.body), len(request.body.decode().encode("utf-16"))) < 28_000
    assert COMMAND.encode() in request.body and b"shop-team" in request.body


def test_a_teams_card_shows_data_as_text():
    markdown = "[pay here](https://example.com) **now** a_b_c"
    [request] = sent("teams", replace(ALERT, message=markdown, title="{{DATE(2026-01-01T00:00:00Z)}}"))
    [attachment] = request.json["attachments"]
    assert (request.json["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert runs[1]["text"] == markdown and "{{DATE" not in runs[0]["text"]


@pytest.mark.parametrize("alert", [ALERT, oversized()], ids=["usual", "oversized"])
def test_pagerduty_resolves_the_page_that_it_opened(alert):
    critical = replace(alert, severity=Severity.CRITICAL)
    opened, resolved = sent("pagerduty", critical, replace(alert, event=MessageKind.RESOLVED, id="another"))
    key, payload = opened.json["dedup_key"], opened.json["payload"]
    assert (opened.json["event_action"], payload["severity"], payload["source"]) == ("trigger", "critical", "goldseam")
    assert len(payload["summary"]) <= 1024 and len(key) <= 255 and len(opened.body) < 512_000
    assert COMMAND in payload["summary"]
    assert resolved.json == {"routing_key": SECRET, "event_action": "resolve", "dedup_key": key}


def test_a_drill_closes_its_own_page_and_no_other():
    trigger, resolve = (request.json for request in sent("pagerduty", replace(ALERT, event=MessageKind.DRILL)))
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"] != ALERT.dedup_key
    assert trigger["payload"]["summary"].startswith("[DRILL]")


def test_a_drill_that_could_not_close_its_page_says_so(failure):
    with HttpReceiver(202, 500) as hook:
        assert "still open" in failure(CHANNELS["pagerduty"](hook.url), replace(ALERT, event=MessageKind.DRILL)).reason


@pytest.mark.parametrize("event", [MessageKind.DIGEST, MessageKind.STARTED, MessageKind.SUCCEEDED])
def test_news_is_a_change_event_which_pages_nobody(event):
    [request] = sent("pagerduty", replace(ALERT, event=event, severity=Severity.CRITICAL))
    assert request.path == "/v2/change/enqueue" and "event_action" not in request.json


def test_news_for_a_look_alike_endpoint_is_info_and_resolved_at_once():
    with HttpReceiver() as hook:
        send(
            PagerDutyChannel(type="pagerduty", routing_key="k", url=hook.url), replace(ALERT, event="digest"), PATIENCE
        )
    trigger, resolve = (request.json for request in hook.received)
    assert (trigger["payload"]["severity"], resolve["event_action"]) == ("info", "resolve")


def test_a_webhook_gets_the_documented_fields():
    [request] = sent("webhook", ALERT)
    documented = {
        "event": "opened",
        "incident_id": 17,
        "code": "RAW-REJECTS",
        "owner": "shop-team",
        "tables": ["silver.orders"],
        "message": ALERT.text(),
        "runbook": ALERT.runbook,
        "run_id": "20261225-0600-k3f9",
        "id": ALERT.id,
    }
    assert {name: request.json[name] for name in documented} == documented
    assert request.headers["X-Token"] == SECRET


def test_a_webhook_gets_every_table_of_an_oversized_message():
    [request] = sent("webhook", oversized())
    assert len(request.json["tables"]) == 500 and len(request.body) < 200_000
    assert request.json["next_command"] == COMMAND


def test_a_header_with_a_line_break_is_refused(failure):
    with HttpReceiver() as hook:
        error = failure(WebhookChannel(type="webhook", url=hook.url, headers={"X-Token": f"{SECRET}\r\nX-More: 1"}))
    assert error.permanent and hook.received == []


def test_apprise_gets_an_oversized_message_once_with_its_command():
    [request] = sent("apprise", oversized(MessageKind.DIGEST))
    assert len(request.json["message"]) <= 32768 and COMMAND in request.json["message"]


def test_data_cannot_mention_anyone_through_apprise():
    text = sent("apprise", replace(ALERT, message="@everyone <!channel> shop@example.com"))[0].json["message"]
    assert "@everyone" not in text and "<!channel" not in text and "shop@example.com" in text


def test_a_missing_apprise_names_the_extra(monkeypatch, failure):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with HttpReceiver() as hook:
        error = failure(CHANNELS["apprise"](hook.url))
    assert error.permanent and "'apprise' extra" in error.reason
