"""`Landing.csv` has Arrow and Python each split a file, and fails if they differ."""

import gzip
import random
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from goldseam.codes.errors import LoadError
from goldseam.formats.csv import text

CELLS = st.none() | st.text(alphabet="ab1 ,;|\t\"'\\\r\né€😀#", max_size=6)


@st.composite
def tables(draw):
    width = draw(st.integers(1, 5))
    rows = draw(st.lists(st.tuples(*[CELLS] * width), max_size=8))
    return tuple(f"name {place}x" for place in range(width)), [
        row for row in rows if any(cell and cell.strip(" \t\r\n") for cell in row)
    ]


def written(cell, quote_all):
    if cell is None:
        return ""
    needs_quotes = quote_all or not cell or set(cell) & set(',;|\t"\r\n')
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    table=tables(),
    delimiter=st.sampled_from(",;\t|"),
    line_ends=st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n\n"], ["\r\n", "\n", "\r"]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_a_table_in_any_dialect_is_read_back_equal(landing, table, delimiter, line_ends, encoding, flags):
    (header, rows), (quote_all, gzipped, final_line_end) = table, flags
    lines = [delimiter.join(written(cell, quote_all) for cell in row) for row in (header, *rows)]
    whole = "".join(line + line_ends[number % len(line_ends)] for number, line in enumerate(lines))
    content = (whole if final_line_end else whole.rstrip("\r\n")).encode(encoding)
    read = landing.csv(gzip.compress(content) if gzipped else content)
    assert (read.header, read.rows, read.numbers) == (header, rows, list(range(1, len(rows) + 1)))


@pytest.mark.parametrize("quotes", [['"', '"', '""', '"a"'], []], ids=["quoted", "unquoted"])
def test_both_paths_agree_on_any_text_beyond_the_sample(landing, quotes):
    rng = random.Random(1)
    pieces = ["a", ",", ",", " ", " ", "\t", "\0", "\n", "\r", "é", "\ufeff", "\\", *quotes]
    fast = 0
    for _ in range(200):
        end, width = rng.choice(["\n", "\r\n", "\r"]), rng.randint(1, 3)
        start = ",".join("abc"[:width]) + end + (",".join("123"[:width]) + end) * 220
        tail = ",".join("".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(width))
        with suppress(LoadError):
            fast += landing.csv(start + tail + rng.choice(["", end, end + "1," * (width - 1) + "2" + end])).fast
    assert fast > 30


@pytest.mark.parametrize("read", [{}, {"escape": "\\"}], ids=["standard", "escaped"])
@pytest.mark.parametrize("padding", ["", ","], ids=["bare", "trailing delimiters"])
def test_arrow_and_python_agree_wherever_a_block_ends(landing, monkeypatch, read, padding):
    rng = random.Random(2)
    cells = ["1", "é", "", " ", '""', '"a,""b"""', '"x\ny"', '"\r\n\n"', '5" pipe', "\\N"] * 9 + [
        ' "a"',
        '"a" ',
        '"a"b',
    ]
    fast = 0
    for _ in range(25):
        monkeypatch.setattr(text, "BLOCK_BYTES", rng.choice([4, 16, 64, 4096]))
        end, width = rng.choice(["\n", "\r\n"]), rng.randint(1, 3)
        rows = [rng.choices(cells, k=rng.choice([width] * 5 + [0, 1, 4])) for _ in range(30)]
        rows = ["abc"[:width], *["123"[:width]] * 120, *rows]
        with suppress(LoadError):
            fast += landing.csv("".join(",".join(row) + padding + end for row in rows), delimiter=",", **read).fast
    assert fast


def test_rows_of_another_width_and_line_breaks_in_quotes_leave_the_others_to_arrow(landing, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 16)
    read = landing.csv("a,b\n" + '1,"x\ny"\n' * 150 + '2\n \n3,5" pipe\n,\n4,4,4\n5,5\n')
    assert (read.fast, read.rows[149:]) == (True, [("1", "x\ny"), "2", ("3", '5" pipe'), "4,4,4", ("5", "5")])


def test_an_error_names_its_line_after_blocks_that_arrow_took(landing, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 16)
    with pytest.raises(LoadError, match="opens on line 603 and is never closed"):
        landing.csv("a,b\r\n" + '1,"x\ny"\r\n' * 150 + '1, "x"\r\n' + '1,"x\ny"\r\n' * 150 + '2,"open\r\n3,3\r\n')


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    ("name", "value", "end"), [("name 0x", "\\€", "\r"), ("name 0x", "\\€", "\n"), ("名", "東", "\r\n")]
)
def test_a_very_short_file_shows_its_byte_order_without_a_mark(landing, encoding, name, value, end):
    read = landing.csv(f"{name}{end}{value}".encode(encoding))
    assert (read.header, read.rows) == ((name,), [(value,)])
