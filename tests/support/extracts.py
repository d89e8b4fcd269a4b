"""One read of a sql, rest or python source, with the rows that it staged."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa
import pytest

from goldseam.batch import Position
from goldseam.codes.errors import LoadError
from goldseam.config.load import Load
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.formats.base import MALFORMED
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader
from goldseam.storage.folder import open_folder
from tests.support.formats import LocalEngine, staged_rows

DAY = date(2026, 3, 4)


@dataclass
class Taken:
    name: str
    table: pa.Table
    untyped: frozenset
    malformed: list
    cursor: str | None
    notes: str

    @property
    def rows(self):
        return list(zip(*(column.to_pylist() for column in self.table.columns), strict=True))

    @property
    def types(self):
        return self.table.schema.types

    @property
    def ids(self):
        return [int(value) for value in self.table["id"].to_pylist()] if self.table.num_rows else []


def context_for(root, connection, **entity):
    if "cursor" in entity:
        entity |= {"mode": "incremental", "contract": {"key": ["id"], "columns": {"id": "long"}}}
    load = Load(domain="D", source="S", connection=connection, entities={"e": entity})
    return SourceContext(
        spec=entity_spec(Settings(), load, "e", "load.yml", ()),
        date=DAY,
        now=datetime(2026, 12, 25, tzinfo=UTC),
        root=root,
        scratch=Path(mkdtemp(dir=root, prefix=".scratch")),
        open_folder=lambda location, options: open_folder(location, options or {}),
    )


def take(root, connection, since=None, **entity):
    source = Loader(context_for(root, connection, **entity), LocalEngine())
    extract = source.read(source.plan(Position(cursor=since)))
    notes = "\n".join(map(str, extract.notes))
    if not extract.parts:
        return Taken("", pa.table({}), frozenset(), [], extract.cursor, notes)
    (part,) = extract.parts
    staged = staged_rows(part)
    assert staged["_row_number"].to_pylist() == list(range(1, staged.num_rows + 1))
    table = staged.select(range(len(part.header))).rename_columns(part.header)
    malformed = staged[MALFORMED].drop_null().to_pylist() if MALFORMED in staged.column_names else []
    return Taken(part.name, table, part.untyped, malformed, extract.cursor, notes)


def failure_of(read, *arguments, **entity):
    with pytest.raises(LoadError) as raised:
        read(*arguments, **entity)
    return raised.value
