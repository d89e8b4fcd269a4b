"""A folder of delivered files, read through the files source and the DuckDB engine."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import pyarrow as pa

from goldseam.batch import Position
from goldseam.config.load import Load
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.engines.base import ArrowScan
from goldseam.formats.base import MALFORMED
from goldseam.formats.csv import blocks
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader
from goldseam.storage.folder import open_folder

_RECORDS_FROM = blocks._Blocks.records_from


@dataclass
class Table:
    header: tuple
    rows: list
    """A tuple of values for each row, or its text where it is malformed."""
    numbers: list
    fast: bool
    """No block of it was split in Python."""
    notes: str = ""


class Landing:
    def __init__(self, folder, engine):
        self.project = folder
        self.root = folder / "landing"
        self.root.mkdir()
        self.engine = engine

    def put(self, name, content="a\n1\n"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def source(self, path, *, now=None, opener=open_folder, **entity):
        connection = {"type": "files", "root": "landing"}
        load = Load(domain="D", source="S", connection=connection, entities={"e": {"path": str(path), **entity}})
        context = SourceContext(
            spec=entity_spec(Settings(), load, "e", "load.yml", ()),
            date=date(2026, 3, 4),
            now=now or datetime.now(UTC),
            root=self.project,
            scratch=Path(mkdtemp(dir=self.project)),
            open_folder=lambda location, options: opener(location, options or {}),
        )
        self.loader = Loader(context, self.engine)
        return self.loader

    def extract(self, path, **entity):
        source = self.source(path, **entity)
        return source.read(source.plan(Position()))

    def table(self, path, **entity):
        """One file's rows. Where Arrow splits them, the records that Python splits must agree."""
        extract = self.extract(path, **entity)
        (part,) = extract.parts
        table = self._scanned(part)
        with mock.patch.object(blocks._Parser, "_for_arrow", return_value=None) as asked:
            careful = list(part.scan.batches()) if isinstance(part.scan, ArrowScan) else []
        if asked.called:
            assert table.rows == _rows(part, pa.Table.from_batches(careful, part.scan.schema).to_pylist())
        table.notes = "\n".join(map(str, extract.notes))
        return table

    def csv(self, content, name="t.csv", contract=None, **read):
        self.put(name, content)
        return self.table(name, read=read, contract=contract)

    def _scanned(self, part):
        with mock.patch.object(blocks._Blocks, "records_from", autospec=True, side_effect=_RECORDS_FROM) as slow:
            query = f"SELECT * FROM {self.engine.scan(part.scan)} ORDER BY _row_number"
        records = self.engine.stream(query).read_all().to_pylist()
        return Table(part.header, _rows(part, records), [record["_row_number"] for record in records], not slow.called)


def _rows(part, records):
    return [record.get(MALFORMED) or tuple(record.values())[: len(part.header)] for record in records]
