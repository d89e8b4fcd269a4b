"""One property for every write mode: whatever is added, resent or removed, `apply` leaves what `from_scratch` gives."""

import random
from collections import Counter
from dataclasses import dataclass
from typing import get_args

import pyarrow as pa
import pytest

from goldseam.config.contract import WriteModeName
from goldseam.lake.lake import Lake
from goldseam.lake.staged_files import Layout, stage_files
from goldseam.lake.writer import Change, Writer
from goldseam.publish.base import Update, union
from goldseam.publish.registry import WRITE_MODES

COLUMNS = pa.schema([("id", pa.int64()), ("version", pa.int64()), ("value", pa.string())])
DAYS = [f"2026-01-0{day}" for day in range(1, 6)]


@dataclass
class Others:
    engine: object
    batches: dict

    def newest_id(self):
        return max(self.batches, default=None)

    def rows(self, *, batch_id=None, keys=None):
        chosen = [rows for each, rows in self.batches.items() if batch_id in (None, each)]
        same_key = self.engine.dialect.same(["id"], "b", "k")
        return [
            f"(SELECT b.* FROM {rows} AS b SEMI JOIN {keys} AS k ON {same_key})" if keys else rows for rows in chosen
        ]


def random_batch(engine, mode, chance, day):
    keys = [1, 2, 3, 4, 5] + ([] if mode.not_null else [None])
    rows = [
        {"id": chance.choice(keys), "version": chance.choice([1, 2, 3, None]), "value": chance.choice("abc"), "_n": n}
        for n in range(chance.randrange(7))
    ]
    sent = engine.stream_in(pa.Table.from_pylist(rows, COLUMNS.append(pa.field("_n", pa.int64()))).to_reader())
    reduced = mode.reduce(engine, sent, ["_n"])
    return engine.stage(f"SELECT *, '{day}' AS _batch_id, DATE '{day}' AS _snapshot_date FROM {reduced.rows} AS r")


def bag(engine, mode, rows):
    return Counter(engine.rows(f"SELECT {engine.dialect.names(mode.schema.names)} FROM {rows} AS r"))


def test_the_yaml_offers_every_write_mode():
    assert set(get_args(WriteModeName)) == set(WRITE_MODES)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", WRITE_MODES)
def test_applying_in_any_order_gives_the_table_from_scratch(engine, tmp_path, name, seed):
    chance, sql = random.Random(seed), engine.dialect
    mode = WRITE_MODES[name](
        COLUMNS, ("id",), ("version",) if seed % 2 else (), not_null=["id"] if seed % 4 < 2 else []
    )
    writer, layout = Writer(Lake(str(tmp_path), {}), {}, lambda: None), Layout(mode.schema)
    table, accepted = writer.create("silver.t", layout, "", {}), {}
    for _ in range(10):
        touched = chance.sample(DAYS, chance.choice([1, 1, 2]))
        added = {day: random_batch(engine, mode, chance, day) for day in touched if chance.random() < 0.75}
        removed = [day for day in touched if accepted.pop(day, None)]
        rewrite = mode.apply(engine, table, Update(added, removed, Others(engine, dict(accepted))))
        rows = f"SELECT * FROM {union(sql, mode.schema, rewrite.add)} AS r"
        table = writer.apply(table, Change(stage_files(engine, rows, layout) if rewrite.add else [], rewrite.remove))
        accepted |= added
        whole = accepted and mode.from_scratch(sql, mode.union(sql, accepted.values()), accepted)
        assert bag(engine, mode, table.relation(engine)) == (bag(engine, mode, whole) if whole else {})
