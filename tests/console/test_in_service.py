"""The console as it is deployed: behind a proxy that ends TLS, and beside a channel that pages people."""

import pytest

from tests.support.console import PUBLIC_NAME, act, fits, phone, serving
from tests.support.on_call import BAD, OnCall
from tests.support.proxy import tls_proxy
from tests.support.receivers import HttpReceiver

TOKEN = "operate-3f9a1c7e55d0"


@pytest.fixture
def on_call(lakehouse):
    with HttpReceiver() as receiver:
        lakehouse.entity()
        yield OnCall(lakehouse, receiver)


def test_from_an_alerts_link_to_signing_out_through_nginx(lakehouse, on_call, browser, tmp_path):
    with serving(lakehouse.project) as direct, tls_proxy(tmp_path, PUBLIC_NAME, str(direct.base_url)) as public:
        on_call.configure(console_url=public, console_tokens={"ana": {"token": TOKEN, "access": "operate"}})
        on_call.send(1, BAD)
        link, asked = on_call.last[0]["link"], []
        assert link == f"{public}/incidents/1"
        with phone(browser, public, ignore_https_errors=True) as page:
            page.on("request", lambda request: asked.append(request.url))
            page.goto(link)
            page.get_by_label("Token").fill(TOKEN)
            page.get_by_role("button", name="Sign in").tap()
            page.get_by_role("button", name="Acknowledge").tap()
            page.get_by_text("by ana").wait_for()
            [cookie] = page.context.cookies()
            assert page.url == link and fits(page)
            assert (cookie["secure"], cookie["httpOnly"], cookie["domain"]) == (True, True, PUBLIC_NAME)

            page.get_by_role("button", name="Repair").first.tap()
            page.wait_for_url(f"{public}/runs/*")
            page.get_by_role("button", name="Sign out").tap()
            page.get_by_label("Token").wait_for()
            assert page.context.cookies() == []
            page.context.add_cookies([cookie])
            page.goto(link)
            assert page.url == f"{public}/sign-in?next=%2Fincidents%2F1"
    assert [url for url in asked if not url.startswith(f"{public}/")] == []


def test_acknowledging_stops_an_escalation_and_a_silence_only_puts_it_off(lakehouse, on_call):
    on_call.configure(owners={"ops": {"escalate_to": "lead"}})
    for source in ("A", "B", "C", "D"):
        lakehouse.load({source.lower(): {"path": "missing.csv"}}, source=source)
        lakehouse.run(1, f"Sales_{source}")
    assert on_call.heard() == [("ops", "opened", "RAW-EMPTY")] * 4

    def escalated(heard):
        assert set(heard) <= {("lead", "escalated", "RAW-EMPTY")}
        return [each["incident_id"] for each in on_call.last]

    with serving(lakehouse.project) as client:
        act(client, "ack", incident=1)
        act(client, "silence", target=2, reason="the sender is on it", **{"for": "2h"})
        act(client, "silence", target=3, reason="the sender is on it", **{"for": "7d"})
        assert escalated(on_call.after("1h")) == [4]
        assert escalated(on_call.after("59m")) == []
        assert escalated(on_call.after("2m")) == [2]
        act(client, "unsilence", target=3)
        assert escalated(on_call.heard()) == [3]
        assert escalated(on_call.after("5h")) == []
