"""Files that only the executors read give the rows of the readers that define them."""

import json
import random
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal as D
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.codes.errors import LoadError
from goldseam.engines.base import Cause, CsvScan, EngineError
from goldseam.engines.opening import open_engine
from goldseam.formats import base
from goldseam.formats.json import lines as json_lines
from goldseam.storage.folder import LocalFolder
from tests.support.landing import Landing
from tests.support.spark import LOCAL, NEEDS_SPARK

pytestmark = NEEDS_SPARK

SCALARS = r"""
1 -0 1.50 1.234 1E+2 12345678901234567890.120 true false null "" "null" "1.234" "\u00e9\/é" "\ud83d\ude00😀" ":{,"
"a\u0020\"b\"\\" "\n\t\b\f\r" "\u2028\u007f" "[1.5]" "${env:HOME}" "\ufffd�"
""".split()  # noqa: SIM905
ODD_LINES = r"""
{"a":1,"a":2} {"a":1,"\u0061":2} {"a":1}x {"a":1}{"b":2} {"a":01} {"a":1,} {"a":[1,]} {"a":[1}} {'a':1} {"a":NaN} {} 7
[1,2] {"half":"\ud800"} {"first_here":"\u001f","n":2.345} {"a":{"b":"\u0000"}} {"a":1}, {"a":"\x"} ,"a":1} {"a":1.}
{"a":[[[[[[[1]]]]]]]} {"a":1 {"a":tru}
""".split()  # noqa: SIM905


@pytest.fixture
def engine(spark, tmp_path):
    session = spark.newSession()
    session.conf.set("spark.sql.files.maxPartitionBytes", "6000")
    with closing(open_engine(LOCAL, tmp_path / "scratch", session=session)) as engine:
        yield engine


@pytest.fixture
def read(engine, duck, tmp_path, monkeypatch):
    """Reads a file on both engines, requires the same of them, and says whether Spark's driver had to fetch it."""
    fetched, fetch = [], LocalFolder.fetch
    monkeypatch.setattr(base, "END_BYTES", 4000)
    monkeypatch.setattr(LocalFolder, "fetch", lambda self, paths, to: fetched.extend(paths) or fetch(self, paths, to))
    landing = Landing(tmp_path, duck)

    def found_by(each, name, entity):
        landing.engine = each
        try:
            extract = landing.extract(name, **entity)
            [part] = extract.parts
            try:
                table = landing._scanned(part)
            except EngineError:
                table = landing._scanned(landing.loader.reread(part))
        except LoadError as error:
            return error.code, error.message
        hints = {place: seen for place, seen in (part.decimal_hints or {}).items() if any(vars(seen).values())}
        return table.header, table.numbers, table.rows, extract.notes, hints, part.sparse

    def read(name, content, **entity):
        assert len(content) > 8000
        landing.put(name, content)
        expected = found_by(duck, name, entity)
        fetched.clear()
        assert found_by(engine, name, entity) == expected
        return "driver" if name in fetched else "executors"

    return read


def json_value(rng, depth):
    gap = rng.choice(["", "", " ", "\t"])
    if not depth or rng.random() < 0.6:
        return rng.choice(SCALARS)
    items = [json_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if rng.random() < 0.5:
        return f"[{gap}{f'{gap},{gap}'.join(items)}]"
    return "{" + f",{gap}".join(f'"k \\u00e9"{gap}:{gap}{item}' for item in items) + gap + "}"


def json_line(rng):
    keys = rng.sample(["a", "A", "b c", "é", "it's `x`", 'q"', "", "_row_number", f"k{rng.randrange(9)}"], 3)
    return "{ " + ", ".join(f"{json.dumps(key)} : {json_value(rng, 3)}" for key in keys) + " }"


def test_json_lines_keep_their_digits_key_order_and_broken_lines(read):
    rng = random.Random(7)
    lines = [*(json_line(rng) for _ in range(250)), *ODD_LINES, "", " \x1a", '{"tab":"\t"}', '\ufeff{"n":"2.345"} ']
    for _ in range(150):
        line, at = json_line(rng), rng.randrange(30)
        lines.append(line[:at] + rng.choice(['"', "\\", ",", "}", "]", " ", "0", ""]) + line[at + 1 :])
    rng.shuffle(lines)
    text = '\ufeff{"z":1}\r\n' + "".join(line + rng.choice(["\n", "\r\n", "\r"]) for line in lines)
    assert read("t.jsonl", text) == "executors"


def test_the_executors_find_the_keys_that_some_records_lack(read):
    assert read("t.jsonl", '{"id":1,"a":1}\n' * 900 + '{"id":2,"b":null}\n' * 900) == "executors"


def test_long_and_deep_json_lines_stay_on_the_executors(read):
    rng = random.Random(8)
    lines = [
        *(json_line(rng) for _ in range(50)),
        json.dumps({"a": ["é\n"] * 30_000}),
        "\n" * 15_000,
        '{"a":[[[[[[[1]]]]]]]}',
    ]
    assert read("t.jsonl", "\n".join(lines)) == "executors"


def test_the_driver_reads_json_lines_if_the_executors_lack_goldseam(read, monkeypatch):
    def parse_lines(lines):
        raise AssertionError("never sent")

    # A function is sent by its name, so the executors try to import a module that only this process has.
    parse_lines.__module__, parse_lines.__qualname__ = "only_on_the_driver", "parse_lines"
    monkeypatch.setitem(sys.modules, "only_on_the_driver", SimpleNamespace(parse_lines=parse_lines))
    monkeypatch.setattr(json_lines, "parse_lines", parse_lines)
    assert read("t.jsonl", '{"a":1.50}\n' * 1000) == "driver"


def test_the_driver_reads_json_lines_if_the_executors_have_another_release(read, monkeypatch):
    monkeypatch.setattr("goldseam.engines.spark.engine.version", lambda _: "0.0.1")
    assert read("t.jsonl", '{"a":1.50}\n' * 1000) == "driver"


ROWS = "".join(f"{n},é{n}\n" for n in range(1, 700))
FIELDS = ["", '""', "x", '"a,""b"""', " é", '"l1\r\n\r\nl2\n"', '"\r"']
TEXTS = {
    "titles": ("t.csv", f'\ufeffA 5" report\n\na,b\n{ROWS}{ROWS}\n', "executors"),
    "ragged": ("t.csv", f"a,b\n{ROWS}1,2,3\n{ROWS}", "driver"),
    "one byte of another encoding": ("t.csv", b"a,b\n" + b"1,x\n" * 1500 + b"2,K\xf6ln\n" + b"1,x\n" * 1500, "driver"),
    "lone CR after the header": ("t.csv", f"a,b\r{ROWS}{ROWS}", "driver"),
    "a value after the last name": ("t.csv", "a,b,\n" + "1,2,\n" * 1000 + "1,2,3\n" + "1,2,\n" * 1000, "driver"),
    "JSON in another encoding": ("t.jsonl", b'{"a":1}\n' * 1100 + b'{"a":"K\xf6ln"}\n', "driver"),
}


@pytest.mark.parametrize("case", TEXTS)
def test_a_text_file_goes_to_the_driver_only_for_what_the_executors_cannot_read(read, case):
    name, content, reader = TEXTS[case]
    assert read(name, content) == reader


def test_csv_records_keep_their_values_and_numbers_across_blocks(read):
    rng = random.Random(7)
    rows = "".join(
        f"{n},{'wide ' * 3 * (n > 100)}x,{rng.choice(FIELDS)}\r\n" + "\r\n" * (n % 50 == 0) for n in range(900)
    )
    assert read("a %20.csv", "a,b,c\r\n" + rows) == "executors"


@pytest.mark.parametrize("line", ["1", "1,2,", " ,", '1,12"\n2,14"', '1,"open', "1,a\rb"])
def test_an_irregular_csv_file_is_refused_by_name(engine, tmp_path, line):
    (path := tmp_path / "t [1]{x}.csv").write_bytes(f"a,b\n1,2\n{line}\n3,4\n".encode())
    with pytest.raises(EngineError, match=r"\{x\}\.csv") as caught:
        engine.rows(f"SELECT * FROM {engine.scan(CsvScan(str(path), ('a', 'b')))} AS r")
    assert caught.value.cause is Cause.DATA


def parquet(**changes):
    columns = {
        "s": [f"text {n}" for n in range(1000)],
        "d": [date(1900, 1, 1), date.max] * 500,
        "t": [datetime(2026, 1, 1, tzinfo=UTC), None] * 500,
        "m": pa.array([D("-9.9"), None] * 500, pa.decimal128(2, 1)),
    }
    content = pa.BufferOutputStream()
    pq.write_table(pa.table(columns | changes), content, compression="none", write_page_checksum=True)
    return content.getvalue().to_pybytes()


PARQUET = {
    "sound": (parquet, "executors"),
    "ancient date": (lambda: parquet(d=[date(1, 1, 1)] + [None] * 999), "driver"),
    "changed byte": (lambda: parquet().replace(b"text 500", b"text 5o0"), "driver"),
    "not UTF-8": (lambda: parquet(u=pa.array([b"\xff"] * 1000).view(pa.string())), "driver"),
    "too many digits": (lambda: parquet(m=pa.array([D(120)] * 1000).view(pa.decimal128(2, 0))), "driver"),
    "cut short": (lambda: parquet()[:-20], "driver"),
}


@pytest.mark.parametrize("case", PARQUET)
def test_parquet_is_verified_by_the_executors_and_its_faults_are_named_by_the_driver(read, case):
    content, reader = PARQUET[case]
    assert read("t.parquet", content()) == reader


@pytest.mark.parametrize(("name", "line"), [("t.csv", "1,{}\n"), ("t.jsonl", '{{"a":"{}"}}\n')])
def test_a_code_page_in_the_middle_of_a_file_is_doubted_as_on_one_machine(read, name, line):
    plain = line.format("x") * 3000
    assert read(name, (plain + line.format("Müller") + plain).encode("cp1252")) == "driver"
