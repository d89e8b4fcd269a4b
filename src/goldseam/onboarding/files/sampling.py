"""A sample's rows in an engine, read as a load would read them, and the queries that drafting asks of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

import pyarrow as pa

from goldseam.batch import Position, SentColumn, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Note
from goldseam.config.contract import Contract
from goldseam.config.load import Load
from goldseam.config.names import column_names, normalize
from goldseam.config.read_options import ReadOptions
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec
from goldseam.contracts.inputs import Landed, as_sent
from goldseam.contracts.rules import typed_rows
from goldseam.engines.base import Engine, Relation
from goldseam.formats import archives
from goldseam.formats.base import MALFORMED, FormatOptions, InputFile, Part
from goldseam.formats.csv.layout import find_layout
from goldseam.formats.csv.text import plain_text
from goldseam.formats.file_names import columns_named_in
from goldseam.formats.registry import format_by_extension
from goldseam.onboarding.files.outline import Outline
from goldseam.pipeline.bronze_rows import sent_file
from goldseam.sources.base import Extract, SourceContext
from goldseam.sources.files.listing import find
from goldseam.sources.loader import Loader
from goldseam.storage.folder import LocalFolder, open_folder

_SHAPES = 1_000
_TRIALS_PER_QUERY = 10
_COLUMNS_COMPARED = 30
_FIGURES = r"^\W{0,3}\d"
_WORDS = r"^\D*\pL{3}\D*$"


@dataclass(frozen=True)
class Sample:
    engine: Engine
    header: tuple[str, ...]
    notes: tuple[Note, ...]
    rows: Relation
    """The well-formed rows. The header's columns are `c0`, `c1` and so on."""
    malformed: int
    sent: SentFile
    format: str
    delimiter: str | None = None
    """Between the fields of a CSV file. A semicolon hints at decimal commas."""
    is_typed: bool = False
    """The file declares its columns' types, as Parquet does."""
    is_1904: bool = False
    """A workbook counts its days from 1904."""
    parts: int = 1
    """How many files or sheets it has."""
    lacked: frozenset[int] = frozenset()
    """The places of the columns that some of them, or some records, lack in whole or in part."""
    from_folders: frozenset[int] = frozenset()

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

    def is_nested(self, openings: str) -> bool:
        """Tells whether all values are JSON that starts with one of these brackets."""
        return all(each[0] in openings for place in range(len(self.header)) for each in self.examples(place))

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

    def odd_rows(self) -> list[int]:
        """Returns the numbers of the first rows that have words where others have figures, or that trail off."""
        sql, places = self.engine.dialect, range(min(len(self.header), _COLUMNS_COMPARED))
        cells = [sql.trimmed(sql.as_text(f"c{at}", self.schema.field(at).type)) for at in places]
        figures = [f"regexp_matches({cell}, {sql.text(_FIGURES)})" for cell in cells]
        tallies = ", ".join(f"count(CASE WHEN {each} THEN 1 END)" for each in figures)
        [counts] = self.engine.rows(f"SELECT {tallies} FROM {self.rows} AS sample")
        words = [
            f"CASE WHEN regexp_matches({cell}, {sql.text(_WORDS)}) AND lower({cell}) <> 'null' THEN 1 ELSE 0 END"
            for cell, count in zip(cells, counts, strict=True)
            if count * 2 > self.count
        ]
        filled = " + ".join(f"CASE WHEN {cell} <> '' THEN 1 ELSE 0 END" for cell in cells)
        trails_off = f"({filled}) * 3 <= min({filled}) OVER above AND _row_number > max(_row_number) OVER part - 3"
        windows = "part AS (PARTITION BY _source_file), "
        windows += "above AS (part ORDER BY _row_number ROWS BETWEEN 9 PRECEDING AND 3 PRECEDING)"
        is_odd = f"{' + '.join(words) or 0} > 1 OR ({trails_off})"
        query = f"SELECT _row_number FROM {self.rows} AS sample WINDOW {windows} QUALIFY {is_odd} ORDER BY 1 LIMIT 5"
        return [number for (number,) in self.engine.rows(query)]

    def of(self, columns: Mapping[str, str]) -> "Sample":
        """Returns a sample whose header is the keys of `columns`, and whose values are their SQL."""
        selected = "".join(f"{sql} AS c{place}, " for place, sql in enumerate(columns.values()))
        rows = f"(SELECT {selected}_source_file, _row_number, {MALFORMED} FROM {self.rows} AS sample)"
        return replace(self, header=tuple(columns), rows=rows, sent=SentFile((tuple(columns),)))


@dataclass(frozen=True)
class Sampler:
    """Reads the files below a root by an outline's keys."""

    MOST_FILES = 100

    engine: Engine
    root: Path
    scratch: Path

    def files(self, outline: Outline) -> list[str]:
        return [entry.path for entry in find(LocalFolder(self.root), str(outline.keys["path"]))]

    def first_file(self, outline: Outline) -> InputFile:
        """Returns the first of the files that is not empty."""
        paths = self.files(outline)
        path = next((path for path in paths if (self.root / path).stat().st_size), paths[0])
        options = FormatOptions(
            format=str(outline.keys.get("format", "")) or None,
            read=ReadOptions.model_validate(outline.read),
            records=str(outline.keys.get("records", "")) or None,
            table=outline.name,
        )
        return InputFile(path, LocalFolder(self.root), path, options, self.engine, Path(mkdtemp(dir=self.scratch)))

    def first_member(self, outline: Outline) -> InputFile:
        """Returns the first file, or what it holds if it is an archive."""
        file = self.first_file(outline)
        any_format = replace(file, options=replace(file.options, format=file.options.format or "csv"))
        if not archives.is_archive(any_format):
            return file
        return replace(next(archives.unpacked(any_format), file), options=file.options)

    def headers(self, outline: Outline) -> dict[str, tuple[str, ...]]:
        return {part.name: part.header for part in self._extract(outline).parts}

    def read(self, outline: Outline) -> Sample:
        """Reads the files as one table, whose columns are matched by name."""
        extract = self._extract(outline)
        parts = [part for part in extract.parts if part.header]
        if not parts:
            raise LoadError(Code.RAW_EMPTY, f"{outline.keys['path']} is empty, so there is nothing to draft from.")
        titles: dict[str, str] = {}
        for part in parts:
            titles = titles | {
                n: t for n, t in zip(column_names(part.header), part.header, strict=True) if n not in titles
            }
        places = {name: place for place, name in enumerate(titles)}
        placed = [replace(part, header=tuple(f"c{places[n]}" for n in column_names(part.header))) for part in parts]
        tables = " UNION ALL BY NAME ".join(f"SELECT * FROM {_staged(self.engine, part)}" for part in placed)
        columns = "".join(f"c{place}, " for place in places.values())
        every = f"(SELECT {columns}_source_file, _row_number, {MALFORMED} FROM ({tables}) AS parts)"
        [(malformed,)] = self.engine.rows(f"SELECT count({MALFORMED}) FROM {every} AS parts")
        whole = [_fields_of(part) for part in placed]
        given = {normalize(each.name) for each in columns_named_in(PurePosixPath(parts[0].name).parent)}
        sample = Sample(
            self.engine,
            tuple(titles.values()),
            extract.notes,
            f"(SELECT * FROM {every} AS parts WHERE {MALFORMED} IS NULL)",
            malformed,
            _sent(placed),
            str(outline.keys.get("format", "")),
            parts=len(parts),
            lacked=frozenset(at for at in places.values() if _is_lacked([each.get(f"c{at}") for each in whole])),
            from_folders=frozenset(place for name, place in places.items() if name in given),
        )
        return (
            replace(sample, is_typed=True)
            if sample.format == "delta"
            else _described(sample, self.first_member(outline))
        )

    def _extract(self, outline: Outline) -> Extract:
        """Reads at most `MOST_FILES` files, spread from the first to the last."""
        entity = {key: value for key, value in outline.entity.items() if key != "mode"}
        keys = {"domain": "sample", "source": "sample", "connection": {"type": "files"}}
        load, now = Load.model_validate({**keys, "entities": {outline.name: entity}}), datetime.now(UTC)
        spec, own = (
            entity_spec(Settings.model_validate({}), load, outline.name, "sample", ()),
            Path(mkdtemp(dir=self.scratch)),
        )
        context = SourceContext(
            spec, now.date(), now, self.root, own, lambda at, options: open_folder(at, options or {})
        )
        source = Loader(context, self.engine)
        plan = source.plan(Position())
        files = list(plan.files.items())
        spread = dict([*files[:: len(files) // self.MOST_FILES + 1], *files[-1:]])
        return source.read(replace(plan, files=spread))


def _described(sample: Sample, file: InputFile) -> Sample:
    """Adds what the first file tells of the way in which values are written."""
    found = sample.format or format_by_extension(file.name) or ""
    sample = replace(sample, format=found, is_typed=found == "parquet")
    if found in ("csv", "tsv") and (layout := find_layout(plain_text(file), file.options)):
        return replace(sample, delimiter=layout.delimiter)
    if found == "excel":
        from goldseam.formats.workbooks.sheets import open_workbook

        with open_workbook(file.name, file.local) as book:
            return replace(sample, is_1904=book.sheet(*book.named(None)).corrections.is_1904)
    return sample


def _fields_of(part: Part) -> dict[str, str]:
    """Returns the columns that all of a part's records have, each with its type if that is a struct."""
    types = part.scan.schema.types
    structs = {place: str(kind) for place, kind in enumerate(types) if pa.types.is_struct(kind)}
    return {name: structs.get(place, "") for place, name in enumerate(part.header) if place not in part.sparse}


def _is_lacked(sent: Sequence[str | None]) -> bool:
    return None in sent or len(set(sent)) > 1


def _sent(parts: Sequence[Part]) -> SentFile:
    columns: dict[str, SentColumn] = {}
    for column in (column for part in parts for column in sent_file(part).columns):
        if column.name not in columns or column.has_fractions:
            columns[column.name] = column
    return SentFile((tuple(columns),), tuple(columns.values()))


def _staged(engine: Engine, part: Part) -> Relation:
    sql, rows = engine.dialect, engine.scan(part.scan)
    names = engine.schema(f"SELECT * FROM {rows} AS part").names
    columns = "".join(f"{sql.name(name)} AS {place}, " for place, name in zip(part.header, names, strict=False))
    malformed = MALFORMED if MALFORMED in names else sql.cast("NULL", pa.string())
    source = f"{sql.text(part.name)} AS _source_file"
    return engine.stage(f"SELECT {columns}{source}, _row_number, {malformed} AS {MALFORMED} FROM {rows} AS part")
