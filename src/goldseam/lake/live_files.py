"""The current files of another tool's Delta table, for a source that reads them as plain Parquet."""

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


def open_as_parquet(name: str, folder: Folder) -> Table:
    """Opens a table whose live files hold exactly its rows. Raises, with a source's code, if they do not."""
    if is_sftp(folder.location):
        fault = "is a Delta table, whose log cannot be read over SFTP. Have its rows exported"
        raise LoadError(Code.RAW_UNREADABLE, f"{name} {fault}.")
    try:
        table = open_table(name, folder, folder.options)
        with storage_errors(name):
            fault = _fault(table) if table else "has no commit in its log"
    except LoadError as error:
        is_lasting = folder.is_local or error.code is not Code.OPS_STORAGE
        code = Code.RAW_UNREADABLE if is_lasting else Code.RAW_UNREACHABLE
        raise LoadError(code, f"The log of the Delta table {name} cannot be read.", error.message) from error
    if fault or not table:
        message = f"The Delta table {name} {fault}, so its Parquet files do not give its rows. Have them exported."
        raise LoadError(Code.RAW_UNREADABLE, message)
    return table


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
