"""An increment that replaces rows of newer files says so, and a steady feed does not."""

import gzip

import pytest

from tests.support.lakehouse import KEYED

OK, SUSPECT = "NONE", "RAW-SUSPECT"
D1, D2, D3 = (f"2026-01-0{day}" for day in range(1, 4))
REPLACE, ORDERED = {"write": "replace"}, {"order_by": "seq"}


def codes(lakehouse, runs, contract=None):
    """Each run is its new files, with their rows of `id,v`. Every `seq` is the same."""
    columns = {"columns": KEYED["columns"] | {"seq": "int"}}
    lakehouse.entity(KEYED | columns | (contract or {}), path="**/*.csv*", mode="incremental")
    found = []
    for files in runs:
        for name, rows in files.items():
            content = ("id,v,seq\n" + "".join(f"{row},0\n" for row in rows.split())).encode()
            is_packed = name.endswith(".gz")
            lakehouse.write(
                f"landing/{name}{'' if is_packed else '.csv'}", gzip.compress(content) if is_packed else content
            )
        found.append(lakehouse.run(5).code)
    return found


STALE = {
    "corrected": (None, [{"a": "1,1 2,1"}, {"b": "1,2"}, {"a": "1,1 2,3"}]),
    "tied": (ORDERED, [{"a": "1,1 2,1"}, {"b": "1,2"}, {"a": "1,1 2,3"}]),
    "emptied": (REPLACE, [{"a": "1,1"}, {"b": "1,2"}, {"a": ""}]),
    "beside a new file": (None, [{"a": "1,1"}, {"b": "1,2"}, {"a": "1,1 2,3", "c": "3,3"}]),
    "corrected after a failure": (None, [{"a": "1,1"}, {"b": "1,2"}, {"a": "1,-1"}, {"a": "1,1 2,3"}]),
    "late": (None, [{"20260102/t": "1,2"}, {"20260101/t": "1,1"}]),
    "packed": (None, [{"a": "1,1"}, {"b": "1,2"}, {"a.csv.gz": "1,1"}]),
    "moved": (None, [{"in/a": "1,1"}, {"in/b": "1,2"}, {"done/a": "1,1"}]),
}


@pytest.mark.parametrize("case", STALE)
def test_an_older_file_that_replaces_newer_rows_is_suspect(lakehouse, case):
    contract, runs = STALE[case]
    found = codes(lakehouse, runs, contract)
    assert (found[-1], SUSPECT in found[:-1]) == (SUSPECT, False)


STEADY = {
    "overwritten": (REPLACE, [{"a": "1,1"}, {"a": "1,2"}, {"a": "1,1"}], [(1, 1)]),
    "growing": (None, [{D1: "1,1"}, {D1: "1,1 2,1", D2: "3,2"}, {D2: "3,2 1,2", D3: "2,3"}], [(1, 2), (2, 3), (3, 2)]),
    "other keys": (None, [{"a": "1,1 2,1"}, {"b": "1,1 3,2"}, {"a": "1,1 2,3"}], [(1, 1), (2, 3), (3, 2)]),
    "own rows": (None, [{D1: "1,1", D2: "2,2"}, {D1: "1,3", D3: "2,3"}], [(1, 3), (2, 3)]),
    "late, then the newest grows": (None, [{D2: "2,2"}, {D1: "1,1"}, {D2: "2,2 1,2"}], [(1, 2), (2, 2)]),
}


@pytest.mark.parametrize("case", STEADY)
def test_a_feed_that_replaces_no_newer_row_is_ok(lakehouse, case):
    contract, runs, rows = STEADY[case]
    assert (set(codes(lakehouse, runs, contract)), lakehouse.rows("silver.t", "id", "v")) == ({OK}, rows)


def test_files_that_are_overwritten_in_turn_are_doubted_only_in_their_first_round(lakehouse):
    runs = [{name: f"1,{at}"} for at, name in enumerate("ababa")]
    assert codes(lakehouse, runs) == [OK, OK, SUSPECT, OK, OK]


def test_retracting_brings_the_newer_rows_back_and_the_next_resend_is_doubted_too(lakehouse):
    assert codes(lakehouse, [{"a": "1,1"}, {"b": "1,2"}, {"a": "1,3"}], REPLACE)[-1] == SUSPECT
    lakehouse.project.retract("Sales_Shop.t", "2026-01-05.000003", "older")
    assert lakehouse.rows("silver.t", "id", "v") == [(1, 2)]
    assert codes(lakehouse, [{"a": "1,4"}], REPLACE) == [SUSPECT]


@pytest.mark.parametrize(("gone", "code", "value"), [("c", OK, 2), ("b", SUSPECT, 1)])
def test_after_a_reset_only_the_newer_files_that_do_not_follow_count(lakehouse, gone, code, value):
    codes(lakehouse, [{"a": "1,1", "z": "9,1"}, {"b": "1,2", "c": "2,2", "y": "8,2"}])
    for name in (gone, "z"):
        (lakehouse.root / f"landing/{name}.csv").unlink()
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert (lakehouse.run(5).code, lakehouse.rows("silver.t", "id", "v")[0]) == (code, (1, value))
