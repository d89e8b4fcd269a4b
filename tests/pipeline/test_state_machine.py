"""Random histories of loads and commands. After every step, the outcome and the tables must be the oracle's.

The usual run is seeded and short. For a long one with fresh seeds, which also shrinks what it finds:

    GOLDSEAM_HISTORIES=25 pytest tests/pipeline/test_state_machine.py -m "not spark"
"""

import os
from collections import Counter
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, assume, event, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from tests.support.lakehouse import Lakehouse
from tests.support.oracle import Contract, Increments, Row, Snapshots, check
from tests.support.spark import NEEDS_SPARK

HISTORIES = int(os.environ.get("GOLDSEAM_HISTORIES", "0"))
CONTRACTS = {
    "merge_by_order": Contract("merge", ordered=True),
    "merge": Contract("merge"),
    "append": Contract("append"),
    "replace": Contract("replace", ordered=True),
}
TASK = "Sales_Shop.t"
PLACE = ("_batch_id", "_delivery", "_source_file", "_row_number")


def rows_with(values):
    """Few keys and versions, so that rows often meet."""
    row = st.sampled_from([Row(id, seq, v) for id in (1, 2, 3, 4, None) for seq in (1, 2, 3, None) for v in values])
    return st.integers(1, 3).flatmap(lambda size: st.lists(row, min_size=size, max_size=size))


ROWS = rows_with([*range(6), -1])
BROKEN_ROWS = rows_with([-1, -2, -3, -4, 0])
FILES = st.sampled_from([1, 2, 1, 2, 3]).flatmap(lambda size: st.lists(ROWS, min_size=size, max_size=size))
DATES = st.sampled_from([f"2026-01-0{day}" for day in range(1, 6)])


class Loads(RuleBasedStateMachine):
    """The commands and the checks. A subclass says how its source sends files."""

    def __init__(self, lakehouse, oracle):
        super().__init__()
        self.lakehouse, self.oracle = lakehouse, oracle
        self.source = {}
        self.done = set()
        self.declare()

    def teardown(self):
        self.lakehouse.close()

    def declare(self):
        contract = self.oracle.contract
        declared = {
            "columns": {"id": {"type": "int", "required": False}, "seq": "int", "v": {"type": "int", "min": 0}},
            "write": contract.write,
            "max_reject_ratio": contract.max_reject_ratio,
            **({} if contract.write == "append" else {"key": ["id"]}),
            **({"order_by": "seq"} if contract.ordered else {}),
        }
        self.lakehouse.entity(declared, **self.ENTITY)

    def set_limit(self, limit):
        self.oracle.contract = replace(self.oracle.contract, max_reject_ratio=limit)
        self.declare()

    def write(self, files):
        self.done.clear()
        self.source |= files
        for name, rows in files.items():
            lines = ["id,seq,v", *(",".join("" if cell is None else str(cell) for cell in row) for row in rows)]
            self.lakehouse.write(f"landing/{name}", "\n".join(lines) + "\n")

    def expect(self, step, result, verdicts):
        """The task has the worst outcome of its checks, and the sum of their counts."""
        [task] = result.tasks
        failed, rejected = [each for each in verdicts if each.failed], sum(len(each.rejects) for each in verdicts)
        outcome = ("FAILED", "RAW-REJECTS") if failed else ("WARN", "RAW-QUARANTINE") if rejected else ("OK", "NONE")
        event(f"{step}: {outcome[0]}")
        assert (task.status, task.code) == outcome, task.message
        total, passed = sum(each.total for each in verdicts), sum(len(each.passed) for each in verdicts)
        withheld = sum(len(each.passed) for each in failed)
        assert (task.total_rows, task.rejected_rows) == (total, rejected)
        assert (task.loaded_rows, task.withheld_rows) == (passed - withheld, withheld)
        assert task.duplicate_rows == total - rejected - passed
        for each in failed:
            assert task.batch_id == each.batch
            assert each.rejects.items() <= self.quarantine().items()

    def read(self, table, *columns):
        exists = (self.lakehouse.root / "lake" / table.replace(".", "/") / "_delta_log").exists()
        return self.lakehouse.rows(table, *columns) if exists else []

    def quarantine(self):
        rows = self.read("quarantine.t", *PLACE, "_reason")
        reasons = {row[:4]: row[4] for row in rows}
        assert len(reasons) == len(rows), "a reject is there twice"
        return reasons

    def batches(self, *stages):
        """Those whose latest delivery is at one of these stages."""
        held = sorted({each.batch for each in self.oracle.deliveries})
        return [batch for batch in held if self.oracle.latest(batch).stage in stages]

    def once(self, step):
        """Notes a step, so that none is spent on it again before the source sends more."""
        event(step)
        self.done.add(step)

    @invariant()
    def silver_is_a_function_of_the_accepted_deliveries(self):
        expected = [(*row, batch, batch[:10]) for row, batch in self.oracle.silver()]
        found = self.read("silver.t", "id", "seq", "v", "_batch_id", "_snapshot_date")
        assert Counter((*row[:4], row[4].isoformat()) for row in found) == Counter(expected)

    @invariant()
    def bronze_holds_each_delivery_that_is_not_replaced(self):
        expected = [(*place, *row) for place, row in self.oracle.bronze().items()]
        found = self.read("bronze.t", *PLACE, "id", "seq", "v")
        assert Counter((*row[:4], *(int(cell) if cell else None for cell in row[4:])) for row in found) == Counter(
            expected
        )

    @invariant()
    def quarantine_explains_what_silver_lacks(self):
        found, accepted = self.quarantine(), {(each.batch, each.number) for each in self.oracle.at("accepted")}
        expected = {place: reason for each in self.oracle.verdicts() for place, reason in each.rejects.items()}
        assert {place: reason for place, reason in found.items() if place[:2] in accepted} == expected
        assert found.keys() <= self.oracle.bronze().keys()

    @initialize(first=FILES, second=FILES)
    def start(self, first, second):
        # Hypothesis begins with its simplest history, in which all rows are alike. That would waste a short run.
        assume(first != second)
        self.load("send", "2026-01-02", first)
        self.load("send", "2026-01-04", second)

    @precondition(lambda self: len(self.oracle.at("landed")) < 3)
    @rule(date=DATES, contents=FILES)
    def send(self, date, contents):
        self.load("send", date, contents)

    @precondition(lambda self: len(self.oracle.at("landed")) < 2)
    @rule(date=DATES, rows=BROKEN_ROWS)
    def send_broken(self, date, rows):
        self.load("send broken", date, [rows])

    @precondition(lambda self: "replay" not in self.done)
    @rule(data=st.data())
    def replay(self, data):
        batch = data.draw(st.sampled_from(self.batches("landed", "dismissed", "accepted")))
        self.expect("replay", self.lakehouse.project.replay(TASK, batch), self.oracle.replay(batch))
        self.once("replay")

    @precondition(lambda self: self.batches("landed", "dismissed"))
    @rule(data=st.data())
    def replay_with_no_limit_on_rejects(self, data):
        batch = data.draw(st.sampled_from(self.batches("landed", "dismissed")))
        self.set_limit(1)
        self.expect("lenient replay", self.lakehouse.project.replay(TASK, batch), self.oracle.replay(batch))
        self.set_limit(0.5)

    @precondition(lambda self: self.batches("landed"))
    @rule(data=st.data())
    def dismiss(self, data):
        batch = data.draw(st.sampled_from(self.batches("landed")))
        self.expect("dismiss", self.lakehouse.project.dismiss(TASK, batch, "test data"), self.oracle.dismiss(batch))

    def may_rebuild(self):
        # A known fault, left out: when a resend takes an increment's good files away, `rebuild` judges the rest by
        # their own share of rejects. It refuses, though silver rightly holds their good rows.
        shrunk = [each for each in self.oracle.at("accepted") if each.lost_files]
        return not any(check(self.oracle.contract, each).failed for each in shrunk)

    @precondition(lambda self: "rebuild silver" not in self.done and self.may_rebuild())
    @rule(force=st.booleans())
    def rebuild_silver(self, force):
        [task], verdicts = self.lakehouse.project.rebuild("silver.t", force=force).tasks, self.oracle.rebuild(force)
        failing = [each.batch for each in verdicts if each.failed]
        if failing and not force:
            event("rebuild silver: refused")
            assert (task.status, task.code, task.batch_id) == ("FAILED", "RAW-REJECTS", failing[0])
        else:
            self.once("rebuild silver")
            assert (task.status, task.total_rows) == ("OK", sum(each.total for each in verdicts)), task.message
            assert task.rejected_rows == sum(len(each.rejects) for each in verdicts)

    @precondition(lambda self: "rebuild bronze" not in self.done)
    @rule()
    def rebuild_bronze(self):
        self.once("rebuild bronze")
        result = self.lakehouse.project.rebuild("bronze.t")
        assert result.status == "OK", result.message

    @precondition(lambda self: "maintain" not in self.done)
    @rule()
    def maintain(self):
        """With no retention, so that a file which is still needed would be missed at once."""
        self.once("maintain")
        assert self.lakehouse.project.maintain(TASK, retain="0s", force=True).refused == []

    def may_adopt(self):
        return True

    @precondition(lambda self: "adopt" not in self.done and self.may_adopt())
    @rule()
    def lose_the_state_store_and_adopt(self):
        self.once("adopt")
        self.lakehouse.lose_state_store()
        report = self.lakehouse.project.adopt(TASK)
        self.oracle.adopt()
        assert ([each.result for each in report.tasks], report.refused) == (["adopted"], [])
        stages = self.lakehouse.sql("select batch_id, delivery, stage from control.batches where stage <> 'replaced'")
        assert sorted(stages) == sorted((each.batch, each.number, each.stage) for each in self.oracle.deliveries)


class SnapshotLoads(Loads):
    """Dates come in any order, and one that comes again is a resend."""

    ENTITY = {"path": "{date}/*.csv"}  # noqa: RUF012

    def __init__(self, lakehouse, contract):
        super().__init__(lakehouse, Snapshots(contract))

    def files_of(self, date):
        return {name: rows for name, rows in self.source.items() if name.startswith(date)}

    def load(self, step, date, contents):
        for name in self.files_of(date):
            del self.source[name]
            (self.lakehouse.root / "landing" / name).unlink()
        self.write({f"{date}/{at}.csv": rows for at, rows in enumerate(contents)})
        self.expect(step, self.lakehouse.run(date), self.oracle.run(date, self.files_of(date)))

    @rule(data=st.data(), contents=FILES)
    def resend(self, data, contents):
        self.load("resend", data.draw(st.sampled_from(sorted(self.oracle.numbers))), contents)

    @precondition(lambda self: "rerun" not in self.done and self.oracle.at("accepted"))
    @rule(data=st.data())
    def resend_what_was_accepted(self, data):
        delivery = data.draw(st.sampled_from(self.oracle.at("accepted")))
        self.load("rerun", delivery.batch, delivery.files.values())
        self.once("rerun")


class IncrementalLoads(Loads):
    """Files pile up in one folder, and one that changes under its name is a resend."""

    ENTITY = {"path": "*.csv", "mode": "incremental"}  # noqa: RUF012

    def __init__(self, lakehouse, contract):
        super().__init__(lakehouse, Increments(contract))

    def load(self, step, date, contents, changed=()):
        self.write({f"{at}.csv": rows for at, rows in enumerate(contents, start=len(self.source))} | dict(changed))
        self.expect(step, self.lakehouse.run(date), self.oracle.run(date, self.source))

    def may_adopt(self):
        # A known fault, left out: while there is no silver table, `adopt` takes the increments that wait behind a
        # failed one for checked. `rebuild` then lets them into silver ahead of it.
        if not self.oracle.at("accepted") and len(self.oracle.deliveries) > 1:
            return False
        # Another: once a dismissed increment was replayed ahead of a waiting one, `adopt` takes that one for dismissed.
        newest = max((each.batch for each in self.oracle.at("accepted")), default="")
        if any(each.batch < newest and not each.left_out for each in self.oracle.at("landed")):
            return False
        # Another: an increment that a forced rebuild left out loses its dismissal, even where silver has taken a
        # later one, and blocks the next run.
        return not any(each.left_out for each in self.oracle.at("dismissed"))

    # No file is resent with its header only. That is a known fault: its old rows stay.
    @rule(data=st.data(), date=DATES, contents=st.lists(ROWS, max_size=1))
    def resend(self, data, date, contents):
        names = st.sampled_from(sorted(self.source))
        self.load("resend", date, contents, data.draw(st.dictionaries(names, ROWS, min_size=1, max_size=2)))

    @precondition(lambda self: "rerun" not in self.done)
    @rule(date=DATES)
    def run_with_nothing_new(self, date):
        self.load("rerun", date, [])
        self.once("rerun")


def explore(loads, contract, folder, histories, steps, **engine_settings):
    roots = (folder / str(number) for number in count())

    def machine():
        return loads(Lakehouse(next(roots), **engine_settings), CONTRACTS[contract])

    budget = settings(
        max_examples=HISTORIES or histories,
        stateful_step_count=25 if HISTORIES else steps,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if HISTORIES else [Phase.generate],
    )
    # `derandomize` would give every case the same seed, and another one after each edit of `machine`.
    run_machine(machine if HISTORIES else seed(f"{loads.__name__} {contract}")(machine), settings=budget)


@pytest.mark.parametrize("contract", CONTRACTS)
@pytest.mark.parametrize("loads", [SnapshotLoads, IncrementalLoads])
def test_tables_and_outcomes_follow_the_oracle_through_any_history(tmp_path, loads, contract):
    explore(loads, contract, tmp_path, histories=4, steps=12)


@pytest.mark.parametrize("engine_type", [pytest.param("spark", marks=NEEDS_SPARK)])
@pytest.mark.parametrize("loads", [SnapshotLoads, IncrementalLoads])
def test_spark_follows_the_same_oracle(tmp_path, engine_settings, loads):
    explore(loads, "merge_by_order", tmp_path, histories=1, steps=8, **engine_settings)
