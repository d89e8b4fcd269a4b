"""Random nights, backfills, repairs, cancels and config errors, beside the same project left undisturbed.

`GOLDSEAM_SIMULATION_SEEDS=20` tries twenty seeds of each kind of load.
"""

import os
import random
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta

import pytest
from deltalake.exceptions import TableNotFoundError

from goldseam import ConfigError, UsageError
from tests.support.lakehouse import KEYED, Lakehouse

NIGHTS = 7
FIRST = date(2026, 1, 5)
TASK = "Sales_Shop.t"
TABLES = ("silver.t", "gold.total", "gold.doubled")
STRICT = KEYED | {"max_reject_ratio": 0}
"""Rows in quarantine are a difference that a contract accepts."""
KINDS = {
    "merge": ({}, {}),
    "append": ({"key": [], "write": "append"}, {}),
    "replace": ({"write": "replace"}, {}),
    "deletes": ({"deletes": "missing"}, {}),
    "history": ({"deletes": "missing", "write": "history"}, {}),
    "increments": ({"order_by": ["v"]}, {"mode": "incremental", "path": "t/*.csv"}),
    "dated increments": ({}, {"mode": "incremental", "allow_empty": False}),
}
MISTAKES = {
    "none": {},
    "a misspelt column": {"expectations": {"small": {"sql": "amont < 9"}}},
    "an unknown key": {"colums": {}},
}


class World:
    def __init__(self, root, kind, seed):
        self.shop, self.undisturbed = Lakehouse(root / "shop"), Lakehouse(root / "undisturbed")
        self.kind, self.random, self.story = kind, random.Random(f"{kind} {seed}"), []
        self.days, self.files, self.conditions = [], {}, set()
        self.configure(self.shop), self.configure(self.undisturbed)

    def close(self):
        self.shop.close(), self.undisturbed.close()

    def configure(self, shop, mistake="none", select="select"):
        contract, keys = KINDS[self.kind]
        entity = {"path": "t/{date}.csv", "contract": STRICT | contract | MISTAKES[mistake], **keys}
        shop.load({"t": entity}, freshness="24h")
        shop.write("models/total.yml", {"sql": f"{select} count(*) as n, sum(v)::bigint as v from silver.t"})
        shop.write("models/doubled.yml", {"sql": "select n, 2 * v as v from gold.total"})

    def night(self, *, is_calm=False):
        day = FIRST + timedelta(len(self.days))
        self.days.append(day)
        self.shop.now = self.undisturbed.now = datetime(day.year, day.month, day.day, 2, tzinfo=UTC)
        shared = self.random.sample(range(4), 2)
        self.files[day] = " / ".join(["id,v", *(f"{id},{self.random.randrange(999)}" for id in (*shared, day.day + 9))])
        self.undisturbed.deliver(day, self.files[day])
        assert self.undisturbed.run().status == "OK"
        events = [self.calm, self.bad_file, self.no_file, self.canceled, self.load_only, self.mistake, self.skipped]
        event = self.calm if is_calm else self.random.choice(events)
        self.step(event, day)
        for _ in range(0 if event == self.skipped else self.random.randrange(3)):
            actions = [self.backfill, self.repair, self.cancel_a_repair, self.replay, self.rebuild, self.mend_config]
            self.step(self.random.choice(actions), self.random.choice(self.days))

    def step(self, action, day):
        self.shop.now += timedelta(seconds=10)
        self.story.append(f"{action.__name__} {day}")
        try:
            action(day)
        except ConfigError:
            # Nothing ran, which shows once the night's hour is past.
            self.shop.now += timedelta(hours=8) * (self.shop.now.hour < 10)
        statuses = {each.table: each for each in self.shop.project.status().tables}
        for table in TABLES:
            self.conditions.add(statuses[table].condition)
            if statuses[table].condition == "ok":
                assert rows(self.shop, table) == rows(self.undisturbed, table), f"{table} after {self.story}"

    # What a night may bring

    def calm(self, day):
        self.shop.deliver(day, self.files[day])
        self.shop.run(no_retry=True)

    def bad_file(self, day):
        self.shop.deliver(day, "id,v / 1,-1 / 2,-1")
        self.shop.run(no_retry=True)

    def no_file(self, day):
        # Nothing tells a late increment from a quiet day.
        self.bad_file(day) if self.kind == "increments" else self.shop.run(no_retry=True)

    def canceled(self, day):
        self.shop.deliver(day, self.files[day])
        self.shop.run(no_retry=True, progress=self.canceling())

    def load_only(self, day):
        self.shop.deliver(day, self.files[day])
        self.shop.run(None, TASK, no_retry=True)

    def mistake(self, day):
        self.configure(self.shop, *self.random.choice([*((each,) for each in MISTAKES), ("none", "selct")]))
        self.calm(day)

    def skipped(self, day):
        self.shop.deliver(day, self.files[day])
        self.shop.now += timedelta(hours=8)

    # What a person may do

    def backfill(self, day):
        if self.random.random() < 0.7:
            self.shop.deliver(day, self.files[day])
        self.shop.run(day, self.random.choice([TASK, f"{TASK}+"]), no_retry=True)

    def repair(self, day, progress=None):
        self.shop.deliver(day, self.files[day])
        if failed := [run for run in self.shop.project.runs(99) if run.status == "FAILED"]:
            self.shop.project.repair(self.random.choice(failed).run_id, no_retry=True, progress=progress)

    def cancel_a_repair(self, day):
        self.repair(day, self.canceling())

    def replay(self, day):
        with suppress(UsageError):
            self.shop.project.replay(TASK, f"{day}.000001" if "increments" in self.kind else day)

    def rebuild(self, day):
        self.shop.project.rebuild(self.random.choice(TABLES))

    def mend_config(self, day):
        self.configure(self.shop)

    def canceling(self):
        after = self.random.randrange(3)

        def cancel(progress):
            if progress.ended >= after:
                with suppress(UsageError):
                    self.shop.project.cancel(progress.task.run_id)

        return cancel

    def follow_the_advice(self):
        """Mends the causes, and then does only what the gaps say."""
        self.configure(self.shop)
        for day, text in self.files.items():
            self.shop.deliver(day, text)
        self.night(is_calm=True)
        self.configure(self.shop)
        for _ in range(2 * NIGHTS):
            for gap in self.shop.project.table_report(TASK).status.gaps[:1]:
                self.step(lambda day, gap=gap: self.close_gap(gap), gap.first_day)
        self.shop.run(None, "gold.total+")

    def close_gap(self, gap):
        self.story.append(gap.next_command)
        if gap.remedy == "repair":
            self.shop.project.repair(gap.run_id, no_retry=True)
        elif gap.remedy == "replay":
            self.shop.project.replay(gap.task, gap.batches[0])
        else:
            self.shop.run(gap.run_date, f"{gap.task}+", through=gap.through)


def rows(shop, table):
    bounds = ("_valid_from", "_valid_to") if table == "silver.t" else ()
    try:
        names = [each.name for each in shop.delta(table).schema().fields]
    except TableNotFoundError:
        return None
    return shop.rows(table, *(name for name in names if name in bounds or not name.startswith("_")))


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOLDSEAM_SIMULATION_SEEDS", "1"))))
@pytest.mark.parametrize("kind", KINDS)
def test_ok_is_never_shown_for_a_table_that_differs_and_is_shown_once_all_is_repaired(tmp_path, kind, seed):
    with closing(World(tmp_path, kind, seed)) as world:
        world.night(is_calm=True)
        for _ in range(NIGHTS - 2):
            world.night()
        world.follow_the_advice()

        status = world.shop.project.status()
        assert [(each.condition, each.summary) for each in status.tables if each.condition != "ok"] == [], world.story
        assert [rows(world.shop, table) for table in TABLES] == [rows(world.undisturbed, table) for table in TABLES]
        assert status.is_ok and world.conditions != {"ok"}
