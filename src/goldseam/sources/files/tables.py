"""Folders that are a table: which of a Delta table's files are current, and the columns that folders give."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from itertools import compress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.config.names import normalize
from goldseam.formats.base import FolderColumn, unreadable
from goldseam.formats.file_names import columns_named_in
from goldseam.formats.registry import format_by_extension
from goldseam.sources.files.listing import find, in_order, is_named, normal_pattern
from goldseam.storage.base import Entry, Folder, in_parallel

if TYPE_CHECKING:
    from goldseam.lake.table import Table


class CurrentFiles:
    """The files that a pattern names, less those that a Delta table has replaced or has not committed."""

    def __init__(self, folder: Folder, pattern: str, declared_format: str | None, *, may_scan: bool) -> None:
        """`may_scan` allows a table that `format: delta` names to be read whole, and not file by file."""
        self._may_scan = may_scan and declared_format == "delta"
        self.scanned: Table | None = None
        """The table, if its files do not give its rows. `entries` then only shows when it is ready or has changed."""
        self._folder = folder
        self._pattern = normal_pattern(pattern)
        self._live: dict[str, tuple[pa.Schema, Mapping[str, object]]] = {}
        """Each current file of the Delta tables, with its table's columns and its partition values."""
        found = {entry.path: entry for entry in find(folder, pattern)}
        self._roots = self._delta_roots(found) if declared_format in (None, "parquet", "delta") else set()
        entries = [entry for path, entry in found.items() if not self._root_of(path)]
        if entries and declared_format == "delta":
            raise unreadable(
                folder.uri(self._pattern),
                "is no Delta table: it has no `_delta_log`. Have `path` name the table's folder, or change `format`",
            )
        for root in sorted(self._roots):
            entries += (found.get(path) or self._entry(root, path) for path in self._live_paths(root))
        if self.scanned:
            entries += found.values()
        self.entries = in_order(entries)
        self.is_empty_table = bool(self._roots) and not self._live and not entries
        """The pattern names a Delta table that has no rows, which is not the same as a file that has not come."""

    def columns(self, path: str) -> tuple[FolderColumn, ...]:
        """Returns the columns that a file's folders give it."""
        root = self._root_of(path)
        if root and path not in self._live:
            raise LoadError(Code.RAW_EMPTY, f"{path} belongs to this batch, but no longer to {self._name(root)}.")
        schema, partition = self._live.get(path, ((), {}))
        # All of them, since a column that the table gained later is null in its older files.
        of_table = (FolderColumn(field.name, field.type, partition.get(field.name)) for field in schema)
        named = columns_named_in(root or PurePosixPath(path).parent)
        return tuple({normalize(each.name): each for each in (*named, *of_table)}.values())

    def scanned_rows(self) -> Iterator[pa.RecordBatch]:
        from goldseam.lake.live_files import current_rows

        assert self.scanned
        own = set(map(normalize, self.scanned.schema.names))
        named = [each for each in columns_named_in(PurePosixPath(self._pattern)) if normalize(each.name) not in own]
        for batch in current_rows(self.scanned):
            for each in named:
                batch = batch.append_column(each.name, pa.repeat(pa.scalar(each.value, each.type), batch.num_rows))
            yield batch

    def rewritten(self, loaded: Collection[str], new: Collection[str]) -> str | None:
        """Names a Delta table that has dropped a loaded file, so that its new files may hold the same rows."""
        gone = {self._root_of(path) for path in loaded if path not in self._live}
        return next((self._name(root) for root in map(self._root_of, new) if root and root in gone), None)

    def _delta_roots(self, found: Collection[str]) -> set[PurePosixPath]:
        if self._pattern in found:
            return set()
        paths = [path for path in found if format_by_extension(path) in (None, "parquet")]
        if not found and format_by_extension(self._pattern) in (None, "parquet"):
            # A partitioned table has no file where `table/*.parquet` looks.
            paths = [self._pattern]
        folders = sorted({parent for path in paths for parent in PurePosixPath(path).parents})
        return set(compress(folders, in_parallel(self._is_delta_table, folders)))

    def _is_delta_table(self, path: PurePosixPath) -> bool:
        """Raises for the folder of a table whose log Goldseam cannot read."""
        folder = self._folder.child(str(path))
        try:
            inside = folder.subfolders()
        except PermissionError:
            # A grant may cover the files and not the folders above them.
            return False
        if "_delta_log" in inside:
            return True
        metadata = folder.child("metadata").files() if "metadata" in inside else ()
        is_iceberg = any(".metadata.json" in entry.path for entry in metadata)
        if is_iceberg or ".hoodie" in inside:
            kind = "an Iceberg" if is_iceberg else "a Hudi"
            fault = f"is {kind} table, whose folder also keeps replaced and deleted rows. Have its rows exported"
            raise unreadable(self._name(path), fault)
        return False

    def _live_paths(self, root: PurePosixPath) -> Iterator[str]:
        from goldseam.lake.live_files import open_source_table

        table, fault = open_source_table(self._name(root), self._folder.child(str(root)))
        if fault and self._may_scan and str(root) == self._pattern:
            self.scanned = table
            return
        if fault:
            raise unreadable(
                f"The Delta table {self._name(root)}",
                f"{fault}, so its Parquet files do not give its rows. It can be read whole with `format: delta`, "
                "its folder as `path`, `mode: snapshot` and no `parquet_date_fix`",
            )
        for file in table.files:
            path = str(root / file.path)
            self._live[path] = table.schema, file.partition
            if is_named(path, self._pattern) or is_named(str(root / posixpath.basename(path)), self._pattern):
                yield path

    def _entry(self, root: PurePosixPath, path: str) -> Entry:
        if entry := self._folder.entry(path):
            return entry
        advice = "It is still being copied, or is damaged."
        raise LoadError(Code.RAW_UNREACHABLE, f"The Delta table {self._name(root)} lacks a file of its log. {advice}")

    def _root_of(self, path: str) -> PurePosixPath | None:
        parents = PurePosixPath(path).parents if self._roots else ()
        return next((parent for parent in parents if parent in self._roots), None)

    def _name(self, root: PurePosixPath) -> str:
        return self._folder.uri(str(root))
