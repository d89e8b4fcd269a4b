"""Which config values are secret."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from goldseam.config.secrets import Redactor, secrets_in
from goldseam.governance.secret_checks import written_secrets
from goldseam.project import workspace_of
from tests.support.api import Answer

KEY = "Zq7+ab/Wx9yK3mPv2Lr=="


def test_a_key_in_the_lineage_endpoints_query_is_a_secret():
    settings = {"openlineage": {"endpoint": "api/v1/lineage?version=2&api_key=s3cret", "namespace": "shop"}}
    assert list(secrets_in(settings)) == [(("openlineage", "endpoint"), "s3cret")]


def stored(lakehouse, text):
    """Lists the files of the lake and the state store that hold a text."""
    files = (file for folder in ("lake", ".goldseam") for file in (lakehouse.root / folder).rglob("*"))
    return [file for file in files if file.is_file() and text.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("connection", "entity"),
    [
        ({"url": "URL/api?code=${KEY}"}, {}),
        ({"url": "URL/api?v=2&x=${OTHER}"}, {}),
        ({"url": "${WHOLE}"}, {}),
        ({"url": "URL/api?${QUERY}"}, {}),
        ({"url": "URL/api?code=${UNSET:-" + KEY + "}"}, {}),
        ({"url": "URL/${KEY}"}, {}),
        ({}, {"path": "items?x=${OTHER}"}),
        ({}, {"params": {"x": "v1:${OTHER}"}}),
        ({"headers": {"X-Other": "${OTHER}"}}, {}),
    ],
)
def test_a_variable_that_an_error_echoes_is_masked(lakehouse, serve, connection, entity):
    api = serve(lambda call: Answer({"refused": call.target, "query": call.query, "h": call.headers["X-Other"]}, 401))
    lakehouse.write(
        ".env", f"KEY={KEY}\nOTHER={KEY}\nQUERY=v=2&code={KEY}\nWHOLE={api.url}/api?code={quote(KEY, safe='')}\n"
    )
    connection = {"type": "rest", **connection, "url": connection.get("url", "URL").replace("URL", api.url)}
    lakehouse.load({"t": entity}, connection=connection)
    assert lakehouse.run().code == "RAW-DENIED"
    (detail,) = lakehouse.sql("select detail from control.events where event = 'attempt_ended'")[0]
    assert "refused" in detail and "***" in detail
    assert stored(lakehouse, "Wx9yK3") == []


def test_a_secret_that_straddles_the_end_of_an_excerpt_is_masked(lakehouse, serve):
    lakehouse.write(".env", f"KEY={KEY}\n")
    api = serve(Answer(("." * 985 + KEY).encode(), 401))
    lakehouse.load({"t": {}}, connection={"type": "rest", "url": api.url + "?code=${KEY}"})
    assert lakehouse.run().code == "RAW-DENIED"
    assert stored(lakehouse, "Wx9yK3") == []


def test_a_secret_in_a_path_reaches_no_table(lakehouse, serve):
    lakehouse.write(".env", "HOOK=a8Fk29dLq0Zx7Vb4Tn\n")
    api = serve({"data": [{"id": 1}], "has_more": True})
    lakehouse.load({"t": {"path": "hooks/${HOOK}/items"}}, connection={"type": "rest", "url": api.url})
    assert "hooks/***/items" in lakehouse.run().tasks[0].message
    assert api.calls[0].path == "/hooks/a8Fk29dLq0Zx7Vb4Tn/items"
    assert lakehouse.rows("bronze.t", "_source_file") == [("hooks/***/items",)]
    assert stored(lakehouse, "a8Fk29") == []


@pytest.mark.parametrize(
    ("name", "value", "is_masked"),
    [
        ("KEY", "open", True),
        ("X", "hunter2", True),
        ("SHOP_PASS", "why?not", True),
        ("X", "supersecretvalue", True),
        ("X", "prod", False),
        ("X", "eu-west-1", False),
        ("X", "1000", False),
        ("X", "2026-01-01T00:00:00Z", False),
        ("SORT_KEY", "name", False),
        ("DATA_DIR", "/srv/exports/2026", False),
    ],
)
def test_a_variable_is_masked_only_if_it_could_be_a_secret(lakehouse, name, value, is_masked):
    lakehouse.write(".env", f"{name}={value}\nBASE=http://127.0.0.1:9/v2\n")
    connection = {"type": "rest", "url": "${BASE}", "headers": {"X-Other": f"${{{name}}}"}}
    lakehouse.load({"t": {"params": {"x": f"${{{name}}}"}}}, connection=connection)
    redact = workspace_of(lakehouse.project).config.redact
    assert redact(f"http://127.0.0.1:9/v2 {value}") == f"http://127.0.0.1:9/v2 {'***' if is_masked else value}"


@pytest.mark.parametrize(
    "escape",
    [
        quote,
        quote_plus,
        lambda text: quote(quote(text, safe=""), safe=""),
        lambda text: quote(text, safe="").replace("%2F", "%2f"),
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
        html.escape,
    ],
)
def test_a_secret_is_masked_however_it_is_escaped(escape):
    secret = 'a+b/c d="é"&\\z'
    assert Redactor([secret])(f"<{escape(secret)}>") == "<***>"


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ("path: 'x?a=1&api_key=Hunter2Secret9'", True),
        ("""body: '{"user": "a", "password": "Hunter2Secret9"}'""", True),
        ("""body: '<r><w:Password Type="t">Hunter2Secret9</w:Password></r>'""", True),
        ("""body: '<r token="Hunter2Secret9"/>'""", True),
        ("""body: {query: '{ login(password: "Hunter2Secret9") { id } }'}""", True),
        ("# was postgresql://reader:Hunter2Secret9@127.0.0.1/s3", True),
        ("path: x  # password: Hunter2Secret9", True),
        ("path: 'x?project_key=SHOP&sort_key=last_updated_at&page_token={cursor}&api_key=${KEY}'", False),
        ("""body: '{"password": "${PW}", "key": "customer_status", "nextToken": "{cursor}"}'""", False),
        ("body: '<UsernameToken> <password>${PW}</password> </UsernameToken>'", False),
        ("body: {query: 'query($password: String!) { a(token: $token1) }'}", False),
        ("# as postgresql://user:password@host, mysql://a:${PW2}@db1 or https://h:8080/v2/me@x", False),
        ("# key: address_line1, token: rotated in 2026, secret: vault/prod/db2", False),
    ],
)
def test_a_secret_is_found_in_a_path_a_body_of_text_and_a_comment(line, is_secret):
    found = written_secrets("loads/a.yml", f"entities:\n  a:\n    {line}\n".encode())
    assert [(each.line, each.value) for each in found] == [(3, "Hunter2Secret9")] * is_secret
