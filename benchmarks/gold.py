"""A row-level fact table after one day's orders have changed: by slices, in full, and with a tenth of the history."""

import json
import os
import shutil
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path

import duckdb

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure
from goldseam import open as open_project

_DAYS, _DAYS_A_FILE, _CUSTOMERS = 700, 70, 200_000
_FIRST = date(2024, 1, 1)
_LOAD = {
    "domain": "Sales",
    "source": "Shop",
    "connection": {"type": "files", "root": "landing"},
    "mode": "incremental",
    "entities": {
        "orders": {
            "path": "orders/*.parquet",
            "contract": {
                "key": ["order_id"],
                "columns": {
                    "order_id": "long",
                    "customer_id": "long",
                    "order_date": "date",
                    "updated_at": "timestamp",
                    "currency": "string",
                    "quantity": "int",
                    "amount": "decimal(12,2)",
                    "note": "string",
                },
            },
        },
        "customers": {
            "path": "customers/*.parquet",
            "contract": {"key": ["customer_id"], "columns": {"customer_id": "long", "country": "string"}},
        },
    },
}
_FACT = {
    "sql": "select order_id, order_date, customer_id, country, updated_at, currency, quantity, amount, "
    "quantity * amount as total, note from silver.orders left join silver.customers using (customer_id)",
    "key": ["order_id"],
}


class Warehouse:
    """Orders that came in files of 70 days, so that a change to one day rewrites a large file of silver."""

    def __init__(self, folder: Path, rows_a_day: int, days: int) -> None:
        self._root, self._rows_a_day, self._days, self._changes = folder / f"gold-{days}", rows_a_day, days, count(1)
        shutil.rmtree(self._root, ignore_errors=True)
        files = {"goldseam.yml": {}, "loads/shop.yml": _LOAD, "models/plain.yml": _FACT}
        for name, content in (files | {"models/fact.yml": _FACT | {"incremental_by": ["order_date"]}}).items():
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_text(json.dumps(content))
        self._land(
            "customers", "all", f"select range as customer_id, 'C' || range % 40 as country from range({_CUSTOMERS})"
        )
        for first in range(0, days, _DAYS_A_FILE):
            self._load_orders(f"days-{first}", first, _DAYS_A_FILE, 0)
        self.run("run", "gold.fact")

    def run(self, *arguments: str) -> Measurement:
        # A short build would otherwise wait for the disk to take the files of the long one before it.
        os.sync()
        return measure(goldseam(self._root, *arguments, "--json"))

    def task_seconds(self, task: str, message: str) -> float:
        """Returns the median time of the builds with such a message, without the start of their process."""
        query = "select median(epoch(ended_at - started_at)) from control.task_runs "
        query += f"where task = '{task}' and message like '%{message}%'"
        with open_project(self._root) as project:
            return project.sql(query)[0][0].as_py()

    def after_a_change(self) -> Measurement:
        """Changes every order of a day in the middle of the history, and times the build that follows."""
        change = next(self._changes)
        self._load_orders(f"change-{change}", self._days // 2 + change, 1, change)
        built = self.run("run", "gold.fact")
        if f"; 1 of {self._days} slices built again" not in built.output:
            raise SystemExit(f"Not one slice was built: {built.output}")
        return built

    def _load_orders(self, name: str, first_day: int, days: int, change: int) -> None:
        self._land(
            "orders",
            name,
            f"select i as order_id, cast(hash(i) % {_CUSTOMERS} as bigint) as customer_id, "
            f"date '{_FIRST}' + cast(i // {self._rows_a_day} as int) as order_date, "
            f"cast(order_date as timestamptz) + to_seconds(hash(i, 1) % 86400 + {change}) as updated_at, "
            "['EUR', 'USD', 'GBP'][i % 3 + 1] as currency, cast(hash(i, 2) % 9 + 1 as int) as quantity, "
            f"cast((hash(i, 3) % 50000 + {change}) / 100 as decimal(12,2)) as amount, "
            "'note ' || hash(i, 4) % 1000000 as note "
            f"from range({first_day * self._rows_a_day}, {(first_day + days) * self._rows_a_day}) t(i)",
        )
        self.run("run", "Sales_Shop")

    def _land(self, entity: str, name: str, query: str) -> None:
        (self._root / "landing" / entity).mkdir(parents=True, exist_ok=True)
        duckdb.sql(query).write_parquet(str(self._root / "landing" / entity / f"{name}.parquet"))


def compare(folder: Path, rows: int, repeat: int) -> None:
    rows_a_day = -(-rows // _DAYS)
    print(f"gold: {rows_a_day * _DAYS:,} orders over {_DAYS} days, of which one changes")
    long, short = (Warehouse(folder, rows_a_day, days) for days in (_DAYS, _DAYS // 10))
    contenders = {
        "by slices": long.after_a_change,
        "a tenth": short.after_a_change,
        "plain model": partial(long.run, "run", "gold.plain"),
        "in full": partial(long.run, "rebuild", "gold.fact"),
    }
    medians = in_turn(contenders, repeat)
    long.after_a_change()
    # It exits with 1 unless the table equals a full build.
    print(f"  {'verify':12}{long.run('verify', 'gold.fact').against(medians['by slices'])}")
    sliced = medians["by slices"]
    judge("times faster than in full", medians["in full"].seconds / sliced.seconds, at_least=8)
    print(f"  times faster than without `incremental_by`: {medians['plain model'].seconds / sliced.seconds:,.2f}")
    builds = (("gold.fact", "built again"), ("gold.fact", "rebuild"), ("gold.plain", "built"))
    own, full, plain = (long.task_seconds(*each) for each in builds)
    print(f"  the task alone: {own:.1f} s, which is {full / own:.1f} and {plain / own:.1f} times faster than those")
    judge("GB of memory", sliced.peak_bytes / 1e9, at_most=1)
    judge("GB of memory in full", medians["in full"].peak_bytes / 1e9, at_most=1)
    judge("times a tenth of the history", sliced.seconds / medians["a tenth"].seconds, at_most=2)
