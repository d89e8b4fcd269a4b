"""Large deliveries take shortcuts into bronze and silver, which must change no row."""

import random
import threading

import pyarrow as pa
import pytest

from goldseam.contracts import screening
from goldseam.engines import arrow
from goldseam.engines.arrow import write_parquet
from goldseam.engines.duckdb import engine as duckdb_engine

CONTRACT = {
    "key": ["id"],
    "order_by": "at",
    "max_reject_ratio": 1,
    "columns": {
        "id": "long",
        "price": {"type": "decimal(8,3)", "min": 0, "null_values": ["NA", "0", " x"]},
        "day": "date",
        "at": "timestamp",
        "name": {"type": "string", "max_length": 4},
        "twice": {"type": "decimal(9,3)", "sql": "price * 2"},
    },
    "expectations": {
        "cheap": {"sql": "price < 90", "on_violation": "keep"},
        "recent": {"sql": "day > DATE '2026-01-01'"},
    },
}
ODD = {
    "id": ["", " 7", "1e2", "x", "+3", "4.0", "4.5", "9" * 20],
    "price": ["", "NA", "0", " x", "-1", "1.2345", " 2.5", "(3)", "1e1", "99999999", "n/a", ".5"],
    "day": ["", "2026-02-30", "3 Feb 2026", "01/02/2026", "2026-01-05 10:00:00", " 2026-01-09"],
    "at": ["", "2026-01-01T10:00:00+02:00", "2026-01-01 24:00:00", "2026-01-01", "2026-01-01 10:00:00.1234567"],
    "name": ["", " a ", '""', "longer"],
}


def delivery(chance, keys):
    lines = ["id,price,day,at,name,unused"]
    for _ in range(300):
        row = {
            "id": str(chance.randrange(keys)),
            "price": f"{chance.randrange(100)}.{chance.randrange(1000):03}",
            "day": f"2026-01-{chance.randint(1, 28):02}",
            "at": f"2026-01-01 0{chance.randrange(3)}:00:00{chance.choice(['', 'Z', '+00', '.0+00:00'])}",
            "name": chance.choice("abc"),
        }
        row = {name: chance.choice(ODD[name]) if chance.random() < 0.03 else value for name, value in row.items()}
        lines += [",".join([*row.values(), "u"])] * (2 if chance.random() < 0.02 and keys < 1000 else 1)
    return lines


@pytest.fixture
def shortcuts(monkeypatch):
    """Switches them on for a delivery of any size; the list shows whether each screening held."""
    held, screen = [], screening.screen

    def watched(*arguments):
        result = screen(*arguments)
        held.append(result is not None)
        return result

    def switch_on():
        monkeypatch.setattr(screening, "WORTH_ROWS", 0)
        monkeypatch.setattr(screening, "screen", watched)
        return held

    return switch_on


def results(lakehouse, table, contract, days):
    lakehouse.load({table: {"path": "t/{date}.csv", "contract": contract}})
    tasks = [lakehouse.send(day, "\n".join(lines)) for day, lines in days]
    assert all(task.succeeded for task in tasks), [task.message for task in tasks]
    return {
        "messages": [task.message.replace(f"silver.{table}", "silver") for task in tasks],
        "counts": [(task.total_rows, task.rejected_rows, task.duplicate_rows) for task in tasks],
        "bronze": lakehouse.rows(f"bronze.{table}", *ODD, "_batch_id", "_row_number", "_malformed"),
        "silver": lakehouse.rows(f"silver.{table}", *contract["columns"], "_batch_id", "_snapshot_date"),
        "rejects": lakehouse.rows(f"quarantine.{table}", *ODD, "unused", "_batch_id", "_row_number", "_reasons"),
    }


@pytest.mark.parametrize(
    ("write", "keys"), [("merge", 200), ("merge", 10**9), ("append", 200)], ids=["repeated", "unique", "append"]
)
def test_screening_gives_the_same_rows_as_the_full_check(lakehouse, shortcuts, write, keys):
    chance = random.Random(keys)
    contract = {**CONTRACT, "write": write}
    if write == "append":
        del contract["key"], contract["order_by"]
    days = [(day, delivery(chance, keys)) for day in (1, 2, 1)]
    expected = results(lakehouse, "full", contract, days)
    held = shortcuts()
    assert results(lakehouse, "screened", contract, days) == expected
    assert held == [True] * 3
    assert len(expected["silver"]) > 100
    assert lakehouse.project.rebuild("silver.screened").tasks[0].succeeded
    assert lakehouse.rows("silver.screened") == lakehouse.rows("silver.full")


@pytest.mark.parametrize("keys", [{}, {"thousands_separator": "."}], ids=["undeclared", "declared"])
def test_a_european_delivery_of_several_files_is_screened_with_the_same_result(lakehouse, shortcuts, keys):
    chance = random.Random(5)
    at = {"type": "timestamp", "formats": ["%d.%m.%Y %H:%M"], "timezone": "Europe/Berlin"}
    contract = {
        "key": ["id"],
        "max_reject_ratio": 1,
        "columns": {"id": "int", "v": {"type": "decimal(9,3)", **keys}, "at": at},
    }
    amounts = ["1.234,50", "7,25", "12"] * 40 + ["1.234", "1,234", "2.5", "(3,5)", "n/a"]
    times = ["29.03.2026 06:30", "1.2.2026 0:05"] * 100 + [
        "29.03.2026 02:30",
        "25.10.2026 02:30",
        "25.10.2026 03:10",
        "31.02.2026 00:00",
    ]
    # Only the first file shows a decimal comma, and only in rows that are plain.
    files = {"a": [*amounts[:120], "1.234"], "b": ["12"] * 120 + ["1.234"], "c": amounts}
    for place, (name, values) in enumerate(files.items()):
        rows = (f'"{place * 1000 + n}";"{value}";"{chance.choice(times)}"\n' for n, value in enumerate(values))
        lakehouse.write(f"landing/t/{name}.csv", "id;v;at\n" + "".join(rows))

    def loaded(table):
        lakehouse.load({table: {"path": "t/*.csv", "contract": contract}})
        lakehouse.run().raise_if_failed()
        rejects = lakehouse.rows(f"quarantine.{table}", "_source_file", "_row_number", "_reasons")
        return lakehouse.rows(f"silver.{table}", "id", "v", "at"), rejects

    expected, held = loaded("full"), shortcuts()
    assert (loaded("screened"), held) == (expected, [True])
    assert (("t/a.csv", 121, "v.ambiguous") in expected[1]) == (not keys)


def test_one_decimal_comma_late_in_a_delivery_still_makes_its_dots_ambiguous(lakehouse, shortcuts, monkeypatch):
    held = shortcuts()
    monkeypatch.setattr(screening, "_SAMPLE_ROWS", 10)
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"v": "decimal(9,3)"}})
    lakehouse.send(1, " / ".join(["v,w", "1.234,a", *["7,a"] * 50, '"2,5",a']))
    assert held == [False]
    assert lakehouse.rows("quarantine.t", "v", "_reasons") == [("1.234", "v.ambiguous")]
    assert len(lakehouse.rows("silver.t")) == 51


def test_a_contracts_sql_never_fails_on_a_value_that_was_only_guessed(lakehouse, shortcuts):
    shortcuts()
    derived = {"type": "int", "sql": "CAST(CASE WHEN v IS NULL THEN 'none' ELSE '1' END AS INT)"}
    lakehouse.entity({"columns": {"v": "int", "d": derived}})
    assert lakehouse.send(1, " / ".join(["v", *["7"] * 50, "(3)"])).loaded_rows == 51
    assert (-3, 1) in lakehouse.rows("silver.t")


@pytest.mark.parametrize(
    ("kind", "sql"),
    [("string", "CAST(CAST(w AS INT) AS VARCHAR)"), ("int", "CAST(w AS INT)"), ("date", "CAST(w AS DATE)")],
    ids=["string", "int", "date"],
)
def test_a_derived_column_that_fails_on_a_plain_row_is_the_contracts_fault(lakehouse, shortcuts, kind, sql):
    shortcuts()
    lakehouse.entity({"columns": {"w": "string", "d": {"type": kind, "sql": sql}}})
    task = lakehouse.send(1, "w / x")
    assert (task.code, "silver.t is unchanged" in task.message) == ("CFG-INVALID-01", True)


def test_a_null_value_with_a_decimal_comma_makes_dots_ambiguous_too(lakehouse, shortcuts, monkeypatch):
    shortcuts()
    monkeypatch.setattr(screening, "_SAMPLE_ROWS", 10)
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"v": {"type": "decimal(9,3)", "null_values": ["-999,0"]}}})
    lakehouse.send(1, " / ".join(["v;w", "1.234;a", *["7;a"] * 50, "-999,0;a"]))
    assert lakehouse.rows("quarantine.t", "v", "_reasons") == [("1.234", "v.ambiguous")]
    assert lakehouse.rows("silver.t")[:2] == [(None,), (7,)]


def test_a_value_drawn_by_chance_is_the_one_that_was_checked(lakehouse, shortcuts):
    shortcuts()
    lot = {"type": "int", "sql": "CAST(floor(random() * 2) AS INT)", "max": 0}
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"v": "int", "lot": lot}})
    task = lakehouse.send(1, " / ".join(["v", *["7"] * 200]))
    assert lakehouse.rows("silver.t", "lot") == [(0,)] * (200 - task.rejected_rows)


def test_a_derived_clock_is_read_once_for_a_delivery(lakehouse, shortcuts):
    shortcuts()
    lakehouse.entity({"columns": {"v": "int", "seen": {"type": "timestamp", "sql": "now()"}}})
    assert lakehouse.send(1, " / ".join(["v", *["7"] * 50, "(3)"])).loaded_rows == 51
    assert len(set(lakehouse.rows("silver.t", "seen"))) == 1


def test_doubtful_rows_that_do_not_fit_in_memory_get_the_full_check(lakehouse, shortcuts, monkeypatch):
    held = shortcuts()
    monkeypatch.setattr(screening, "doubtful_rows", lambda *_: "SELECT list(i) FROM range(100000000) AS t(i)")
    lakehouse.settings(engine={"memory_limit": "128MB"})
    lakehouse.entity()
    task = lakehouse.send(1, "id,v / 1,1 / 2,-1")
    assert (held, task.loaded_rows, task.rejected_rows) == ([False], 1, 1)


@pytest.mark.parametrize(
    ("value", "rows"), [("", 80_000), (f'"{"x" * 40_000}"', 400)], ids=["short rows, many columns", "long rows"]
)
def test_landing_holds_little_in_memory_at_once(lakehouse, shortcuts, monkeypatch, value, rows):
    shortcuts()
    lakehouse.entity(None)
    lakehouse.send(1, " / ".join([",".join(f"c{place}" for place in range(60)), ",".join("1" * 60)]))
    sizes = [0]
    monkeypatch.setattr(arrow, "_GROUP_BYTES", 2_000_000)

    def measured(batches):
        before = pa.total_allocated_bytes()
        for batch in batches:
            sizes.extend([batch.get_total_buffer_size(), pa.total_allocated_bytes() - before])
            yield batch

    monkeypatch.setattr(duckdb_engine, "write_parquet", lambda rows, *rest: write_parquet(measured(rows), *rest))
    assert lakehouse.send(2, " / ".join(["c0,c1", *[f"1,{value}"] * rows])).loaded_rows == rows
    assert max(sizes) < 14_000_000
    assert lakehouse.sql("SELECT count(DISTINCT _row_number), max(_row_number) FROM bronze.t") == [(rows, rows)]


@pytest.mark.parametrize("header", ["id,v", '"id",v'], ids=["unquoted", "quoted"])
def test_a_ragged_row_deep_in_a_large_file_is_still_quarantined(lakehouse, shortcuts, monkeypatch, header):
    shortcuts()
    monkeypatch.setattr(arrow, "_GROUP_BYTES", 1)
    monkeypatch.setattr(duckdb_engine, "_FILE_BYTES", 1)
    lakehouse.entity()
    rows = [header, *(f"{number},{1:0250}" for number in range(10_000))]
    assert lakehouse.send(1, " / ".join(rows)).loaded_rows == 10_000
    assert len(lakehouse.delta("bronze.t").file_uris()) > 1
    assert lakehouse.rows("bronze.t", "_row_number", "id") == [(number + 1, str(number)) for number in range(10_000)]
    task = lakehouse.send(2, " / ".join([*rows, "1,2,3"]))
    assert (task.total_rows, lakehouse.rows("quarantine.t", "_row_number")) == (10_001, [(10_001,)])


@pytest.mark.parametrize("most", [1_000_000, 100_000], ids=["all hashes fit", "too many"])
@pytest.mark.parametrize("last", ["7, NULL, -0.0::DOUBLE", "7, 'x', 0", None])
def test_one_repeated_key_among_many_is_found(engine, monkeypatch, most, last):
    monkeypatch.setattr(duckdb_engine, "_BYTES_A_HASH", engine._memory // most)
    engine.bind("SELECT 1", "duckdb", {})
    rows = "SELECT i AS a, NULL::STRING AS b, 0::DOUBLE AS c FROM range(200000) AS t(i)" + (
        f" UNION ALL SELECT {last}" if last else ""
    )
    assert engine.may_repeat(f"({rows})", "abc") == (last is not None and "NULL" in last)


def test_an_interrupt_in_mid_stream_is_not_taken_for_a_bad_file(engine):
    rows = engine.stream("SELECT md5(CAST(i AS VARCHAR)) FROM range(1000000000) AS t(i)")
    rows.read_next_batch()
    threading.Thread(target=engine.interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        for _ in rows:
            pass
