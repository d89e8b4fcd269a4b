"""Reads one delivered file as the files source would, and scans it with DuckDB."""

import io
import tempfile
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.batch import Position
from goldseam.codes.doubts import doubts_among
from goldseam.codes.errors import LoadError
from goldseam.config.common import EngineConfig
from goldseam.config.load import Load
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.engines.arrow import numbered
from goldseam.engines.base import ArrowScan
from goldseam.engines.duckdb.engine import DuckDbEngine
from goldseam.formats.base import Part
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader
from goldseam.storage.folder import open_folder


class LocalEngine:
    """As much of an engine as reading needs, which spares starting one."""

    share = staticmethod(str)

    def reach(self, folder, paths):
        return [folder.uri(path) for path in paths]


@dataclass
class Landed:
    part: Part | None
    table: pa.Table | None
    notes: str = ""
    audit: list | None = None

    @property
    def header(self):
        return list(self.part.header)

    @property
    def columns(self):
        return self.table.columns[: len(self.header)]

    @property
    def rows(self):
        return list(zip(*(column.to_pylist() for column in self.columns), strict=True))

    @property
    def malformed(self):
        return self.table["_malformed"].to_pylist() if "_malformed" in self.table.column_names else []

    def column(self, name):
        return self.table.column(self.header.index(name)).to_pylist()


def context_for(root, scratch, **entity):
    load = {"domain": "D", "source": "S", "connection": {"type": "files", "root": "."}}
    load = Load.model_validate({**load, "entities": {"orders": {"path": "*", **entity}}})
    now = datetime(2026, 12, 25, tzinfo=UTC)
    spec = entity_spec(Settings(), load, "orders", "loads/s.yml", ())
    return SourceContext(spec, now.date(), now, root, scratch, lambda location, _: open_folder(location, {}))


def scanned(part, scratch):
    engine = DuckDbEngine(EngineConfig(), Path(tempfile.mkdtemp(dir=scratch)))
    try:
        return Landed(part, engine.stream(f"SELECT * FROM {engine.scan(part.scan)} ORDER BY _row_number").read_all())
    finally:
        engine.close()


def land(path, **entity):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        loader = Loader(context_for(path.parent, scratch, path=path.name, **entity), LocalEngine())
        extract = loader.read(loader.plan(Position()))
        landed = scanned(extract.parts[0], scratch) if extract.parts else Landed(None, None)
        landed.notes = "\n".join(map(str, extract.notes))
        landed.audit = pq.read_table(list(extract.audits)).to_pylist() if extract.audits else None
        return landed


def refusal(path, code, **entity):
    """The message with which a file is refused."""
    with pytest.raises(LoadError) as raised:
        land(path, **entity)
    assert raised.value.code == code, raised.value.message
    return raised.value.message


@dataclass
class Staged:
    """The rows of formats that stage them, read without an engine."""

    records: list
    malformed: list
    doubts: list

    @property
    def rows(self):
        return [tuple(record.values()) for record in self.records]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, method)
    return content.getvalue()


@contextmanager
def extracted(path, **entity):
    with tempfile.TemporaryDirectory() as folder:
        loader = Loader(context_for(path.parent, Path(folder), path=path.name, **entity), LocalEngine())
        yield loader.read(loader.plan(Position()))


def staged_rows(part):
    """A staged part's rows with their numbers, read without an engine."""
    if isinstance(part.scan, ArrowScan):
        return numbered(part.scan).read_all()
    return pq.read_table([file.path for file in part.scan.files], schema=part.scan.schema)


def read(path, **entity):
    with extracted(path, **entity) as extract:
        found = Staged([], [], list(doubts_among(extract.notes)))
        for part in extract.parts:
            for row in staged_rows(part).to_pylist():
                found.records.append(dict(zip(part.header, map(row.get, part.scan.schema.names), strict=False)))
                found.malformed += filter(None, [row.get("_malformed")])
        return found
