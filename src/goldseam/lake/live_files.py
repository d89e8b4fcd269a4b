"""Another tool's Delta table as a source: its current files as plain Parquet, or else its rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.lake.lake import open_table
from goldseam.lake.table import Table, storage_errors
from goldseam.storage.base import Folder
from goldseam.storage.sftp.address import is_sftp

# None of these changes what a data file means, unless it is in use, which is checked.
_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType"),
}


def open_source_table(name: str, folder: Folder) -> tuple[Table, str | None]:
    """Opens a table, and says why its live files do not hold exactly its rows, if they do not."""
    if is_sftp(folder.location):
        fault = "is a Delta table, whose log cannot be read over SFTP. Have its rows exported"
        raise LoadError(Code.RAW_UNREADABLE, f"{name} {fault}.")
    with _source_errors(f"The log of the Delta table {name}", folder):
        if table := open_table(name, folder, folder.options):
            with storage_errors(name):
                return table, _fault(table)
    raise LoadError(Code.RAW_UNREADABLE, f"The Delta table {name} has no commit in its log.")


def current_rows(table: Table) -> Iterator[pa.RecordBatch]:
    """Streams a table's rows through deltalake, which applies deletion vectors and column mapping."""
    with _source_errors(f"The Delta table {table.name}", table.folder), storage_errors(table.name):
        rows = pa.RecordBatchReader.from_stream(table.delta.scan())
        yield pa.RecordBatch.from_pylist([], rows.schema)
        yield from rows


@contextmanager
def _source_errors(subject: str, folder: Folder) -> Iterator[None]:
    """Gives the lake's errors a source's codes."""
    try:
        yield
    except LoadError as error:
        is_lasting = folder.is_local or error.code is not Code.OPS_STORAGE
        code = Code.RAW_UNREADABLE if is_lasting else Code.RAW_UNREACHABLE
        raise LoadError(code, f"{subject} cannot be read.", error.message) from error
    except pa.ArrowException as error:
        # Arrow passes on the text of any fault in the stream, and none of its kind.
        code = Code.RAW_UNREADABLE if folder.is_local else Code.RAW_UNREACHABLE
        raise LoadError(code, f"{subject} cannot be read: a file of it is missing or damaged.") from error


def _fault(table: Table) -> str | None:
    features = set(table.delta.protocol().reader_features or ())
    if table.properties.get("delta.columnMapping.mode", "none") != "none":
        return "has column mapping"
    if unknown := sorted(features - _KNOWN_FEATURES):
        return f"uses {', '.join(unknown)}"
    if "deletionVectors" in features and any(batch.num_rows for batch in table.delta.deletion_vectors()):
        return "has rows that deletion vectors hide"
    if any(":/" in file.path or file.path.startswith("/") for file in table.files):
        return "keeps files outside its folder"
    if any(table.schema.field(name).type == pa.binary() for name in table.partition_by):
        return "is partitioned by a binary column"
    return None
