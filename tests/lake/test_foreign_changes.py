import os
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake


def add_foreign_rows(delta):
    write_deltalake(delta, pa.table(delta.scan()), mode="append")


def delete_a_row(delta):
    delta.delete("_batch_id = '2026-01-01'")


def lose_a_file(delta):
    os.remove(delta.file_uris()[0])


def delete_the_table(delta):
    shutil.rmtree(delta.table_uri.removeprefix("file://"))


@pytest.fixture
def loaded(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,-1")
    lakehouse.deliver(2, "id,v / 3,3")
    return lakehouse


@pytest.mark.parametrize("table", ["bronze.t", "silver.t", "quarantine.t"])
@pytest.mark.parametrize("change", [add_foreign_rows, delete_a_row, lose_a_file, delete_the_table])
def test_a_table_changed_behind_our_back_is_noticed_and_rebuild_restores_it(loaded, table, change):
    change(loaded.delta(table))
    task = loaded.run(2).tasks[0]
    assert (task.code, task.message.endswith(f"goldseam rebuild {table}")) == ("OPS-IDEMPOTENCY-01", True)
    rebuilt = loaded.project.rebuild(table)
    has_lost_rows = table == "bronze.t" and change in (lose_a_file, delete_the_table)
    assert rebuilt.status == ("WARN" if has_lost_rows else "OK")
    if has_lost_rows:
        assert rebuilt.message.endswith("goldseam run Sales_Shop.t --date 2026-01-01")
        assert loaded.project.rebuild("silver.t").failed
        assert loaded.run(1).status == "WARN"
    assert loaded.run(2).status == "OK"
    assert loaded.rows("bronze.t") == [("1", "1"), ("2", "-1"), ("3", "3")]
    assert (loaded.rows("silver.t"), loaded.rows("quarantine.t")) == ([(1, 1), (3, 3)], [("2", "-1")])


def test_another_tools_compaction_is_fine_and_batches_stay_replaceable(loaded):
    loaded.send(2, "id,v / 3,3 / 4,-4")
    for table in ("bronze.t", "silver.t", "quarantine.t"):
        loaded.delta(table).optimize.compact()
    assert loaded.send(1, "id,v / 5,5").status == "OK"
    assert (loaded.rows("silver.t"), loaded.rows("quarantine.t")) == ([(3, 3), (5, 5)], [("4", "-4")])


def test_a_lost_state_store_is_noticed_before_anything_is_written(loaded):
    loaded.project.close()
    shutil.rmtree(loaded.root / ".goldseam")
    version = loaded.delta("bronze.t").version()
    assert loaded.run(2).code == "CFG-STATE-01"
    assert loaded.delta("bronze.t").version() == version
