"""Loads merge the small files of bronze and quarantine, and each batch can still be sent again."""

from goldseam.lake import compaction
from goldseam.lake.lake import Lake


def test_small_files_are_merged_without_changing_a_row(lakehouse, monkeypatch):
    monkeypatch.setattr(compaction, "_SMALL_FILES", 3)
    lakehouse.entity(path="t/*.csv", mode="incremental")
    for day in (1, 2, 3):
        lakehouse.deliver(day, f"id,v / {day},{day} / 9,-{day}")
        lakehouse.run(1)

    for table in (Lake(str(lakehouse.root / "lake"), {}).open(f"{schema}.t") for schema in ("bronze", "quarantine")):
        assert (len(table.files), next(table.log()).changes_rows) == (1, False)

    lakehouse.deliver(2, "id,v / 4,4")
    assert lakehouse.run(1).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (3, 3), (4, 4)]
    assert lakehouse.rows("quarantine.t", "v") == [("-1",), ("-3",)]
    assert lakehouse.rows("bronze.t", "v") == [("-1",), ("-3",), ("1",), ("3",), ("4",)]
