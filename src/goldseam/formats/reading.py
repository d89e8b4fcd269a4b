"""Reads a delivered file: unpacks it, hands it to its format, and adds its folders' columns and its control totals."""

from dataclasses import replace
from importlib import import_module

from goldseam.codes import Code, LoadError
from goldseam.formats import archives
from goldseam.formats.base import InputFile, ReadResult, Stated
from goldseam.formats.csv.margins import skipped
from goldseam.formats.folder_columns import with_folder_columns
from goldseam.formats.registry import FORMATS, format_by_extension
from goldseam.formats.totals.stated import missing
from goldseam.formats.totals.trailers import read_trailer, without_trailer


def read_file(file: InputFile) -> list[ReadResult]:
    """Reads a file, or each member of an archive, in its declared format or else in that of its extension."""
    if not archives.is_archive(file):
        return _read(file)
    results = [result for member in archives.unpacked(file) for result in _read(member)]
    return results or [_completed(file.with_content(b""), ReadResult(None))]


def _read(file: InputFile) -> list[ReadResult]:
    name = file.options.declared_format or format_by_extension(file.name)
    if name is None:
        raise LoadError(
            Code.CFG_INVALID,
            f"The format of {file.name} cannot be told from its name. "
            f"Set the entity's `format` to one of {', '.join(FORMATS)}, or narrow its `path`.",
        )
    if file.options.totals and not file.options.totals.file:
        file = without_trailer(file, name)
    found = import_module(f"{__package__}.{FORMATS[name].reader}").read(file)
    return [_completed(file, result) for result in (found if isinstance(found, list) else [found])]


def _completed(file: InputFile, result: ReadResult) -> ReadResult:
    result = replace(result, file=file, stated=_stated(file, result))
    if result.stated and not file.options.stated_for:
        # The user declared a trailer, and no `skip_footer`.
        of_trailer = skipped(file.name, 1, "footer line", "skip_footer")
        result = replace(result, notes=tuple(note for note in result.notes if note != of_trailer))
    if result.part is None:
        return replace(result, notes=result.notes or (f"{file.name} is empty.",))
    return replace(result, part=with_folder_columns(result.part, file.options.folder_columns))


def _stated(file: InputFile, result: ReadResult) -> Stated | None:
    if (totals := file.options.totals) is None:
        return None
    if file.options.stated_for:
        return file.options.stated_for(file.name)
    if totals.file:
        raise missing(f"{file.name} has no control file `{totals.file}`.")
    return read_trailer(file, totals, result.part.header if result.part else ())
