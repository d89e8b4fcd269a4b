"""What a function's or a plug-in's own errors and doubts become."""

import textwrap

import pytest

from goldseam.codes import Code
from tests.support.api import Answer, Drip
from tests.support.extracts import failure_of, take
from tests.support.receivers import dead_port

PYTHON = {"type": "python"}
IMPORTS = "import errno, socket, sqlite3, urllib.request\nfrom goldseam.plugins import Code, Doubt, LoadError\n"
CLIENTS = [
    "import httpx; httpx.get(url, timeout=wait).raise_for_status()",
    "import requests; requests.get(url, timeout=wait).raise_for_status()",
    "urllib.request.urlopen(url, timeout=wait).read()",
]


def module(body, parameters=""):
    return f"{IMPORTS}def rows({parameters}):\n{textwrap.indent(body, '    ')}\n"


@pytest.fixture
def read(tmp_path):
    def run(body, **params):
        (tmp_path / "feed.py").write_text(module(body, ", ".join(params)))
        return take(tmp_path, PYTHON, function="feed:rows", params=params)

    return run


@pytest.fixture
def run(lakehouse):
    def run(body, parameters="", **entity):
        lakehouse.write("feed.py", module(body, parameters))
        lakehouse.load({"t": {"function": "feed:rows", "retry_delay": "1ms", **entity}}, connection=PYTHON)
        return lakehouse.run().tasks[0]

    return run


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (Answer(status=503), Code.RAW_UNREACHABLE),
        (Answer(status=429), Code.RAW_UNREACHABLE),
        (Answer(status=403, headers={"X-RateLimit-Remaining": "0"}), Code.RAW_UNREACHABLE),
        (Answer([1], headers={"Content-Length": 999}), Code.RAW_UNREACHABLE),
        (Answer(status=401), Code.RAW_DENIED),
        (Answer(status=403), Code.RAW_DENIED),
    ],
)
def test_an_http_clients_error_has_the_code_of_its_status(serve, read, client, answer, code):
    error = failure_of(read, client, url=f"{serve(answer).url}/?k=private", wait="60")
    assert error.code is code and "private" not in error.message + error.detail


@pytest.mark.parametrize("client", CLIENTS)
def test_a_closed_port_and_a_hanging_server_are_unreachable(serve, read, client):
    with dead_port() as port:
        assert failure_of(read, client, url=f"http://127.0.0.1:{port}", wait="60").code is Code.RAW_UNREACHABLE
    hanging = serve(Drip(b"HTTP/1.1 200 OK\r\n\r\n"))
    assert failure_of(read, client, url=hanging.url, wait="0.001").code is Code.RAW_UNREACHABLE


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("open('absent.csv')", Code.RAW_EMPTY),
        ("import pyarrow.parquet as pq; return pq.read_table('absent.parquet')", Code.RAW_EMPTY),
        ("try: open('absent.csv')\nexcept OSError as error: raise RuntimeError('sdk') from error", Code.RAW_EMPTY),
        ("raise socket.gaierror(socket.EAI_NONAME, 'unknown')", Code.RAW_UNREACHABLE),
        ("raise OSError(errno.EHOSTUNREACH, 'no route')", Code.RAW_UNREACHABLE),
        ("sqlite3.connect(':memory:').execute('select * from absent')", Code.RAW_SCHEMA),
        ("sqlite3.connect('absent/a.db')", Code.RAW_DENIED),
        ("import psycopg; psycopg.connect(host='127.0.0.1', port=port)", Code.RAW_UNREACHABLE),
        ("import pymysql; pymysql.connect(host='127.0.0.1', port=port, user='u')", Code.RAW_UNREACHABLE),
        (
            "import sqlalchemy; sqlalchemy.create_engine(f'postgresql+psycopg://127.0.0.1:{port}').connect()",
            Code.RAW_UNREACHABLE,
        ),
    ],
)
def test_files_sockets_and_databases_get_a_sources_codes(read, body, code):
    with dead_port() as port:
        assert failure_of(read, body, port=str(port)).code is code


@pytest.mark.parametrize(
    "body",
    [
        "sqlite3.connect(':memory:').execute('selct 1')",
        "import httpx; httpx.get('no-scheme')",
        "try: open('absent.csv')\nexcept OSError: {}['typo']",
    ],
)
def test_the_functions_own_defects_stay_unexpected(run, body):
    task = run(body)
    assert (task.code, task.attempts) == ("UNEXPECTED", 1)


@pytest.mark.parametrize(("status", "code", "attempts"), [(503, "NONE", 2), (401, "RAW-DENIED", 1)])
def test_only_a_passing_fault_is_tried_again(serve, run, status, code, attempts):
    api = serve(Answer(status=status), [{"id": 1}])
    task = run(f"import httpx; return httpx.get('{api.url}').raise_for_status().json()")
    assert (task.code, task.attempts) == (code, attempts)


@pytest.mark.parametrize("code", ["Code.NONE", "'NONE'"])
def test_a_failure_with_the_code_of_success_is_unexpected(run, code):
    task = run(f"raise LoadError({code}, 'Shut.')")
    assert (task.status, task.code) == ("FAILED", "UNEXPECTED") and task.message.endswith("Shut.")


def test_a_function_can_yield_a_doubt(run, lakehouse):
    task = run("yield {'id': 1}; yield Doubt('A shard did not answer.'); yield {'id': 2}")
    assert (task.status, task.code) == ("WARN", "RAW-SUSPECT") and "A shard did not answer." in task.message
    assert lakehouse.rows("bronze.t") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("parameters", "params", "code"),
    [
        ("region='all'", {"regoin": "eu"}, "RAW-SUSPECT"),
        ("region='all'", {"region": "eu"}, "NONE"),
        ("region='all'", {}, "NONE"),
        ("", {"day": "{date}"}, "RAW-SUSPECT"),
        ("date", {"day": "{date}"}, "NONE"),
        ("region, cursor=None", {"region": "eu", "shared": "x"}, "NONE"),
        ("since=None, size=10", {"since": "{cursor}"}, "NONE"),
    ],
)
def test_a_param_that_is_not_passed_is_suspect_where_it_could_change_the_rows(run, parameters, params, code):
    assert run("yield {'id': 1}", parameters, params=params).code == code


@pytest.mark.parametrize(("kind", "shown"), [("bytes | None", repr(b"\0\0\0\0\0\0\x07\xd1")), ("int | None", "2001")])
def test_a_binary_cursor_comes_in_the_type_that_is_asked_for(tmp_path, kind, shown):
    (tmp_path / "feed.py").write_text(
        module("yield {'id': 1, 'v': (2049).to_bytes(8), 'c': repr(cursor)}", f"cursor: {kind}")
    )
    taken = take(tmp_path, PYTHON, "0x00000000000007d1", function="feed:rows", cursor="v")
    assert taken.table["c"].to_pylist() == [shown]
