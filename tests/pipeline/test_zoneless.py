from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

NOON = datetime(2026, 1, 1, 12)
CONTRACT = {"max_reject_ratio": 0.5, "timezone": "Europe/Berlin", "columns": {"id": "int", "at": "timestamp"}}


def save(lakehouse, name, **columns):
    pq.write_table(pa.table(columns), lakehouse.write(f"landing/{name}.parquet", b""))


def hours(lakehouse):
    return [(number, at.astimezone(UTC).hour) for number, at in lakehouse.rows("silver.t")]


def test_the_contracts_zone_moves_only_the_files_that_name_none(lakehouse):
    lakehouse.entity(CONTRACT, path="{date}/*.parquet")
    save(lakehouse, "2026-01-01/a", id=[1, 2**40], at=[NOON, NOON])
    save(lakehouse, "2026-01-01/b", id=[2], at=[NOON.replace(tzinfo=UTC)])
    lakehouse.run(1)
    assert hours(lakehouse) == [(1, 11), (2, 12)]
    assert lakehouse.rows("quarantine.t", "at") == [("2026-01-01 12:00:00",)]


def test_earlier_timestamps_keep_their_meaning_once_the_column_is_text(lakehouse):
    lakehouse.entity(CONTRACT, path="{date}.parquet")
    save(lakehouse, "2026-01-01", id=[1], at=[NOON])
    lakehouse.run(1)
    lakehouse.entity(CONTRACT, path="{date}.parquet", as_text=["at"])
    save(lakehouse, "2026-01-02", id=[2], at=["2026-01-01 12:00"])
    lakehouse.run(2)
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert hours(lakehouse) == [(1, 11), (2, 11)]
