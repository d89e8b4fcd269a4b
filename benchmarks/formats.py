"""The same orders in each format, loaded to silver at a usual size and at ten times that, against plain CSV."""

import json
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import openpyxl
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.workload import forget_loads

_COLUMNS = {"id": "long", "day": "date", "amount": "decimal(12,2)", "currency": "string", "note": "string"}
_WIDTHS = {"id": 10, "day": 10, "amount": 10, "currency": 3, "note": 30}
_ORDERS = """
SELECT i AS id, DATE '2026-01-01' + CAST(i % 365 AS INTEGER) AS day, CAST(i % 99991 * 0.01 AS DECIMAL(12, 2)) AS amount,
    ['EUR', 'USD', 'GBP'][i % 3 + 1] AS currency, CASE WHEN i % 10 > 0 THEN 'Zoë, order ' || i END AS note
FROM range({rows}) AS numbers(i)
"""
_ROWS_IN_A_SHEET = 250_000


def _copy(query: str, options: str) -> Callable[[str, Path], object]:
    """Writes a query over `orders` with DuckDB."""
    return lambda orders, file: duckdb.execute(
        f"COPY (WITH orders AS ({orders}) {query}) TO $1 ({options})", [str(file)]
    )


def _lines(
    line: str, rows: str = "orders", around: tuple[str, str, str] = ("", "\n", "\n")
) -> Callable[[str, Path], None]:
    """Writes a line of SQL for each row. `around` is what stands before, between and after them."""

    def write(orders: str, file: Path) -> None:
        first, between, last = around
        with file.open("w", encoding="utf-8") as text:
            for place, batch in enumerate(_batches(f"WITH orders AS ({orders}) SELECT {line} FROM {rows}")):
                text.write((between if place else first) + between.join(batch[0].to_pylist()))
            text.write(last)

    return write


def _batches(query: str) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_stream(duckdb.connect().sql(query))


_csv = _copy("FROM orders", "FORMAT csv")


def _zip(orders: str, file: Path) -> None:
    _csv(orders, member := file.with_suffix(".csv"))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(member, member.name)
    member.unlink()


def _delta(orders: str, folder: Path) -> None:
    write_deltalake(folder, _batches(orders), partition_by=["currency"], mode="overwrite")


def _workbook(orders: str, file: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    [(rows,)] = duckdb.sql(f"SELECT count(*) FROM ({orders})").fetchall()
    sheets = [book.create_sheet() for _ in range(max(4, -(-rows // _ROWS_IN_A_SHEET)))]
    for sheet in sheets:
        sheet.append(list(_COLUMNS))
    for place, row in enumerate(_rows(orders)):
        sheets[place * len(sheets) // rows].append(row)
    book.save(file)


def _rows(orders: str) -> Iterator[tuple[Any, ...]]:
    for batch in _batches(orders):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


class _Format(NamedTuple):
    path: str
    write: Callable[[str, Path], object]
    keys: dict[str, Any]


_FORMATS = {
    "csv": _Format("orders.csv", _csv, {}),
    "escaped csv": _Format(
        "orders.csv",
        _lines(
            r"concat_ws(',', id, day, amount, currency, coalesce(replace(note, ',', '\,'), '\N'))",
            around=(",".join(_COLUMNS) + "\n", "\n", "\n"),
        ),
        {"read": {"escape": "\\"}},
    ),
    "zip": _Format("orders.zip", _zip, {}),
    "fixed": _Format(
        "orders.dat",
        _lines("printf('%010d%s%10s%s', id, day::TEXT, amount::TEXT, currency) || rpad(coalesce(note, ''), 30, ' ')"),
        {"format": "fixed", "read": {"widths": _WIDTHS}},
    ),
    "xml": _Format(
        "orders.xml",
        _lines(
            """format('<order id="{}"><day>{}</day><amount>{}</amount><currency>{}</currency><note>{}</note></order>',
            id, day::TEXT, amount::TEXT, currency, coalesce(note, ''))""",
            around=("<orders>\n", "\n", "\n</orders>\n"),
        ),
        {"records": "orders.order"},
    ),
    "nested json": _Format(
        "orders.json",
        _lines(
            "json_object('currency', currency, 'lines', list({id: id, day: day, amount: amount, note: note}))::TEXT",
            "orders GROUP BY id // 15, currency",
            ('{"orders": [\n', ",\n", "\n]}\n"),
        ),
        {"records": "orders.*.lines", "parent": {"currency": "currency"}},
    ),
    "jsonl": _Format("orders.jsonl", _copy("FROM orders", "FORMAT json"), {}),
    "parquet": _Format("orders.parquet", _copy("FROM orders", "FORMAT parquet"), {}),
    "delta": _Format("orders", _delta, {"format": "delta"}),
    "xlsx": _Format("orders.xlsx", _workbook, {"read": {"sheet": "*"}}),
}


def compare(folder: Path, rows: int, repeat: int) -> None:
    medians = []
    for size in (rows, rows * 10):
        print(f"formats: {size:,} rows")
        medians.append(
            in_turn({name: partial(_load, name, _generated(folder, name, size), size) for name in _FORMATS}, repeat)
        )
    usual, large = medians
    print("formats: ten times the rows, against the usual size")
    for name in _FORMATS:
        growth = large[name].peak_bytes / usual[name].peak_bytes
        print(f"  {name:12}{large[name].against(usual[name])}  (memory {growth:.2f}x)")
    judge("most times the time", max(large[name].seconds / usual[name].seconds for name in _FORMATS), at_most=12)
    judge("most GB of memory", max(each.peak_bytes for each in large.values()) / 1e9, at_most=1)


def _generated(folder: Path, name: str, rows: int) -> Path:
    """A project with the orders in one format. One that an earlier call finished is kept."""
    project, (path, write, keys) = folder / f"formats-{rows}" / name.replace(" ", "-"), _FORMATS[name]
    if not (project / "goldseam.yml").exists():
        for each in ("loads", "landing"):
            (project / each).mkdir(parents=True, exist_ok=True)
        write(_ORDERS.format(rows=rows), project / "landing" / path)
        entity = {"path": path, "contract": {"key": ["id"], "columns": _COLUMNS}, **keys}
        load = {"domain": "Sales", "source": "Shop", "connection": {"type": "files", "root": "landing"}}
        (project / "loads" / "orders.yml").write_text(json.dumps(load | {"entities": {"orders": entity}}))
        (project / "goldseam.yml").write_text("")
    return project


def _load(name: str, project: Path, rows: int) -> Measurement:
    forget_loads(project)
    run = measure(goldseam(project, "run", "--json"))
    summary = f"SELECT count(*), sum(hash({', '.join(_COLUMNS)})) FROM"
    files = DeltaTable(project / "lake" / "silver" / "orders").file_uris()
    found = duckdb.execute(f"{summary} read_parquet($1)", [files]).fetchall()
    require_counts(name, found, duckdb.sql(f"{summary} ({_ORDERS.format(rows=rows)})").fetchall())
    forget_loads(project)
    return run
