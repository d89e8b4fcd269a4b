"""Without a key nothing merges a row that comes twice, so it lands once or the outcome says that it may be doubled."""

import gzip
import shutil
from datetime import UTC, datetime

import pytest

from tests.support.lakehouse import KEYED, Lakehouse

TASK = "Sales_Shop.t"
KEYLESS = {"columns": {"id": "long"}}


def declare(lakehouse, root, path, contract=KEYLESS, **keys):
    entity = {"path": path, "mode": "incremental", **({"contract": contract} if contract else {}), **keys}
    lakehouse.load({"t": entity}, connection={"type": "files", "root": root})


@pytest.mark.parametrize("contract", [KEYLESS, None])
@pytest.mark.parametrize(("root", "path"), [("landing/t", "*.csv"), (".", "landing/t/*.csv")])
def test_files_land_once_however_root_and_path_are_spelled(lakehouse, root, path, contract):
    declare(lakehouse, "landing", "t/*.csv", contract)
    lakehouse.send(1, "id / 1")
    lakehouse.send(2, "id / 2")
    declare(lakehouse, root, path, contract)
    assert lakehouse.send(3, "id / 3").status == "OK"
    assert lakehouse.send(1, "id / 10").status == "OK"
    declare(lakehouse, "landing", "t/*.csv", contract)
    lakehouse.run(3)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    assert lakehouse.run(3).status == "OK"
    assert sorted(int(id) for (id,) in lakehouse.rows("silver.t" if contract else "bronze.t")) == [2, 3, 10]


@pytest.mark.parametrize("write", ["merge", "replace"])
def test_respelling_does_not_throw_the_versions_of_a_key_together(lakehouse, write):
    declare(lakehouse, "landing", "t/*.csv", KEYED | {"write": write})
    for day in (1, 2, 3):
        last = lakehouse.send(day, f"id,v / 1,{day}")
    lakehouse.project.retract(TASK, last.batch_id, "test data")
    declare(lakehouse, "landing/t", "*.csv", KEYED | {"write": write})
    assert [lakehouse.run(4).status, lakehouse.run(4).status] == ["OK", "OK"]
    assert lakehouse.rows("silver.t") == [(1, 2)]


@pytest.mark.parametrize("change", ["copied", "changed as well"])
def test_files_that_come_again_under_other_names_are_suspect(lakehouse, change):
    declare(lakehouse, "landing", "t/*.csv")
    lakehouse.send(1, "id / 1")
    if change == "copied":
        shutil.copy(lakehouse.root / "landing/t/2026-01-01.csv", lakehouse.root / "landing/t/copy.csv")
    else:
        declare(lakehouse, "landing/t", "*.csv")
        lakehouse.deliver(1, "id / 1 / 2")
    [task] = lakehouse.run(2).tasks
    assert (task.code, "as t/2026-01-01.csv" in task.message) == ("RAW-SUSPECT", True)
    lakehouse.project.retract(TASK, task.batch_id, "doubled")
    assert (lakehouse.run(3).status, lakehouse.rows("silver.t")) == ("OK", [(1,)])


@pytest.mark.parametrize("contract", [KEYLESS, KEYLESS | {"key": ["id"]}], ids=["append", "merge"])
def test_another_file_of_the_same_name_under_a_new_root_is_suspect(lakehouse, contract):
    for year in (2025, 2026):
        lakehouse.write(f"{year}/january.csv", f"id\n{year}\n")
    declare(lakehouse, "2025", "*.csv", contract)
    lakehouse.run(1)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    declare(lakehouse, "2026", "*.csv", contract)
    [task] = lakehouse.run(2).tasks
    assert (task.code, "january.csv, read from another `root`" in task.message) == ("RAW-SUSPECT", True)
    shutil.copy(lakehouse.root / "2025/january.csv", lakehouse.root / "2026/january_2025.csv")
    assert (lakehouse.run(3).status, lakehouse.rows("silver.t")) == ("OK", [(2025,), (2026,)])


def test_a_resend_is_not_doubted_after_the_root_is_respelled_or_the_project_moved(tmp_path):
    here, there = Lakehouse(tmp_path / "here"), Lakehouse(tmp_path / "there")
    declare(here, "landing", "t/*.csv")
    here.send(1, "id / 1")
    here.close()
    shutil.copytree(here.root, there.root, dirs_exist_ok=True)
    declare(there, f"{there.root}/./landing/", "t/*.csv")
    assert (there.send(1, "id / 2").status, there.rows("silver.t")) == ("OK", [(2,)])
    there.close()


def test_a_feed_that_repeats_its_content_warns_once(lakehouse):
    declare(lakehouse, "landing", "t/*.csv")
    assert [lakehouse.send(day, "id / 1").status for day in range(1, 6)] == ["OK", "WARN", "OK", "OK", "OK"]


@pytest.mark.parametrize("modes", [("snapshot", "incremental"), ("incremental", "snapshot")])
@pytest.mark.parametrize(("contract", "code"), [(KEYLESS, "RAW-SUSPECT"), (KEYED, "NONE")])
def test_a_changed_mode_is_suspect_once_unless_a_key_merges_the_rows(lakehouse, modes, contract, code):
    paths = {"snapshot": "t/{date}.csv", "incremental": "t/*.csv"}
    lakehouse.deliver(2, "id,v / 2,2")
    declare(lakehouse, "landing", paths[modes[0]], contract, mode=modes[0])
    lakehouse.send(1, "id,v / 1,1")
    declare(lakehouse, "landing", paths[modes[1]], contract, mode=modes[1])
    assert [lakehouse.run(2).code, lakehouse.send(3, "id,v / 3,3").code] == [code, "NONE"]


@pytest.mark.parametrize(("form", "name"), [("%Y-%m", "2026-01"), ("%G-W%V", "2026-W02")])
def test_two_dates_that_name_one_file_are_suspect_until_the_write_mode_copes(lakehouse, form, name):
    lakehouse.entity(KEYLESS, path=f"{{date:{form}}}.csv")
    lakehouse.write(f"landing/{name}.csv", "id\n1\n")
    assert [lakehouse.run(day).code for day in (5, 5, 8)] == ["NONE", "NONE", "RAW-SUSPECT"]
    lakehouse.entity(KEYLESS | {"write": "replace"}, path=f"{{date:{form}}}.csv")
    lakehouse.project.rebuild("silver.t")
    assert (lakehouse.run(9).status, lakehouse.rows("silver.t")) == ("OK", [(1,)])


@pytest.mark.parametrize(
    ("files", "second"),
    [
        ({}, "RAW-SUSPECT"),
        ({"u.csv": "id\n2\n"}, "RAW-SUSPECT"),
        ({"t.csv": "id\n1\n2\n"}, "RAW-SUSPECT"),
        ({"t.csv": "id\n2\n"}, "NONE"),
    ],
)
def test_a_snapshot_that_still_has_the_last_ones_rows_is_suspect_unless_append_is_declared(lakehouse, files, second):
    lakehouse.write("landing/t.csv", "id\n1\n")
    codes = []
    for day, contract in enumerate([KEYLESS, KEYLESS, KEYLESS | {"write": "append"}], start=1):
        lakehouse.now = datetime(2026, 1, day, tzinfo=UTC)
        lakehouse.entity(contract, path="*.csv")
        codes.append(lakehouse.run().code)
        for name, text in files.items():
            lakehouse.write(f"landing/{name}", text)
    assert codes == ["NONE", second, "NONE"]


def test_a_loaded_file_that_is_packed_is_suspect(lakehouse):
    declare(lakehouse, "landing", "t/*.csv*")
    lakehouse.send(1, "id / 1")
    lakehouse.write("landing/t/2026-01-01.csv.gz", gzip.compress(b"id\n1\n"))
    assert lakehouse.run(2).code == "RAW-SUSPECT"
