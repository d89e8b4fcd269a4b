"""A sample file's rows in an engine, and the queries that drafting asks of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa

from goldseam.batch import Position, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Note
from goldseam.config.contract import Contract
from goldseam.config.load import Load
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.contracts.inputs import Landed, as_sent
from goldseam.contracts.rules import typed_rows
from goldseam.engines.base import Cause, CsvScan, Engine, EngineError, Relation
from goldseam.formats.base import MALFORMED, Part
from goldseam.formats.registry import format_by_extension
from goldseam.pipeline.bronze_rows import sent_file
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader
from goldseam.storage.folder import open_folder

_SHAPES = 1_000
_TRIALS_PER_QUERY = 10


@dataclass(frozen=True)
class Sample:
    engine: Engine
    header: tuple[str, ...]
    notes: tuple[Note, ...]
    rows: Relation
    """The well-formed rows. The header's columns are `c0`, `c1` and so on."""
    malformed: int
    ends_in_total: bool
    sent: SentFile
    delimiter: str | None = None
    """Between the fields of a CSV file. A semicolon hints at decimal commas."""
    is_typed: bool = False
    """The file declares its columns' types, as Parquet does."""

    @cached_property
    def schema(self) -> pa.Schema:
        return self.engine.schema(f"SELECT * FROM {self.rows} AS sample")

    @cached_property
    def count(self) -> int:
        return int(self.engine.rows(f"SELECT count(*) FROM {self.rows} AS sample")[0][0])

    def examples(self, place: int) -> list[str]:
        """Returns the least and greatest value of each shape, such as `99.9`, so that rare spellings are seen."""
        shape = self.engine.dialect.substitute("value", r"\d", "9")
        query = f"SELECT min(value), max(value) FROM {self._values(place)} GROUP BY {shape}"
        found = self.engine.rows(f"{query} ORDER BY count(*) DESC, 1 LIMIT {_SHAPES}")
        return sorted({value for pair in found for value in pair})

    def is_unique(self, place: int) -> bool:
        return bool(self.engine.rows(f"SELECT count(DISTINCT value) FROM {self._values(place)}") == [(self.count,)])

    def rejects(self, trials: Sequence[tuple[int, dict[str, object]]]) -> list[int]:
        """Counts the rows that a load would reject, for each trial of a column's place and contract keys."""
        counts: list[int] = []
        for first in range(0, len(trials), _TRIALS_PER_QUERY):
            group = {f"t{number}": trial for number, trial in enumerate(trials[first : first + _TRIALS_PER_QUERY])}
            contract = Contract.model_validate({"columns": {name: keys for name, (_, keys) in group.items()}})
            fields = {name: self.schema.field(place) for name, (place, _) in group.items()}
            inputs = {name: as_sent(self.engine.dialect, f, self.sent.column(f.name)) for name, f in fields.items()}
            landed = Landed(self.rows, self.schema, inputs)
            typed = typed_rows(self.engine, contract.resolved(), landed, "duckdb")
            tallies = ", ".join(f"count(CASE WHEN _reasons LIKE '%{name}.%' THEN 1 END)" for name in group)
            counts += self.engine.rows(f"SELECT {tallies} FROM ({typed}) AS typed")[0]
        return counts

    def _values(self, place: int) -> str:
        sql = self.engine.dialect
        value = sql.trimmed(sql.as_text(f"c{place}", self.schema.field(place).type))
        return f"(SELECT {value} AS value FROM {self.rows} AS sample) AS trimmed WHERE value <> ''"


def read_sample(engine: Engine, file: Path, entity: dict[str, object], scratch: Path) -> Sample:
    """Reads the file as a load with these entity keys would."""
    keys = {"connection": {"type": "files"}, "entities": {"sample": {"path": file.name, **entity}}}
    load, now = Load.model_validate({"domain": "sample", "source": "sample", **keys}), datetime.now(UTC)
    spec, own = entity_spec(Settings.model_validate({}), load, "sample", file.name, ()), Path(mkdtemp(dir=scratch))
    context = SourceContext(spec, now.date(), now, file.parent, own, lambda at, options: open_folder(at, options or {}))
    source = Loader(context, engine)
    plan = source.plan(Position())
    extract = source.read(plan)
    if not extract.parts or not extract.parts[0].header:
        raise LoadError(Code.RAW_EMPTY, plan.nothing or f"{file.name} is empty, so there is nothing to draft from.")
    part = extract.parts[0]
    try:
        staged = _staged(engine, part)
    except EngineError as error:
        if error.cause is not Cause.DATA or not isinstance(part.scan, CsvScan):
            raise
        staged = _staged(engine, source.reread(part))
    [(malformed,)] = engine.rows(f"SELECT count({MALFORMED}) FROM {staged}")
    by_place = replace(part, header=tuple(f"c{place}" for place in range(len(part.header))))
    rows = f"(SELECT * FROM {staged} WHERE {MALFORMED} IS NULL)"
    sample = Sample(engine, part.header, extract.notes, rows, malformed, extract.ends_in_total, sent_file(by_place))
    delimiter = part.scan.delimiter if isinstance(part.scan, CsvScan) else None
    return replace(sample, delimiter=delimiter, is_typed=format_by_extension(file.name) == "parquet")


def sheet_with_the_table(workbook: Path) -> str | None:
    """Returns the tallest sheet's name, if the first sheet is no table but a cover or a note."""
    from goldseam.formats.workbooks.sheets import open_workbook

    with open_workbook(workbook.name, workbook) as book:
        first = book.sheet(*book.named(None)).cells
        if first.height > 1 and first.width > 1:
            return None
        heights = {name: height for name in book.visible if (height := book.sheet(name).cells.height) > first.height}
    return max(heights, key=heights.__getitem__, default=None)


def _staged(engine: Engine, part: Part) -> Relation:
    sql, rows = engine.dialect, engine.scan(part.scan)
    names = engine.schema(f"SELECT * FROM {rows} AS part").names
    columns = "".join(f"{sql.name(name)} AS c{place}, " for place, name in enumerate(names[: len(part.header)]))
    malformed = MALFORMED if MALFORMED in names else sql.cast("NULL", pa.string())
    return engine.stage(
        f"SELECT {columns}'' AS _source_file, _row_number, {malformed} AS {MALFORMED} FROM {rows} AS part"
    )
