"""Translates DuckDB's exceptions into Goldseam's, by their class."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from goldseam.engines.base import Cause, EngineError, MissingTableError

_SQL_ERRORS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException)
# An error in a stream comes through Arrow, which keeps only its text. DuckDB starts that with the name of the class.
_STREAMED = {
    "INTERRUPT Error": duckdb.InterruptException,
    "Out of Memory Error": duckdb.OutOfMemoryException,
    "IO Error": duckdb.IOException,
}
# Relations ignore `errors_as_json`, so these have only their text. They are raised before any row is read.
_MISSING_TABLE = re.compile(r'Catalog Error: Table with name "?(.+?)"? does not exist')
_MISSING_COLUMN = re.compile(r'Binder Error: (Referenced column|[\w ]+ ".*?" does not have a column)')


@contextmanager
def engine_errors() -> Iterator[None]:
    """Raises what DuckDB raises as an `EngineError`, and an interrupt as `KeyboardInterrupt`."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        text = str(error)
        kind = type(error) if isinstance(error, duckdb.Error) else _STREAMED.get(text.partition(":")[0], type(error))
        if issubclass(kind, duckdb.InterruptException):
            raise KeyboardInterrupt from None
        if missing := _MISSING_TABLE.match(text):
            raise MissingTableError(missing[1], text) from error
        cause = Cause.STORAGE if getattr(error, "errno", None) else _cause(kind)
        raise EngineError(cause, text, is_engine_specific=not _MISSING_COLUMN.match(text)) from error


def _cause(kind: type[Exception]) -> Cause:
    if issubclass(kind, _SQL_ERRORS):
        return Cause.SQL
    if issubclass(kind, duckdb.OutOfMemoryException):
        return Cause.MEMORY
    return Cause.STORAGE if issubclass(kind, duckdb.IOException) else Cause.DATA
