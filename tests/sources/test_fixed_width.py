import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from goldseam.formats.csv import text
from goldseam.sources.files.config import FilesEntity
from tests.support.formats import read, refusal

WIDTHS = {"id": 3, "name": 6, "amount": 6, "note": 4}
LINES = ["001Ann    10.00ok  ", "002Zoë B   5.50    ", "003       30.00last"]
ROWS = [("001", "Ann", "10.00", "ok"), ("002", "Zoë B", "5.50", None), ("003", None, "30.00", "last")]


@pytest.fixture
def fixed(tmp_path):
    def read_lines(lines, end="\n", encoding="utf-8", **options):
        (tmp_path / "a.txt").write_bytes(("\n".join(lines) + end).encode(encoding))
        return read(tmp_path / "a.txt", format="fixed", read={"widths": WIDTHS, **options})

    return read_lines


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LINES, {"end": ""}),
        (LINES, {"end": "\n\x1a", "encoding": "utf-16"}),
        ([line.rstrip() for line in LINES], {}),
        ([LINES[0], "", LINES[1].rstrip(), "  ", LINES[2]], {}),
        ([f"{line}   " for line in LINES], {}),
        (["id name  amountnote", "--- ---- ----- ---", *LINES], {}),
        (
            ["Report", "No Who", "", "units", *LINES, "3 rows", "", "End", ""],
            {"header": 2, "skip_rows": 2, "skip_footer": 3},
        ),
    ],
)
def test_a_file_gives_the_same_rows_however_it_was_saved(fixed, lines, options):
    found = fixed(lines, **options)
    assert (found.rows, found.doubts) == (ROWS, [])


def test_widths_alone_declare_the_format_of_a_gzipped_code_page(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress("\r\n".join(LINES).encode("cp1250")))
    assert read(tmp_path / "a.gz", read={"widths": WIDTHS, "encoding": "cp1250"}).rows == ROWS


@pytest.mark.parametrize(
    ("bad", "good", "end"),
    [
        ("004Bartholomew 1.00ok  ", LINES, "\n"),
        ("004Barbara  1.00ok  ", LINES, "\n"),
        ("004Bo    1.00ok  ", LINES, "\n"),
        ("004Bo      1.", LINES, "\n"),
        ("004Bo      1.", [line.rstrip() for line in LINES], "\n"),
        ("004José   1.00last", LINES, "\n"),
        ("004Barb", LINES * 4, "\n"),
        ("004Barb", LINES, ""),
    ],
)
def test_a_line_that_is_too_long_cut_or_shifted_is_malformed(fixed, bad, good, end):
    found = fixed([*good, bad], end)
    assert (found.malformed, found.rows[:3], found.rows[-1]) == ([bad], ROWS, (None,) * 4)


@pytest.mark.parametrize(
    ("lines", "options", "key"),
    [
        (["ID NAME  AMT   NB  ", *LINES], {}, "read.header"),
        ([*LINES, "Total     45.50    "], {}, "read.skip_footer"),
        ([*LINES, "TRL000003"], {}, "read.skip_footer"),
        (LINES, {"widths": WIDTHS | {"name": 7}}, None),
    ],
)
def test_what_may_be_no_row_or_a_wrong_width_is_doubted(fixed, lines, options, key):
    assert [doubt.key for doubt in fixed(lines, **options).doubts] == [key]


def test_widths_that_fit_no_line_or_are_missing_are_refused(tmp_path):
    (path := tmp_path / "a.txt").write_text("\n".join(LINES), "utf-8")
    assert "19 characters, but `read.widths` add up to 3" in refusal(path, "RAW-SCHEMA", read={"widths": {"id": 3}})
    with pytest.raises(ValidationError, match="needs each column's width"):
        read(path, format="fixed")


def test_a_key_that_the_format_ignores_draws_a_warning():
    entity = FilesEntity(path="*.xml", read={"encoding": "cp1250", "delimiter": ";"})
    assert [at for at, _ in entity.warnings()] == [("read", "delimiter")]
    assert [at for at, _ in FilesEntity(path="*.csv", parent={"ref": "id"}).warnings()] == [("parent",)]


@st.composite
def tables(draw):
    widths = draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    cells = (st.text("ab é😀\"',;\u2028", max_size=width).map(lambda cell: cell.strip(" ")) for width in widths)
    return widths, draw(st.lists(st.tuples(*cells).filter(any), min_size=1, max_size=12))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    tables(),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(0, 3),
    st.integers(0, 3),
    st.integers(8, 200),
    st.data(),
)
def test_any_table_gives_back_its_values_wherever_the_blocks_end(
    tmp_path_factory, table, end, above, below, block, data
):
    widths, rows = table
    pads = [data.draw(st.sampled_from([str.ljust, str.rjust])) for _ in widths]
    lines = ["".join(pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True)) for row in rows]
    path = tmp_path_factory.mktemp("fixed") / "a.dat"
    path.write_bytes("".join(line + end for line in ["title"] * above + lines + ["footer"] * below).encode())
    options = {
        "widths": {f"c{n}": width for n, width in enumerate(widths)},
        "header": above or False,
        "skip_footer": below,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        assert read(path, read=options).rows == [tuple(cell or None for cell in row) for row in rows]
