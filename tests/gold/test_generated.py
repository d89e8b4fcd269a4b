"""Generated models on real tables, through random histories. After each change, every model must equal its SQL."""

import os
import random
from collections import Counter
from datetime import date, timedelta

import pytest

from tests.support.models import COLUMNS, random_model, random_row
from tests.support.spark import ON_EACH_ENGINE

HISTORIES = int(os.environ.get("GOLDSEAM_GENERATED_HISTORIES", "2"))
SIZES = {"orders": 60, "customers": 12, "regions": 5}


class History:
    def __init__(self, lakehouse, chance):
        self._house, self._chance, self._days = lakehouse, chance, {name: [] for name in COLUMNS}
        deletes = {"deletes": {"when": "gone"}}
        contracts = {
            name: {"key": ["id"], "columns": columns | {"gone": "boolean"}}
            | chance.choice([{}, deletes, deletes, {"write": "append"}])
            for name, columns in COLUMNS.items()
        }
        lakehouse.load({name: {"path": name + "/{date}.csv", "contract": each} for name, each in contracts.items()})
        for name, size in SIZES.items():
            self._send(name, date(2026, 2, 1), range(size))

    def change(self):
        chance = self._chance
        name = chance.choice(["orders", "orders", "customers", "regions"])
        chance.choice([self._new_day] * 3 + [self._late_day, self._resend, self._retract, self._compact])(name)

    def _send(self, name, day, keys=None):
        chance = self._chance
        rows = [
            (*random_row(chance, name, key, days=30), keys is None and chance.random() < 0.25)
            for key in keys or chance.sample(range(SIZES[name] + 3), chance.randint(1, 2))
        ]
        lines = [[*COLUMNS[name], "gone"], *(["" if value is None else value for value in row] for row in rows)]
        self._house.deliver(day, " / ".join(",".join(map(str, line)) for line in lines), name)
        self._house.run(day, f"Sales_Shop.{name}").raise_if_failed()
        self._days[name] += [day] * (day not in self._days[name])

    def _new_day(self, name):
        self._send(name, max(self._days[name]) + timedelta(days=2))

    def _late_day(self, name):
        self._send(name, max(self._days[name]) - timedelta(days=1))

    def _resend(self, name):
        self._send(name, self._chance.choice(self._days[name][1:] or [date(2026, 2, 2)]))

    def _retract(self, name):
        if len(self._days[name]) > 1:
            self._house.project.retract(f"Sales_Shop.{name}", self._days[name].pop(), "test data").raise_if_failed()

    def _compact(self, name):
        self._new_day(name)
        options = self._chance.choice([{}, {}, {"retain": "0s", "force": True}])
        assert self._house.project.maintain(**options).refused == []


@ON_EACH_ENGINE
@pytest.mark.repeats_on_spark
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_an_incremental_table_equals_its_full_build_after_any_history(lakehouse, seed):
    chance = random.Random(seed)
    history, models = History(lakehouse, chance), {}
    while len(models) < 4:
        name, (sql, by) = f"m{len(models)}", random_model(chance)
        file = lakehouse.write(f"models/{name}.yml", {"sql": sql, "incremental_by": by})
        if any(each.level == "error" for each in lakehouse.project.validate()):
            file.unlink()
        else:
            models[f"gold.{name}"] = sql
    said = []
    for step in range(7):
        for _ in range(chance.randint(1, 2) if step else 0):
            history.change()
        for task in lakehouse.project.run(*models).tasks:
            assert task.status == "OK", task.message
            assert Counter(lakehouse.rows(task.task)) == Counter(lakehouse.sql(models[task.task])), (
                task.message,
                models[task.task],
            )
            said.append(task.message)
    # A build that always fell back to the whole would pass all of the above.
    assert not [each for each in said if "failed" in each]
    assert any("built again" in each for each in said)
    print(Counter("again" if "again" in each else "none" if "none of" in each else "full" for each in said))
