import errno
import os
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.batch import Position
from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.storage.folder import LocalFolder


def planned(landing, path, position=None, **entity):
    return landing.source(path, **entity).plan(position or Position())


def failure(action):
    with pytest.raises(LoadError) as caught:
        action()
    return caught.value


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("{date}.csv", ["2026-03-04.csv"]),
        ("./a/{date:%d-%m}.csv", ["a/04-03.csv"]),
        ("a/p*.csv", ["a/p2.csv", "a/p10.CSV"]),
        ("a/*", ["a/04-03.csv", "a/p2.csv", "a/p10.CSV"]),
        ("*/b/?.csv", ["a/b/x.csv"]),
        ("**/x.csv", ["a/b/x.csv", "x.csv"]),
        ("a/b", ["a/b/x.csv"]),
        ("a/**", ["a/04-03.csv", "a/b/x.csv", "a/p2.csv", "a/p10.CSV"]),
        ("a/p[0-9].csv", ["a/p2.csv"]),
        ("r [1].csv", ["r [1].csv"]),
        ("a/.*.csv", ["a/.x.csv"]),
        ("../landing/x.csv", ["../landing/x.csv"]),
    ],
)
def test_a_path_finds_its_data_files_and_no_others(landing, path, names):
    data = ["2026-03-04.csv", "x.csv", "r [1].csv", "r 1.csv", "a/04-03.csv", "a/p2.csv", "a/p10.CSV", "a/b/x.csv"]
    for name in [*data, "a/.x.csv", "a/~$x.xlsx", "a/_SUCCESS", "a/p3.csv.part", "a/_temporary/x.csv", ".git/x.csv"]:
        landing.put(name)
    assert list(planned(landing, path).files) == names


def test_absolute_paths_and_brackets_are_read(landing):
    landing.put("r 1.csv", "a\nother\n")
    assert landing.table(landing.put("r [1].csv")).rows == [("1",)]
    assert len(landing.extract(landing.root / "r*.csv").parts) == 2


def test_folders_that_a_glob_cannot_match_are_not_listed(landing):
    class Guarded(LocalFolder):
        def child(self, path):
            assert not path.startswith("archive")
            return super().child(path)

    landing.put("archive/1/x.csv")
    landing.put("2026/1/x.csv")
    plan = planned(landing, "20*/*/*.csv", opener=lambda location, options: Guarded(landing.root))
    assert list(plan.files) == ["2026/1/x.csv"]


def test_each_file_of_a_batch_has_its_own_header(landing):
    for name, content in {"1.csv": "a,b\n1,2", "2.txt": "b;a\n2;1", "3.tsv": "a\tb\tc\n1\t2\t3", "4.csv": ""}.items():
        landing.put(name, content)
    extract = landing.extract("*")
    assert [part.header for part in extract.parts] == [("a", "b"), ("b", "a"), ("a", "b", "c")]
    assert len(extract.files) == 4


def test_an_unknown_extension_needs_a_format(landing):
    landing.put("x.export")
    assert failure(lambda: landing.extract("x.export")).code == Code.CFG_INVALID
    assert landing.table("x.export", format="csv").rows == [("1",)]


def test_no_file_names_the_path_looked_for(landing):
    plan = planned(landing, "orders/{date}*.csv")
    assert not plan.files
    assert str(landing.root / "orders" / "2026-03-04*.csv") in plan.nothing


@pytest.mark.parametrize(
    ("marker", "files"),
    [
        ("in/{date}.ok", ["in/2026-03-04.ok"]),
        ("READY", ["READY"]),
        ("READY", ["in/READY"]),
        ("{file}.done", ["in/a.csv.done", "in/b.csv.done"]),
        ("flags/{stem}.ok", ["flags/a.ok", "flags/b.ok"]),
    ],
)
def test_a_snapshot_waits_for_every_marker(landing, marker, files):
    landing.put("in/a.csv")
    landing.put("in/b.csv")
    for name in files:
        plan = planned(landing, "in/*", ready_marker=marker)
        assert not plan.files
        assert name in plan.nothing
        landing.put(name, "")
    assert list(planned(landing, "in/*", ready_marker=marker).files) == ["in/a.csv", "in/b.csv"]


def test_a_young_file_holds_back_a_snapshot_but_only_itself_in_an_incremental_load(landing):
    os.utime(landing.put("old.csv"), (1e9, 1e9))
    landing.put("young.csv")
    snapshot = planned(landing, "*.csv", min_age="5m")
    assert not snapshot.files
    assert "young.csv is not ready" in snapshot.nothing
    assert list(planned(landing, "*.csv", min_age="5m", mode="incremental").files) == ["old.csv"]
    assert len(planned(landing, "*.csv", min_age="5m", now=datetime.now(UTC) + timedelta(minutes=6)).files) == 2


def test_an_incremental_load_goes_by_content_and_not_by_time(landing):
    replaced, touched = landing.put("replaced.csv"), landing.put("touched.csv")
    ledger = Position(landing.extract("*.csv", mode="incremental").files)
    assert "has been loaded" in planned(landing, "*.csv", ledger, mode="incremental").nothing

    before = replaced.stat()
    replaced.write_bytes(b"a\n2\n")
    os.utime(replaced, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(touched, (2e9, 2e9))
    os.utime(landing.put("backdated.csv"), (1e9, 1e9))
    assert list(planned(landing, "*.csv", ledger, mode="incremental").files) == ["backdated.csv", "replaced.csv"]


def test_a_file_replaced_after_planning_is_recorded_as_it_was_read(landing):
    landing.put("x.csv")
    source = landing.source("x.csv", mode="incremental")
    plan = source.plan(Position())
    landing.put("x.csv", "a\n22\n")
    assert source.read(plan).files == source.plan(Position()).files != plan.files


def test_a_replacement_that_is_not_ready_is_not_read(landing):
    os.utime(landing.put("x.csv"), (1e9, 1e9))
    source = landing.source("x.csv", min_age="5m")
    plan = source.plan(Position())
    landing.put("x.csv", "a\nhal")
    assert failure(lambda: source.read(plan)).code == Code.RAW_UNREACHABLE


def test_a_planned_file_that_has_vanished_fails_by_name(landing):
    path = landing.put("x.csv")
    source = landing.source("*.csv")
    plan = source.plan(Position())
    path.unlink()
    error = failure(lambda: source.read(plan))
    assert (error.code, "x.csv" in error.message) == (Code.RAW_EMPTY, True)


def test_a_file_that_grows_while_it_is_read_is_tried_again(landing):
    class Growing(LocalFolder):
        def fetch(self, paths, scratch):
            landing.put("x.csv", 'a\n1\n"hal')
            return super().fetch(paths, scratch)

    landing.put("x.csv")
    error = failure(lambda: landing.extract("x.csv", opener=lambda location, options: Growing(landing.root)))
    assert (error.code, "changed while" in error.message) == (Code.RAW_UNREACHABLE, True)


def test_a_change_during_the_engines_scan_is_found_afterwards(landing):
    landing.put("x.csv")
    source = landing.source("x.csv")
    extract = source.read(source.plan(Position()))
    source.confirm(extract)
    landing.put("x.csv", "a\n1\n2")
    assert failure(lambda: source.confirm(extract)).code == Code.RAW_UNREACHABLE


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (PermissionError(errno.EACCES, "Denied"), Code.RAW_DENIED),
        (OSError("no reply ?sig=secret"), Code.RAW_UNREACHABLE),
    ],
)
def test_a_stores_failure_gets_the_platforms_code(landing, error, code):
    def opener(location, options):
        raise error

    caught = failure(lambda: planned(landing, "x.csv", opener=opener))
    assert caught.code == code
    assert "secret" not in caught.message


def test_the_audits_of_several_files_are_all_kept(landing):
    for name in ("a.parquet", "b.parquet"):
        pq.write_table(pa.table({"day": pa.array([-300_000, 20_000], pa.date32())}), landing.root / name)
    extract = landing.extract("*.parquet", parquet_date_fix={"columns": ["day"], "action": "NULL"})
    assert pq.read_table(list(extract.audits))["column_name"].to_pylist() == ["day", "day"]
