"""The orders that the benchmarks load, and the counts that a right load of them leaves."""

import json
from collections.abc import Iterable
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

import duckdb
from deltalake import DeltaTable

DAYS = ("2026-01-01", "2026-01-02")

CONTRACT = {
    "key": ["order_id"],
    "order_by": "updated_at",
    "columns": {
        "order_id": "long",
        "customer_id": {"type": "long", "required": True},
        "order_date": {"type": "date", "required": True},
        "currency": {"type": "string", "required": True, "allowed": ["EUR", "USD", "GBP"]},
        "amount": {"type": "decimal(12,2)", "min": 0},
        "quantity": {"type": "int", "min": 1},
        "status": "string",
        "email": "string",
        "updated_at": "timestamp",
        "note": "string",
    },
}
BAD = "currency = 'XXX' OR amount IN ('-1.00', 'n/a')"
"""The rows that break the contract, as SQL over a file's text."""

# Three rows in 400 are bad, each for another reason.
_ROWS = """
COPY (
    SELECT id AS order_id,
           hash(id, 1) % 500000 AS customer_id,
           DATE '2025-01-01' + CAST(hash(id, 2) % 365 AS INT) AS order_date,
           CASE WHEN i % 400 = 1 THEN 'XXX'
                ELSE ['EUR', 'USD', 'GBP'][1 + CAST(hash(id, 3) % 3 AS INT)] END AS currency,
           CASE i % 400 WHEN 2 THEN '-1.00' WHEN 3 THEN 'n/a'
                ELSE CAST(CAST(hash(id, $day) % 100000 / 100 AS DECIMAL(12, 2)) AS VARCHAR) END AS amount,
           1 + hash(id, 5) % 9 AS quantity,
           ['new', 'paid', 'shipped'][1 + CAST(hash(id, $day) % 3 AS INT)] AS status,
           'u' || hash(id, 1) % 500000 || '@example.com' AS email,
           CAST($day AS TIMESTAMP) + to_seconds(CAST(hash(id, 7) % 86400 AS INT)) AS updated_at,
           md5($day || id) AS note
    FROM (SELECT i, {id} AS id FROM range({count}) AS t(i))
) TO '{path}'
"""


class Counts(NamedTuple):
    bronze: int
    quarantine: int
    silver: int
    second_day: int
    """Silver's rows that the second day wrote. Only a merge that really updates gets it right."""


def write_orders(path: Path, day: str, count: int, identity: str = "i") -> None:
    """`identity` gives the key of row number `i`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(_ROWS.format(id=identity, count=count, path=path), {"day": day})


def write_project(project: Path, paths: dict[str, str], **keys: object) -> None:
    """One load, with an entity under `CONTRACT` and these further `keys` for each name."""
    (project / "loads").mkdir(parents=True, exist_ok=True)
    (project / "goldseam.yml").write_text("")
    lines = ["domain: Sales", "source: Shop", "connection: {type: files, root: landing}", "entities:"]
    lines += [f"  {name}: {json.dumps({'path': path, 'contract': CONTRACT | keys})}" for name, path in paths.items()]
    (project / "loads" / "orders.yml").write_text("\n".join(lines) + "\n")


def generate(project: Path, rows: int) -> None:
    """A first day of `rows`, and a second of a fifth as many: half of them updates, spread over all keys."""
    write_project(project, {"orders": "{date}.csv"})
    second = rows // 5
    write_orders(project / "landing" / f"{DAYS[0]}.csv", DAYS[0], rows)
    identity = f"CASE WHEN i < {second // 2} THEN i * 10 ELSE {rows} + i END"
    write_orders(project / "landing" / f"{DAYS[1]}.csv", DAYS[1], second, identity)


def generated(folder: Path, rows: int) -> Path:
    """A project of that size in `folder`. One that an earlier call finished is kept."""
    project = folder / f"orders-{rows}"
    if not (project / "counts.json").exists():
        generate(project, rows)
    expected_counts(project)
    return project


def forget_loads(project: Path) -> None:
    for name in ("lake", ".goldseam"):
        rmtree(project / name, ignore_errors=True)


def expected_counts(project: Path, bad: str = BAD) -> Counts:
    """From the files, by plain SQL, if the rows that meet `bad` are rejected. Kept beside them."""
    kept = project / "counts.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}
    if bad not in known:
        files = [str(file) for day in DAYS for file in (project / "landing").rglob(f"{day}.csv")]
        counts = (
            f"count(*), count(*) FILTER ({bad}), count(DISTINCT order_id::BIGINT) FILTER (NOT ({bad})), "
            f"count(*) FILTER (NOT ({bad}) AND updated_at >= '{DAYS[1]}')"
        )
        known[bad] = duckdb.execute(f"SELECT {counts} FROM read_csv(?, all_varchar = true)", [files]).fetchone()
        kept.write_text(json.dumps(known))
    return Counts(*known[bad])


def data_files(tables: Iterable[Path]) -> list[str]:
    """Of Delta tables, or of folders of Parquet or CSV files."""
    files = []
    for table in tables:
        is_delta = (table / "_delta_log").exists()
        files += DeltaTable(table).file_uris() if is_delta else [*table.rglob("*.parquet"), *table.rglob("*.csv")]
    return [str(file) for file in files]


def found_counts(lake: Path, tables: str = "orders") -> Counts:
    """Of the tables `<lake>/<layer>/<tables>`, where `tables` may be a pattern."""

    def count(layer: str, condition: str = "true") -> int:
        if not (files := data_files(lake.glob(f"{layer}/{tables}"))):
            return 0
        reader = "read_csv" if files[0].endswith(".csv") else "read_parquet"
        return duckdb.execute(f"SELECT count(*) FROM {reader}(?) WHERE {condition}", [files]).fetchall()[0][0]

    duckdb.execute("SET TimeZone = 'UTC'")
    return Counts(*map(count, ("bronze", "quarantine", "silver")), count("silver", f"updated_at >= '{DAYS[1]}'"))
