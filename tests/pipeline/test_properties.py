"""Seeded sequences of loads, against `DeltaTable.merge`."""

import random

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

COLUMNS = {"id": {"type": "int", "required": False}, "seq": "int", "v": {"type": "int", "min": 0}}


def as_csv(rows):
    return " / ".join(["id,seq,v", *(",".join("" if cell is None else str(cell) for cell in row) for row in rows)])


@pytest.mark.parametrize("seed", [1, 2])
def test_the_upsert_agrees_with_deltalakes_merge(lakehouse, tmp_path, seed):
    chance = random.Random(seed)
    lakehouse.entity({"columns": COLUMNS, "key": ["id"], "order_by": "seq"})
    schema = pa.schema([(name, pa.int32()) for name in COLUMNS])
    write_deltalake(tmp_path / "oracle", schema.empty_table())
    # Enough days for small files to be folded together, and for a checkpoint.
    for day in range(1, 23):
        start = day * 10 if day < 19 else chance.randrange(150)
        keys = [*chance.sample(range(start, start + 10), 4), *([None] if day % 7 == 0 else [])]
        rows = [(key, chance.randrange(4), day) for key in keys]
        lakehouse.send(day, as_csv(rows))
        source = pa.table(list(zip(*rows, strict=True)), schema=schema)
        merge = DeltaTable(tmp_path / "oracle").merge(source, "(s.id IS NOT DISTINCT FROM t.id)", "s", "t")
        merge.when_matched_update_all("s.seq >= t.seq").when_not_matched_insert_all().execute()
    oracle = pa.table(DeltaTable(tmp_path / "oracle").scan()).to_pylist()
    assert set(lakehouse.rows("silver.t")) == {tuple(row.values()) for row in oracle}
    assert len(lakehouse.rows("silver.t")) == len(oracle)
    assert len(lakehouse.delta("silver.t").file_uris()) < 16
