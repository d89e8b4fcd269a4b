from contextlib import closing
from datetime import timedelta

import pytest

from goldseam.codes.errors import UsageError
from goldseam.console.app import Console
from tests.support.console import act, fits, form_token, serving

TOKENS = {"ana": {"token": "operate-3f9a1c7e55d0", "access": "operate"}, "wall": {"token": "read-77b2e0c4a91d"}}
SILENCE = {"target": "Sales_Shop", "for": "1h", "reason": "maintenance"}


def bearer(name):
    return {"Authorization": f"Bearer {TOKENS[name]['token']}"}


def sign_in(client, token, **fields):
    return client.post("/sign-in", data={"csrf": form_token(client, "/sign-in"), "token": token, **fields})


@pytest.fixture
def guarded(shop, client):
    shop.settings(console_tokens=TOKENS, console_url="https://lake.example.com")
    return client


def test_without_tokens_it_answers_to_loopback_names_only(shop, client):
    shop.settings(console_url="https://lake.example.com")
    for host in ("localhost:8750", "127.0.0.1", "[::1]:1"):
        assert client.get("/", headers={"Host": host}).status_code == 200
    for host in ("lake.example.com", "localhost.example.com", "example.com@localhost", "localhost/x", "[", "192.0.2.1"):
        assert client.get("/api/status", headers={"Host": host}).status_code == 400


def test_with_tokens_it_also_answers_to_its_public_name(guarded):
    def status(host):
        return guarded.get("/api/status", headers={"Host": host, **bearer("wall")}).status_code

    assert [status(host) for host in ("lake.example.com", "192.0.2.1:8750", "other.example.com")] == [200, 200, 400]


@pytest.mark.parametrize(
    ("tokens", "named"),
    [({}, "console_tokens"), ({"a": {"token": " "}}, "not blank"), ({"a": {"token": "${NO_SUCH}"}}, "NO_SUCH")],
)
def test_it_refuses_another_address_without_a_usable_token(shop, tokens, named):
    shop.settings(console_tokens=tokens)
    with pytest.raises(UsageError, match=named):
        Console(shop.project, "0.0.0.0")


def test_the_name_of_an_unset_variable_is_no_token(shop, client):
    shop.settings(console_tokens={"a": {"token": "${NO_SUCH}", "access": "operate"}, "b": {"token": ""}})
    for offered in ("Bearer ${NO_SUCH}", "Bearer"):
        assert client.get("/api/status", headers={"Authorization": offered}).status_code == 401


def test_with_tokens_only_health_and_signing_in_are_open(shop, guarded):
    open_paths = set()
    for route in Console(shop.project).app.routes:
        path, method = route.path.replace("{name}", "x"), "GET" if "GET" in route.methods else "POST"
        if guarded.request(method, path, headers={"Accept": "*/*"}).status_code not in (401, 403):
            open_paths.add(path.rpartition("/")[0] if path.startswith("/static/") else path)
    assert open_paths == {"/healthz", "/sign-in", "/static"}
    assert guarded.get("/healthz").json() == {"status": "ok", "scheduler": "never ticked"}


def test_a_read_token_looks_and_an_operate_token_acts_under_its_name(shop, guarded):
    assert "/actions/" not in guarded.get("/tables/silver.t", headers=bearer("wall")).text
    assert guarded.post("/actions/silence", data=SILENCE, headers=bearer("wall")).status_code == 403
    assert shop.project.silences() == []
    assert guarded.post("/actions/silence", data=SILENCE, headers=bearer("ana")).status_code == 303
    assert [each.created_by for each in shop.project.silences()] == ["ana"]


def test_signing_in_leads_to_the_page_that_was_asked_for(guarded):
    assert guarded.get("/runs?status=OK").headers["location"] == "/sign-in?next=%2Fruns%3Fstatus%3DOK"
    assert sign_in(guarded, "wrong é").status_code == 401
    reply = sign_in(guarded, TOKENS["ana"]["token"], next="/runs?status=OK")
    assert reply.headers["location"] == "/runs?status=OK"
    assert "HttpOnly" in reply.headers["set-cookie"] and TOKENS["ana"]["token"] not in reply.headers["set-cookie"]
    assert act(guarded, "silence", **SILENCE).status_code == 303


@pytest.mark.parametrize("elsewhere", ["//example.com", "/\\example.com", "https://example.com", "/\t/example.com"])
def test_signing_in_never_leads_to_another_site(guarded, elsewhere):
    assert sign_in(guarded, TOKENS["wall"]["token"], next=elsewhere).headers["location"] == "/"


def test_a_session_ends_with_its_token_or_its_time_and_cannot_be_extended(shop, guarded):
    session = sign_in(guarded, TOKENS["wall"]["token"]).cookies["goldseam_session"]

    def is_let_in(cookie):
        return guarded.get("/", headers={"Cookie": f"goldseam_session={cookie}"}).status_code == 200

    assert is_let_in(session) and not is_let_in(f"9{session}") and not is_let_in("x.y")
    shop.now += timedelta(days=31)
    assert not is_let_in(session)
    shop.now -= timedelta(days=31)
    shop.settings(console_tokens={"wall": {"token": "changed-0d8e61b7c2aa"}})
    assert not is_let_in(session)


def test_ten_wrong_tokens_stop_an_address_for_ten_minutes_but_sign_nobody_out(shop, guarded):
    def status(**headers):
        return guarded.get("/api/silences", headers=headers).status_code

    session = f"goldseam_session={sign_in(guarded, TOKENS['ana']['token']).cookies['goldseam_session']}"
    assert status() == 200
    guarded.cookies.clear()
    assert {status(Authorization="Bearer an-old-one") for _ in range(12)} == {401}
    assert [sign_in(guarded, f"guess {number}").status_code for number in range(8)] == [401] * 8
    assert {status(Cookie=f"goldseam_session=1.{number}.unknown") for number in range(3)} == {401}
    assert (status(**bearer("wall")), status(Authorization="Bearer the-tenth")) == (200, 401)

    shop.now += timedelta(minutes=4)
    refusal = sign_in(guarded, TOKENS["ana"]["token"])
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "360") and "next 6m" in refusal.text
    assert (status(**bearer("wall")), status(Cookie="goldseam_session=1.2.other")) == (429, 401)
    assert status(Cookie=session) == status(**bearer("wall"), **{"X-Forwarded-For": "192.0.2.1"}) == 200
    assert guarded.get("/healthz", headers=bearer("wall")).status_code == 200
    shop.now += timedelta(minutes=6)
    assert status(**bearer("wall")) == 200


def test_a_broken_settings_file_opens_nothing(shop, guarded):
    assert guarded.get("/api/status", headers=bearer("wall")).status_code == 200
    shop.write("goldseam.yml", "no_such_key: 1")
    assert guarded.get("/api/status").status_code == 401
    assert "no_such_key" not in guarded.get("/sign-in").text + guarded.get("/healthz").text
    assert "no_such_key" in guarded.get("/api/status", headers=bearer("wall")).json()["config_errors"][0]


def test_an_action_needs_a_form_of_this_console(shop, client):
    own = SILENCE | {"csrf": form_token(client)}
    for fields, headers in (
        (SILENCE, {}),
        (SILENCE | {"csrf": "0" * 64}, {}),
        (own, {"Origin": "http://example.com"}),
        (own, {"Origin": "null"}),
        (own, {"Sec-Fetch-Site": "same-site"}),
    ):
        assert client.post("/actions/silence", data=fields, headers=headers).status_code == 403
    assert client.get("/actions/silence", params=own).status_code == 404
    assert client.post("/actions/silence", data=own | {"reason": "x" * 20_000}).status_code == 413
    assert shop.project.silences() == []


def test_every_reply_forbids_inline_code_and_framing(client):
    for path in ("/", "/nowhere", "/api/status"):
        policy = client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_signing_out_ends_the_sign_in_on_every_console_and_no_other_sign_in(shop, guarded, store, request):
    if store == "postgresql":
        shop.settings(console_tokens=TOKENS, state=request.getfixturevalue("postgres_url"))

    def statuses(client):
        return [client.get("/", headers={"Cookie": cookie}).status_code for cookie in (kept, ended)]

    def new_cookie():
        guarded.cookies.clear()
        return f"goldseam_session={sign_in(guarded, TOKENS['ana']['token']).cookies['goldseam_session']}"

    kept, ended = new_cookie(), new_cookie()
    form = SILENCE | {"csrf": form_token(guarded)}
    with closing(shop.with_workers()) as second, serving(second) as other:
        assert statuses(other) == [200, 200]
        assert [guarded.post("/sign-out", data=form).status_code for _ in range(2)] == [303, 303]
        assert statuses(guarded) == statuses(other) == [200, 303]
        assert other.post("/actions/silence", data=form, headers={"Cookie": ended, "Accept": "*/*"}).status_code == 401
    with closing(shop.with_workers()) as again, serving(again) as restarted:
        assert [sign_in(restarted, f"guess {number}").status_code for number in range(11)] == [401] * 10 + [429]
        assert statuses(restarted) == [200, 303]
    with pytest.raises(UsageError, match="console_sessions"):
        shop.sql("select * from control.console_sessions")


def test_while_the_store_is_down_its_runbook_can_be_read_and_nobody_is_let_back_in(shop, guarded):
    ended = f"goldseam_session={sign_in(guarded, TOKENS['ana']['token']).cookies['goldseam_session']}"
    guarded.post("/sign-out", data={"csrf": form_token(guarded)})
    sign_in(guarded, TOKENS["ana"]["token"])
    form = {"csrf": form_token(guarded)}
    shop.settings(console_tokens=TOKENS, state=str(shop.write("not-a-database", "x" * 200)))
    assert guarded.get("/runbooks/OPS-STORAGE-01").status_code == 200
    assert guarded.get("/runbooks", headers={"Cookie": ended}).status_code == 303
    assert guarded.post("/sign-out", data=form).status_code == 503
    guarded.cookies.clear()
    sign_in(guarded, TOKENS["wall"]["token"])
    assert guarded.get("/runbooks").status_code == 200


def test_two_tabs_sign_in_and_a_form_outlives_its_sign_in(shop, guarded, page):
    def enter(tab):
        tab.get_by_label("Token").fill(TOKENS["ana"]["token"])
        tab.get_by_role("button", name="Sign in").tap()
        tab.get_by_role("button", name="Sign out").wait_for()

    second = page.context.new_page()
    page.goto("/tables/silver.t")
    second.goto("/locks")
    enter(page)
    [cookie] = page.context.cookies()
    enter(second)
    assert second.url.endswith("/locks") and page.context.cookies() == [cookie]

    page.get_by_text("Silence…").tap()
    form = page.locator("details.action[open]")
    form.get_by_label("Reason").fill("typed before")
    second.get_by_role("button", name="Sign out").tap()
    second.get_by_label("Token").wait_for()
    assert guarded.get("/", headers={"Cookie": f"goldseam_session={cookie['value']}"}).status_code == 303
    form.get_by_role("button").tap()
    enter(page)
    assert "Your sign-in had ended" in form.inner_text() and shop.project.silences() == [] and fits(page)
    form.get_by_role("button").tap()
    page.get_by_text("by ana: typed before").wait_for()
