"""What a table knows of its files after its own commits, and which of them a selection reads."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.engines.types import TIMESTAMP
from goldseam.lake import selection
from goldseam.lake.lake import Lake
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, stage_files
from goldseam.lake.writer import Change, Writer
from tests.support.spark import ONCE_ON_SPARK

VALUES = {
    ("name", pa.string()): ["a", "a/b %20=é.", "b", "it's", "z" * 40, "z" * 70, "😀"],
    ("n", pa.int64()): [-(2**63), 0, 1, 2**63 - 1],
    ("day", pa.date32()): [date(1800, 1, 1), date(2026, 1, 2), date(9999, 12, 31)],
    ("at", TIMESTAMP): [datetime(2026, 1, 1, 1, 2, 3, micro, UTC) for micro in (0, 1, 999_999)],
    ("amount", pa.decimal128(15, 6)): [Decimal("0.001000"), Decimal("-1.100000"), Decimal("999999999.999999")],
    ("is_on", pa.bool_()): [True, False],
}
SCHEMA = pa.schema(list(VALUES))


def history(tmp_path, engine, chance, partition_by, commits):
    """Yields the table after each of some commits that add and remove files."""
    writer, layout = Writer(Lake(str(tmp_path / "lake"), {}), {}, lambda: None), Layout(SCHEMA, partition_by)
    table = writer.create("gold.t", layout, "", {})
    for _ in range(commits):
        size = chance.choice([1, 1, 3])
        rows = pa.table([chance.choices([*each, None], k=size) for each in VALUES.values()], schema=SCHEMA)
        staged = stage_files(engine, f"SELECT * FROM {engine.stream_in(rows.to_reader())} AS r", layout)
        table = writer.apply(table, Change(staged, [file for file in table.files if chance.random() < 0.1]))
        yield table, writer.lake.open("gold.t")
        table = chance.choice([table, table, writer.lake.open("gold.t")])


@pytest.mark.parametrize("partition_by", [(), ("name", "n"), ("day", "amount", "is_on")])
def test_a_table_knows_its_files_after_a_commit_as_if_it_were_opened_again(tmp_path, engine, partition_by):
    def known(table):
        bounds = zip(*map(table.bounds, SCHEMA.names), strict=True)
        return table.row_count, dict(zip(table.logged_paths(), zip(table.files, bounds, strict=True), strict=True))

    for carried_on, opened in history(tmp_path, engine, random.Random(1), partition_by, 10):
        assert known(carried_on) == known(opened)


@ONCE_ON_SPARK
@pytest.mark.parametrize("most_listed", [1, 100], ids=["subqueries", "lists"])
def test_a_selection_has_exactly_the_matching_rows_and_its_removal_the_others(
    tmp_path, engine, engine_type, monkeypatch, most_listed
):
    monkeypatch.setattr(selection, "_MOST_LISTED", most_listed)
    chance, choices = random.Random(2), {name: each for (name, _), each in list(VALUES.items())[:2]}
    *_, (table, _) = history(tmp_path, engine, chance, (), 6)

    def rows_in(paths):
        return [row for path in paths for row in pq.ParquetFile(path).read(list(choices)).to_pylist()]

    def stored(files):
        return rows_in(table.folder.uri(file.path) for file in files)

    for _ in range(3 if engine_type == "spark" else 12):
        matches = [
            {name: chance.sample(choices[name], chance.randint(0, 4)) for name in chance.sample(list(choices), size)}
            for size in chance.choices([1, 2], k=chance.randint(1, 2))
        ]
        parts = {True: [], False: []}
        for row in stored(table.files):
            parts[any(all(row[name] in each[name] for name in each) for each in matches)].append(row)

        selected = engine.rows(f"SELECT name, n FROM {Selection(table, matches).relation(engine)} AS s")
        remove, kept = Selection(table, matches).removal(engine)
        left = stored(file for file in table.files if file not in remove) + rows_in(file.location for file in kept)

        assert sorted(map(repr, map(tuple, selected))) == sorted(repr(tuple(row.values())) for row in parts[True])
        assert sorted(map(repr, left)) == sorted(map(repr, parts[False]))
