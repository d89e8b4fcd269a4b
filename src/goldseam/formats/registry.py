"""The formats, and which of them a file has. Each one's libraries load only when it is used."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, NamedTuple


class Format(NamedTuple):
    extensions: tuple[str, ...]
    reader: str
    """The module below `formats` whose `read` takes an `InputFile` and returns a `ReadResult`.

    It may return a list of them, whose parts `batch.part_name` names.
    """
    options: tuple[str, ...] = ()
    """The keys of `read` that it applies."""


_OF_A_TABLE = ("header", "skip_rows", "skip_footer", "stop_at_blank", "check_skipped")
_OF_CSV = (*_OF_A_TABLE, "encoding", "names", "delimiter", "quote", "escape", "start_after", "stop_before", "formulas")
_OF_JSON = ("encoding", "header", "names", "skip_rows")

FORMATS = {
    "csv": Format((".csv", ".txt", ".psv", ".dat"), "csv.reader", _OF_CSV),
    "tsv": Format((".tsv", ".tab"), "csv.reader", _OF_CSV),
    "fixed": Format((), "fixed", (*_OF_A_TABLE, "encoding", "widths", "stop_before")),
    "json": Format((".json",), "json.reader", _OF_JSON),
    "jsonl": Format((".jsonl", ".ndjson", ".jsonlines"), "json.lines", _OF_JSON),
    "xml": Format((".xml",), "xml.reader", ("encoding",)),
    "parquet": Format((".parquet", ".parq", ".pq"), "parquet.reader"),
    "delta": Format((), "parquet.reader"),
    "excel": Format(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        "workbooks.reader",
        (*_OF_A_TABLE, "names", "sheet", "range", "formulas"),
    ),
}

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*FORMATS]


def format_by_extension(name: str) -> str | None:
    extension = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    return next((known for known, each in FORMATS.items() if extension in each.extensions), None)


def is_zip_name(name: str) -> bool:
    return name.lower().endswith(".zip")
