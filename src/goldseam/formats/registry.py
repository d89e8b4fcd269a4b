"""The formats, and which of them a file has. Each one's libraries load only when it is used."""

from dataclasses import replace
from importlib import import_module
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, NamedTuple

from goldseam.codes import Code, LoadError

if TYPE_CHECKING:
    from goldseam.formats.base import InputFile, ReadResult
    from goldseam.formats.totals.stated import Stated


class Format(NamedTuple):
    extensions: tuple[str, ...]
    reader: str
    """The module below `formats` whose `read` takes an `InputFile` and returns a `ReadResult`.

    It may return a list of them, whose parts `batch.part_name` names.
    """


FORMATS = {
    "csv": Format((".csv", ".txt", ".psv", ".dat"), "csv.reader"),
    "tsv": Format((".tsv", ".tab"), "csv.reader"),
    "json": Format((".json",), "json.reader"),
    "jsonl": Format((".jsonl", ".ndjson", ".jsonlines"), "json.lines"),
    "parquet": Format((".parquet", ".parq", ".pq"), "parquet.reader"),
    "delta": Format((), "parquet.reader"),
    "excel": Format((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbooks.reader"),
    "xml": Format((".xml",), "xml.reader"),
    "fixed": Format((), "fixed"),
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


def read_file(file: "InputFile") -> "list[ReadResult]":
    """Reads a file, or each member of an archive, in its declared format or else in that of its extension."""
    from goldseam.formats import archives
    from goldseam.formats.base import ReadResult

    if not archives.is_archive(file):
        return _read(file)
    if results := [result for member in archives.unpacked(file) for result in _read(member)]:
        return results
    return [_completed(file, ReadResult(None))]


def _read(file: "InputFile") -> "list[ReadResult]":
    name = file.options.declared_format or format_by_extension(file.name)
    if name is None:
        raise LoadError(
            Code.CFG_INVALID,
            f"The format of {file.name} cannot be told from its name. "
            f"Set the entity's `format` to one of {', '.join(FORMATS)}, or narrow its `path`.",
        )
    if (totals := file.options.totals) and not totals.file:
        from goldseam.formats.totals.trailers import without_trailer

        file = without_trailer(file, name)
    found = import_module(f"{__package__}.{FORMATS[name].reader}").read(file)
    return [_completed(file, result) for result in (found if isinstance(found, list) else [found])]


def _completed(file: "InputFile", result: "ReadResult") -> "ReadResult":
    from goldseam.formats.folder_columns import with_folder_columns

    result = replace(result, file=file, stated=_stated(file, result))
    if result.part is None:
        return replace(result, notes=result.notes or (f"{file.name} is empty.",))
    return replace(result, part=with_folder_columns(result.part, file.options.folder_columns))


def _stated(file: "InputFile", result: "ReadResult") -> "Stated | None":
    if (totals := file.options.totals) is None:
        return None
    from goldseam.formats.totals.stated import missing
    from goldseam.formats.totals.trailers import read_trailer

    if file.options.control:
        return file.options.control.stated_for(file.name)
    if totals.file:
        raise missing(f"{file.name} has no control file `{totals.file}`.")
    return read_trailer(file, totals, result.part.header if result.part else ())
