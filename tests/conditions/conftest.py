from datetime import UTC, datetime

import pytest

from tests.support.lakehouse import KEYED


class Nights:
    """The entity `t` with the model `total` on top. Days are those of January 2026, whose 5th is a Monday."""

    def __init__(self, lakehouse):
        self.lakehouse = lakehouse
        self.declare()
        lakehouse.write("models/total.yml", {"sql": "select count(*) as n from silver.t"})

    def declare(self, contract=None, entity=None, **load):
        self.lakehouse.load(
            {"t": {"path": "t/{date}.csv", "contract": KEYED | (contract or {}), **(entity or {})}}, **load
        )

    def at(self, day, hour=2):
        self.lakehouse.now = datetime(2026, 1, day, hour, tzinfo=UTC)

    def good(self, *days):
        for day in days:
            self.lakehouse.deliver(day, f"id,v / {day},1")
            result = self.run(day)
        return result

    def bad(self, day):
        self.lakehouse.deliver(day, "id,v / 1,-1")
        return self.run(day)

    def run(self, day):
        self.at(day)
        return self.lakehouse.run(no_retry=True)

    def status(self, table="silver.t"):
        return next(each for each in self.lakehouse.project.status().tables if each.table == table)

    @property
    def conditions(self):
        return [str(each.condition) for each in self.lakehouse.project.status().tables]


@pytest.fixture
def nights(lakehouse):
    return Nights(lakehouse)
