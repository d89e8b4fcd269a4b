import os
import sys
import textwrap
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from goldseam.codes import LoadError
from goldseam.codes.registry import Code
from goldseam.engines.types import TIMESTAMP
from goldseam.sources import rows
from tests.support.extracts import failure_of, take

PYTHON = {"type": "python"}
IMPORTS = "import sys, uuid, pyarrow as pa\nfrom datetime import *\nfrom decimal import Decimal\n"


@pytest.fixture
def read(tmp_path):
    def run(body, parameters="", **entity):
        (tmp_path / "feed.py").write_text(f"{IMPORTS}def rows({parameters}):\n{textwrap.indent(body, '    ')}\n")
        return take(tmp_path, PYTHON, **{"function": "feed:rows", **entity})

    return run


@pytest.fixture(params=[1, 1000])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(rows, "_CHUNK_CELLS", request.param)


@pytest.mark.parametrize(
    "body",
    [
        "return [{'id': 1}, {'id': 2}]",
        "yield [{'id': 1}]; yield []; yield {'id': 2}",
        "return pa.table({'id': [1, 2]})",
        "return pa.table({'id': [1, 2]}).to_reader()",
        "yield pa.record_batch({'id': pa.array([1], pa.int8())}); yield {'id': 2}",
        "row = {}\nfor row['id'] in (1, 2): yield row",
    ],
)
def test_dicts_lists_and_arrow_data_land(read, body):
    assert read(body).rows == [(1,), (2,)]


def test_values_keep_their_types(read):
    taken = read(
        "yield dict(i=2**53 + 1, f=0.1, b=True, s='007', raw=b'\\xff', d=Decimal('1.10'), day=date(2026, 3, 4), "
        "at=datetime.fromisoformat('2026-03-04T10:00+02:00'), nested={'a': [Decimal('1.10'), None]}, "
        "id=uuid.UUID(int=1), span=timedelta(days=1, microseconds=5), nothing=None)"
    )
    assert taken.rows == [
        (
            *(
                2**53 + 1,
                0.1,
                True,
                "007",
                b"\xff",
                Decimal("1.1"),
                date(2026, 3, 4),
                datetime(2026, 3, 4, 8, tzinfo=UTC),
            ),
            *('{"a":[1.10,null]}', "00000000-0000-0000-0000-000000000001", "PT86400.000005S", None),
        )
    ]
    assert taken.types[5:8] == [pa.decimal128(38, 18), pa.date32(), TIMESTAMP] and taken.untyped == {11}


def test_late_keys_land_and_columns_match_by_name(read, any_chunks):
    taken = read("yield {}; yield {'a': 1}; yield {'b': 'x', 'a': 2.5}; yield pa.table({'c': [True], 'b': ['y']})")
    assert taken.rows == [(None, None, None), (1, None, None), (2.5, "x", None), (None, "y", True)]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ("1, '007'", ["1", "007"]),
        ("True, 2", ["true", "2"]),
        ("2**53 + 1, 1.5", ["9007199254740993", "1.5"]),
        ("Decimal('0.1'), 0.5", ["0.1", "0.5"]),
        ("date(2026, 3, 4), datetime(2026, 3, 4, 5)", ["2026-03-04", "2026-03-04T05:00:00"]),
        ("Decimal('1e-19'), Decimal('NaN')", ["0.0000000000000000001", "NaN"]),
        ("1, 2**70", ["1", str(2**70)]),
    ],
)
def test_a_column_that_no_one_type_holds_fails_until_it_lands_as_text(read, any_chunks, values, texts):
    body = f"return [{{'v': v}} for v in ({values})]"
    error = failure_of(read, body)
    assert error.code is Code.RAW_SCHEMA and "as_text: [v]" in error.message
    assert read(body, as_text="v").table["v"].to_pylist() == texts


def test_it_gets_the_arguments_that_it_accepts(read):
    params = {"n": "3", "zip": "007", "on": "false", "code": "12", "day": "{date:%d.%m}", "rate": "1.10", "spare": "x"}
    parameters = "date, n, zip, on, code: str, day, rate: Decimal"
    taken = read("yield {'v': repr([date, n, zip, on, code, day, rate])}", parameters, params=params)
    assert taken.rows == [(repr([date(2026, 3, 4), 3, "007", False, "12", "04.03", Decimal("1.10")]),)]
    assert "'spare'" in taken.notes


def test_it_gets_the_cursor_and_old_rows_are_dropped_anyway(read):
    body = "return [{'id': n, 'got': repr(cursor)} for n in (8, 9, 10)]"
    first = read(body, "cursor", cursor="id")
    second = read(body, "cursor", cursor="id", since=first.cursor, lookback=1)
    assert (first.rows[0], first.cursor) == ((8, "None"), "10")
    assert (second.rows, second.cursor) == ([(9, "9"), (10, "9")], "10")


def test_an_annotated_cursor_arrives_in_that_type(read):
    body = "yield {'at': cursor + timedelta(hours=1)}"
    taken = read(body, "cursor: datetime | None", cursor="at", since="2026-03-04T10:00:00+00:00")
    assert taken.cursor == "2026-03-04T11:00:00+00:00"


def test_no_rows_keep_the_cursor(read):
    taken = read("return []", cursor="id", since="5")
    assert (taken.rows, taken.cursor) == ([], "5")


def test_each_run_uses_its_own_projects_current_code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = (list(sys.path), os.getcwd())
    for project, number in (("a", 1), ("b", 2), ("a", 3)):
        root = tmp_path / project
        (root / "feeds").mkdir(parents=True, exist_ok=True)
        (root / "base.txt").write_text("10")
        (root / "helper.py").write_text(f"N = {number}")
        os.utime(root / "helper.py", (0, 0))
        code = "def rows():\n import helper\n with open('base.txt') as base: yield {'id': helper.N + int(base.read())}"
        (root / "feeds" / "shop.py").write_text(code)
        assert take(root, PYTHON, function="feeds.shop:rows").ids == [10 + number]
    assert (sys.path, os.getcwd()) == before and not {"helper", "feeds", "feeds.shop"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("body", "options", "code", "words"),
    [
        ("pass", {"function": "feed.py"}, Code.CFG_INVALID, "module:name"),
        ("pass", {"function": "fead:rows"}, Code.CFG_INVALID, "No module named 'fead'"),
        ("pass", {"function": "feed:row"}, Code.CFG_INVALID, "Did you mean 'rows'"),
        ("pass", {"parameters": "region"}, Code.CFG_INVALID, "region"),
        ("pass", {"parameters": "n: int", "params": {"n": "private"}}, Code.CFG_INVALID, "`n` as int"),
        ("pass", {"parameters": "x=sys.exit(0)"}, Code.CFG_INVALID, "SystemExit"),
        ("return (", {}, Code.CFG_INVALID, "feed.py, line"),
        ("yield 1, 'private'", {}, Code.CFG_INVALID, "type int"),
        ("yield {'id': 1}", {"cursor": "at"}, Code.RAW_SCHEMA, "'at'"),
        ("yield {'id': 1}; raise ConnectionResetError('private')", {}, Code.RAW_UNREACHABLE, "ConnectionResetError"),
        ("raise TimeoutError", {}, Code.RAW_UNREACHABLE, "TimeoutError"),
        ("raise PermissionError", {}, Code.RAW_DENIED, "refused"),
        (
            "from goldseam.codes.errors import Code, LoadError\nraise LoadError(Code.RAW_EMPTY, 'Shut.')",
            {},
            Code.RAW_EMPTY,
            "Shut.",
        ),
    ],
)
def test_failures_have_their_codes(read, body, options, code, words):
    error = failure_of(read, body, **options)
    assert error.code is code and words in error.message and "private" not in error.message


@pytest.mark.parametrize(("statement", "raised"), [("sys.exit(0)", RuntimeError), ("{}['x']", KeyError)])
def test_other_errors_and_exits_are_not_taken_for_the_end(read, statement, raised):
    with pytest.raises(raised):
        read(f"yield {{'id': 1}}; {statement}")


def test_a_dlt_source_must_be_narrowed_to_one_resource(read):
    source = "return type('DltSource', (list,), dict(__module__='dlt.extract', selected_resources={}))([dict(id=1)])"

    assert read(source.format(["orders"])).rows == [(1,)]
    with pytest.raises(LoadError, match=r"orders, refunds.*with_resources"):
        read(source.format(["orders", "refunds"]))


def test_a_load_error_keeps_its_code_when_a_library_wraps_it(read):
    with pytest.raises(LoadError, match="Not yet") as raised:
        read("import goldseam\nraise RuntimeError from goldseam.LoadError(goldseam.Code.RAW_EMPTY, 'Not yet.')")

    assert raised.value.code is Code.RAW_EMPTY


def test_rows_that_are_tuples_are_named_as_such(read):
    assert "gave a tuple that holds a value of type int" in failure_of(read, "return [(1, 'a')]").message
