"""Which reader a file gets. Each one's libraries load only when it is used."""

from collections.abc import Callable
from importlib import import_module
from pathlib import PurePosixPath

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.read_options import Format
from goldseam.formats.base import DeliveredFile, Reading

_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "csv": (".csv", ".txt", ".psv", ".dat"),
    "tsv": (".tsv", ".tab"),
    "json": (".json",),
    "jsonl": (".jsonl", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".parq", ".pq"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_READERS: dict[Format, str] = {
    "csv": "csv.reader",
    "tsv": "csv.reader",
    "json": "json.documents",
    "jsonl": "json.lines",
    "parquet": "parquet.reader",
    "excel": "workbooks.reader",
}


def format_by_extension(name: str) -> Format | None:
    extension = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    return next((known for known, extensions in _EXTENSIONS.items() if extension in extensions), None)


def read_file(file: DeliveredFile) -> Reading:
    file_format = file.request.spec.entity.format or format_by_extension(file.name)
    if file_format is None:
        raise LoadError(
            Code.CFG_INVALID,
            f"The format of {file.name} cannot be told from its name. "
            f"Set the entity's `format` to one of {', '.join(_READERS)}, or narrow its `path`.",
        )
    read: Callable[[DeliveredFile], Reading] = import_module(f"{__package__}.{_READERS[file_format]}").read
    return read(file)
