"""A folder of delivered files, read through the files source and the DuckDB engine."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa

from goldseam.batch import Position
from goldseam.config.load import Load
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.engines.arrow import CsvCopy, copied_batches
from goldseam.engines.base import Cause, CsvScan, EngineError
from goldseam.formats.base import MALFORMED
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader
from goldseam.storage.folder import open_folder


@dataclass
class Table:
    header: tuple
    rows: list
    """A tuple of values for each row, or its text where it is malformed."""
    numbers: list
    fast: bool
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
        """One file's rows. Where the engine reads it, the careful path must agree."""
        extract = self.extract(path, **entity)
        (part,) = extract.parts
        try:
            table = self._scanned(part)
        except EngineError as error:
            assert error.cause is Cause.DATA
            table = self._scanned(self.loader.reread(part))
        if table.fast:
            careful = self._scanned(self.loader.reread(part))
            assert (table.rows, table.numbers) == (careful.rows, careful.numbers)
        if isinstance(part.scan, CsvScan) and not part.scan.has_quotes:
            self._require_same_copy(part.scan, table)
        table.notes = "\n".join(map(str, extract.notes))
        return table

    def csv(self, content, name="t.csv", contract=None, **read):
        self.put(name, content)
        return self.table(name, read=read, contract=contract)

    def _require_same_copy(self, scan, table):
        schema = pa.schema([*((name, pa.string()) for name in scan.columns), ("_row_number", pa.int64())])
        try:
            rows = pa.Table.from_batches(copied_batches(CsvCopy(scan, scan.columns, {}), schema), schema).to_pylist()
        except EngineError as error:
            assert error.cause is Cause.DATA
            return
        assert [tuple(row.values()) for row in rows] == [
            (*row, n) for row, n in zip(table.rows, table.numbers, strict=True)
        ]

    def _scanned(self, part):
        query = f"SELECT * FROM {self.engine.scan(part.scan)} ORDER BY _row_number"
        records = self.engine.stream(query).read_all().to_pylist()
        rows = [record.get(MALFORMED) or tuple(record.values())[: len(part.header)] for record in records]
        return Table(part.header, rows, [record["_row_number"] for record in records], isinstance(part.scan, CsvScan))
