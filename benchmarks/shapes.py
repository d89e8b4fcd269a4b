"""The same orders in the shapes that people send: against a plain copy of each file, and the peers that can read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from shutil import rmtree

import duckdb

from benchmarks.floor import copy_to_parquet
from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.peers import Peer
from benchmarks.workload import BAD, CONTRACT, DAYS, data_files, forget_loads, write_orders, write_project

_NUMBER = "TRY_CAST(amount AS DECIMAL(12, 2))"
# Most amounts need a thousands separator.
_TYPED = f"""
SELECT * REPLACE (
    order_id::BIGINT AS order_id, customer_id::BIGINT AS customer_id, order_date::DATE AS order_date,
    quantity::INT AS quantity, (updated_at || 'Z')::TIMESTAMPTZ AS updated_at,
    CASE WHEN {_NUMBER} > 0 THEN ({_NUMBER} * 11)::DECIMAL(12, 2) ELSE {_NUMBER} END AS amount
), {BAD} AS is_bad FROM read_csv('{{path}}', all_varchar = true)"""
_GROUPED = "format('{:,.2f}', amount::DOUBLE)"
_ISO = "coalesce(amount::VARCHAR, 'n/a') AS amount, updated_at::TIMESTAMP::VARCHAR AS updated_at"


@dataclass(frozen=True)
class Shape:
    file: str
    spelled: str = _ISO
    """The columns that are written in a way of their own."""
    options: str = "FORMAT csv"
    columns: dict[str, dict[str, object]] = field(default_factory=dict)
    """What the contract declares about them."""
    last_line: str = ""


SHAPES = {
    "plain": Shape("orders.csv"),
    "gzip": Shape("orders.csv.gz", options="FORMAT csv, COMPRESSION gzip"),
    "american": Shape(
        "orders.csv",
        f"strftime(order_date, '%m/%d/%Y') AS order_date, coalesce({_GROUPED}, 'n/a') AS amount, "
        "strftime(updated_at, '%Y-%m-%dT%H:%M:%SZ') AS updated_at",
        columns={"order_date": {"formats": ["%m/%d/%Y"]}, "amount": {"thousands_separator": ","}},
    ),
    "short-row": Shape("orders.csv", last_line="-1,7,2025-03-01\n"),
    "european": Shape(
        "orders.csv",
        "strftime(order_date, '%d.%m.%Y') AS order_date, "
        f"coalesce(translate({_GROUPED}, ',.', '.,'), 'n/a') AS amount, "
        "strftime(timezone('Europe/Berlin', updated_at), '%d.%m.%Y %H:%M:%S') AS updated_at",
        "FORMAT csv, DELIMITER ';', FORCE_QUOTE *",
        {
            "order_date": {"formats": ["%d.%m.%Y"]},
            "amount": {"decimal_separator": ",", "thousands_separator": "."},
            "updated_at": {"formats": ["%d.%m.%Y %H:%M:%S"], "timezone": "Europe/Berlin"},
        },
    ),
    "parquet": Shape("orders.parquet", "coalesce(amount, -2) AS amount", "FORMAT parquet"),
    "json-lines": Shape("orders.jsonl", options="FORMAT json"),
}
_DIGEST = f"SELECT count(*), bit_xor(hash({', '.join(CONTRACT['columns'])})) FROM read_parquet(?)"


def generated(folder: Path, rows: int, name: str) -> Path:
    """A project with one file of that shape. One that an earlier call finished is kept."""
    typed, shape = folder / f"shapes-{rows}" / "typed.parquet", SHAPES[name]
    project = typed.parent / name
    duckdb.execute("SET TimeZone = 'UTC'")
    if not typed.exists():
        write_orders(source := typed.with_suffix(".csv"), DAYS[0], rows)
        duckdb.execute(f"COPY ({_TYPED.format(path=source)}) TO '{typed}'")
        source.unlink()
    if not (project / "goldseam.yml").exists():
        (project / "landing").mkdir(parents=True, exist_ok=True)
        spelled = f"SELECT * EXCLUDE (is_bad) REPLACE ({shape.spelled}) FROM '{typed}'"
        duckdb.execute(f"COPY ({spelled}) TO '{project / 'landing' / shape.file}' ({shape.options})")
        with (project / "landing" / shape.file).open("a") as file:
            file.write(shape.last_line)
    columns = {name: {"type": each} if isinstance(each, str) else each for name, each in CONTRACT["columns"].items()}
    declared = {name: each | shape.columns.get(name, {}) for name, each in columns.items()}
    write_project(project, {"orders": shape.file}, columns=declared)
    return project


def load(project: Path) -> Measurement:
    """Fails unless silver has exactly the good rows' values, and quarantine as many rows as are bad."""
    forget_loads(project)
    run = measure(goldseam(project, "run", "--date", DAYS[0], "--json"))
    typed, lake = str(project.parent / "typed.parquet"), project / "lake"
    good = duckdb.execute(f"{_DIGEST} WHERE NOT is_bad", [typed]).fetchall()
    bad = _count([typed]) - good[0][0] + bool(SHAPES[project.name].last_line)
    silver = duckdb.execute(_DIGEST, [data_files([lake / "silver" / "orders"])]).fetchall()
    require_counts("Goldseam", (silver, _count(data_files([lake / "quarantine" / "orders"]))), (good, bad))
    forget_loads(project)
    return run


def _count(files: list[str]) -> int:
    return duckdb.execute("SELECT count(*) FROM read_parquet(?)", [files]).fetchall()[0][0]


def _by_peer(peer: Peer, file: Path, shape: str, rows: int) -> Measurement:
    """Peers reject different rows, so this only checks that nearly all arrived."""
    lake = file.parents[1] / peer.name
    run = peer.run(lake, [file], shape)
    require_counts(peer.name, round(_count(data_files([lake / "silver" / "orders"])) / rows, 1), 1)
    rmtree(lake)
    return run


def compare(folder: Path, rows: int, repeat: int, peers: Sequence[Peer], names: Sequence[str] = (*SHAPES,)) -> None:
    for name in names:
        project = generated(folder, rows, name)
        file = project / "landing" / SHAPES[name].file
        print(f"shapes, {name}: {rows:,} orders, {file.stat().st_size / 1e6:,.0f} MB")
        able = [peer for peer in peers if name in peer.shapes]
        contenders = {"floor": partial(copy_to_parquet, file), "goldseam": partial(load, project)}
        contenders |= {peer.name: partial(_by_peer, peer, file, name, rows) for peer in able}
        medians = in_turn(contenders, repeat)
        ours = medians["goldseam"]
        judge("times the floor", ours.seconds / medians["floor"].seconds, at_most=3.2)
        judge("GB of memory", ours.peak_bytes / 1e9, at_most=1)
        if fastest := min((peer.name for peer in able), key=lambda each: medians[each].seconds, default=None):
            print(f"  times faster than {fastest}, the fastest peer: {medians[fastest].seconds / ours.seconds:.2f}")
