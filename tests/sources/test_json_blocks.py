"""Decoding JSON in blocks gives what decoding it record by record gives, and leaves few records to that."""

import gzip
import json
import os
import random
import re
from itertools import compress, product

import pytest

from goldseam.codes.errors import LoadError
from goldseam.formats.base import FormatOptions, InputFile
from goldseam.formats.encodings import TextFile
from goldseam.formats.json import blocks, grammar, reader, records, stream
from goldseam.formats.json.reader import Framing
from goldseam.formats.values.buffers import string_array
from goldseam.formats.values.json import parse_json
from goldseam.storage.folder import LocalFolder
from tests.support.formats import LocalEngine, staged_rows

SEEDS = int(os.environ.get("GOLDSEAM_JSON_FILES", "40"))

KEYS = ["id", "a", "b", "A", "é", "", "a b", "x:y", "{", 'say \\"', "\\u0061", "a\\\\"]
BARE = ["0", "7", "-0", "12.50", "1.234", "-12.345", "0.123", "1e3", "1E+400", "9" * 30, "true", "false", "null", "NaN"]
TEXTS = [
    *("", "x", "n/a", "null", "1.234", " 1.234", "1.234\u00a0", "\\t1.234", "1\\u002e234", "Zoë", "😀", "\u2028"),
    *("a, b", ":", "{", "]", "},{", '\\"', '\\":\\"', "\\\\", '\\\\\\"', "\\/", "\\n", "\\u00E9", "\\u0000", "\\u0022"),
    *("\\ud83d\\ude00", "\\\\u00e9", "\\u001F", "\\u005c", "\\u000a", "\x7f"),
]
ODD_VALUES = ['"\\ud83d"', '"\\ude00"', '"a\tb"', '"\t\\n"', "[" * 9 + "]" * 9, '{"k":1,"k":2}', "-Infinity"]
BROKEN_VALUES = ["01", "1.", "+1", "-", "nul", "nulll", "Inf", "1 2", '"\\x"', '"\\u12"', '"a""b"', "[1,]", "[1}", ""]
ODD_RECORDS = ["{}", "null", "3", '"text"', '[{"a":1}]', "[]", '{"\\ud83d":1}', "{" + " " * 70 + '"a":1}']
ODD_LINES = ["", " ", "oops", '{"a":1},', '{"a":1}{"late":2}', '\x1e{"a":1}', '\ufeff{"a":1}', '{"a":', "1}", '"', "\\"]


@pytest.fixture(autouse=True)
def small_files_in_blocks(monkeypatch):
    monkeypatch.setattr(reader, "_SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(stream, "_LONG_LIST", 2)


def value(rng, blank, levels):
    kind = rng.random()
    if kind < 0.01:
        return rng.choice(ODD_VALUES)
    if kind < 0.2 and levels:
        if rng.random() < 0.5:
            return record(rng, blank, levels - 1)
        return f"[{f',{blank()}'.join(value(rng, blank, levels - 1) for _ in range(rng.randrange(3)))}{blank()}]"
    return rng.choice(BARE) if kind < 0.6 else f'"{"".join(rng.choices(TEXTS, k=rng.choice([1, 1, 1, 3])))}"'


def record(rng, blank, levels):
    keys = ["id"] * (rng.random() < 0.98) + rng.sample([*KEYS[1:], f"k{rng.randrange(30)}"], rng.randrange(4))
    members = (f'{blank()}"{key}"{blank()}:{blank()}{value(rng, blank, levels)}{blank()}' for key in keys)
    return f"{{{','.join(members)}}}"


def damaged(rng, text):
    if rng.random() < 0.3:
        return f'{{"a":{rng.choice(BROKEN_VALUES)}{rng.choice(["", ",", ",,"])}"b":1}}'.replace('""b":1', '"')
    at = rng.randrange(len(text) + 1)
    return text[:at] + rng.choice(["", "", *'"\\{}[],: \n\r\0x0']) + text[at + rng.randrange(2) :]


def some_records(rng, blanks, damage):
    levels, blanks = rng.choice([0, 0, 2, 5]), rng.choice([[""], [" "], blanks])
    for _ in range(rng.choice([3, 60])):
        text = rng.choice(ODD_RECORDS) if rng.random() < 0.03 else record(rng, lambda: rng.choice(blanks), levels)
        yield damaged(rng, text) if rng.random() < damage else text


def lines(rng):
    found = some_records(rng, ["", "", " ", "\t "], rng.choice([0, 0.3]))
    end = rng.choice(["\n", "\n", "\r\n", "\r"])
    return end.join(rng.choice(ODD_LINES) if rng.random() < 0.05 else each for each in found) + rng.choice(["", end])


def document(rng):
    items = rng.choice([",", ",\n", " ,\r\n  "]).join(some_records(rng, ["", " ", "\n  "], rng.choice([0, 0, 0.02])))
    shapes = ["[%]", "[\n%,\n]\n", "[%]\n[%]", '{"data": [%], "next": {"a": "}"}}', '{"rows": [%], "b": [%]}', "[%"]
    return rng.choice(shapes).replace("%", items)


def saved(rng, text):
    content = text.encode(rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16", "cp1252"]), "replace")
    if rng.random() < 0.2:
        return gzip.compress(content[:99]) + gzip.compress(content[99:])
    return content


def outcome(folder, content, read):
    """Returns all that reading a file gives: its error, or its notes, columns, hints and rows."""
    (folder / "file").write_bytes(content)
    try:
        result = read(InputFile("file", LocalFolder(folder), "file", FormatOptions(), LocalEngine(), folder))
    except LoadError as error:
        return f"{error.code}: {error.message}"
    if (part := result.part) is None:
        return result.notes
    return result.notes, part.header, part.sparse, dict(part.decimal_hints), staged_rows(part).to_pylist()


def reading(framing, *, in_blocks):
    return lambda file: reader.read_text(framing, TextFile(file), in_blocks=in_blocks)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(("framing", "write"), [(Framing.LINES, lines), (Framing.DOCUMENT, document)])
def test_blocks_give_what_records_give(tmp_path, monkeypatch, framing, write, seed):
    rng = random.Random(seed)
    size = rng.choice([300, 2000, 2**20])
    for module in (reader, stream):
        monkeypatch.setattr(module, "BLOCK_SIZE", size)
    monkeypatch.setattr(records, "_BATCH_ROWS", rng.choice([2, 1000]))
    monkeypatch.setattr(blocks, "_CELLS", rng.choice([200, 10**6]))
    monkeypatch.setattr(records, "_BATCH_CELLS", rng.choice([200, 10**6]))
    monkeypatch.setattr(records, "MAX_COLUMNS", rng.choice([15, 100, 100, 100]))
    content = saved(rng, write(rng))
    expected = outcome(tmp_path, content, reading(framing, in_blocks=False))
    assert outcome(tmp_path, content, lambda file: reader.read_as(framing, file)) == expected
    if not isinstance(expected, str):
        # Blocks alone got there, with no second reading.
        assert outcome(tmp_path, content, reading(framing, in_blocks=True)) == expected


ORDERS = [
    {"id": n, "amount": [12.5, "n/a", None][n % 3], "note": 'Zoë: "hi"\n😀', "lines": [{"tags": [n, {"é": "/"}]}]}
    | ({"rare": True} if n % 7 == 0 else {})
    for n in range(300)
]
ODD = '{"id": 1, "id": 2}'


def as_lines(**style):
    texts = [json.dumps(order, **style) for order in ORDERS]
    return "\n".join([*texts[:150], ODD, *texts[150:]])


def as_list(**style):
    return re.sub(r'\{\s*"id": ?150,', lambda found: f"{ODD}, {found[0]}", json.dumps(ORDERS, **style))


@pytest.mark.parametrize(
    ("framing", "content", "one_by_one"),
    [
        (Framing.LINES, as_lines().encode(), 1),
        (Framing.LINES, as_lines(separators=(",", ":"), ensure_ascii=False).encode("utf-8-sig"), 1),
        (Framing.LINES, as_lines().replace("\n", "\r\n").encode("utf-16"), 1),
        (Framing.LINES, gzip.compress(as_lines().encode(), mtime=0), 1),
        (Framing.LINES, as_lines().replace(ODD, '{"id": [{"cut').encode(), 1),
        (Framing.DOCUMENT, as_list().encode(), 3),
        (Framing.DOCUMENT, as_list(indent=4, ensure_ascii=False).encode(), 3),
        (Framing.DOCUMENT, f'{{"data": {as_list()}, "count": 301}}'.encode(), 3),
    ],
    ids=["spaced", "compact", "utf-16", "gzip", "cut line", "list", "indented list", "wrapped list"],
)
def test_only_the_odd_record_is_decoded_on_its_own(tmp_path, monkeypatch, framing, content, one_by_one):
    expected, added, add = outcome(tmp_path, content, reading(framing, in_blocks=False)), [], records.TextTable.add
    monkeypatch.setattr(records.TextTable, "add", lambda table, each: (added.append(each), add(table, each)))
    assert outcome(tmp_path, content, lambda file: reader.read_as(framing, file)) == expected
    assert (len(expected[-1]), len(added)) == (301, one_by_one)


LATE = '{"id": 1}\n' * 3000
PACKED = gzip.compress(LATE.encode() * 40, mtime=0)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (lambda: PACKED[:-3], "is cut short"),
        (lambda: PACKED + PACKED[:12], "is cut short"),
        (lambda: PACKED[:-8] + bytes(4) + PACKED[-4:], "is a damaged gzip file"),
        (lambda: PACKED + b"x", "is a damaged gzip file"),
        (lambda: f"{LATE}{'[' * 200}{']' * 200}\n".encode(), "line 3,001: JSON is nested more than"),
        (
            lambda: f'{LATE}{{"id": 1{" " * records.MAX_RECORD_CHARACTERS}}}'.encode(),
            "line 3,001: a record is longer than",
        ),
        (
            lambda: f'{LATE}{{"id": "{"é" * 2**21}"}}\n'.encode() + b'{"id": "\xe9"}',
            "has bytes on line 3,002 that are not utf-8",
        ),
    ],
    ids=["cut", "cut member", "checksum", "trailing byte", "deep", "long", "mixed encodings"],
)
def test_a_fault_late_in_a_file_is_named(tmp_path, content, fault):
    assert fault in outcome(tmp_path, content(), lambda file: reader.read_as(Framing.LINES, file))


def test_a_very_long_line_lands_in_its_place(tmp_path):
    content = f'{LATE}{{"id": "{"x" * 4_000_000}"}}\n{LATE}'.encode()
    rows = outcome(tmp_path, content, reading(Framing.LINES, in_blocks=True))[-1]
    assert [len(row["column_0"]) for row in rows] == [*[1] * 3000, 4_000_000, *[1] * 3000]


def test_a_nested_value_is_proved_valid_exactly_if_it_is():
    def is_valid(text):
        try:
            return isinstance(parse_json(text), dict | list)
        except ValueError:
            return False

    tokens = [*"[]{},:1", '"a"', '"a":']
    texts = ["".join([first, *rest]) for first in "[{" for size in range(6) for rest in product(tokens, repeat=size)]
    texts += [f'{{"a":[[[{text}],{{"b":[{text}]}}]]}}' for text in texts if len(text) < 6]
    texts += [f"[{text}]" for text in [*BARE, *BROKEN_VALUES, *(f'"{each}"' for each in TEXTS)]]
    proved = grammar.are_nested_values(string_array(texts))
    assert list(compress(texts, proved)) == list(filter(is_valid, texts))
