"""Random histories of loads and commands. After every step, the outcome and the tables must be the oracle's."""

import json
import shutil
import zlib
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import count, product
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from goldseam import UsageError
from tests.support.histories import HISTORIES, play
from tests.support.lakehouse import Lakehouse
from tests.support.oracle import Contract, Delivery, Increments, Row, Snapshots
from tests.support.spark import NEEDS_SPARK

CONTRACTS = {
    "merge_by_order": Contract("merge", ordered=True),
    "merge": Contract("merge"),
    "append": Contract("append"),
    "replace": Contract("replace", ordered=True),
}
WITH_VERSIONS = {
    "missing": Contract("merge", deletes="missing"),
    "missing_history": Contract("history", ordered=True, deletes="missing"),
    "deletes": Contract("merge", ordered=True, deletes="when"),
    "deletes_history": Contract("history", ordered=True, deletes="when"),
    "history": Contract("history"),
    "history_by_order": Contract("history", ordered=True),
}
TASK = "Sales_Shop.t"
PLACE = ("_batch_id", "_delivery", "_source_file", "_row_number")


def rows_with(values):
    """Few keys and versions, so that rows often meet."""
    row = st.sampled_from([Row(id, seq, v) for id in (1, 2, 3, 4, None) for seq in (1, 2, 3, None) for v in values])
    return st.integers(1, 3).flatmap(lambda size: st.lists(row, min_size=size, max_size=size))


ROWS = rows_with([*range(6), -1])
BROKEN_ROWS = st.one_of(rows_with([-1, -2, -3, -4, 0]), rows_with([-1, -2, -3, -4, 0]), rows_with([None]))
FILES = st.sampled_from([1, 2, 1, 2, 3]).flatmap(lambda size: st.lists(ROWS, min_size=size, max_size=size))
DATES = st.sampled_from([f"2026-01-0{day}" for day in range(1, 6)])
FORMATS = ("csv", "parquet", "jsonl", "parquet")
TYPES = (pa.int64(), pa.float64(), pa.int32(), pa.decimal128(9, 2), pa.string(), pa.float32())


def pick(choices, *keys):
    """Always the same for the same keys, so that equal rows make an equal file."""
    return choices[zlib.crc32(repr(keys).encode()) % len(choices)]


def save(file, rows):
    """Files differ in the order and the names of their columns, and in their types. None is a copy of another."""
    value = "amount" if rows and rows[0].v is None else pick(("v", "val"), rows)
    columns = {"id": [row.id for row in rows], "seq": [row.seq for row in rows], value: [row.v or 0 for row in rows]}
    columns = dict(pick((list, reversed), rows, "order")(columns.items()))
    columns["origin"] = [f"{file.name} {at}" for at in range(len(rows))]
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        typed = {name: pa.array(cells, pa.int32()) for name, cells in columns.items() if name != "origin"}
        typed[value] = typed[value].cast(pa.float64()).cast(pick(TYPES, rows))
        pq.write_table(pa.table(typed | {"origin": pa.array(columns["origin"], pa.string())}), file)
    elif file.suffix == ".jsonl":
        records = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
        file.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        lines = [columns, *zip(*columns.values(), strict=True)]
        file.write_text("".join(",".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines))


class Backup(NamedTuple):
    oracle: object
    may_restore_the_lake: bool = True
    """The oracle does not follow dismissals, or the retraction of later batches, through a restored lake."""


class Loads(RuleBasedStateMachine):
    """The commands and the checks. A subclass says how its source sends files."""

    def __init__(self, lakehouse, oracle):
        super().__init__()
        self.lakehouse, self.oracle = lakehouse, oracle
        self.source = {}
        self.done = set()
        self.as_text = []
        self.before_as_text = []
        self.backup = None
        self.declare()

    def teardown(self):
        self.lakehouse.close()

    def declare(self, **keys):
        contract = self.oracle.contract
        value = {"type": "int", "min": 0, "from": ["v", "val"], "subject": "v"}
        declared = {
            "columns": {"id": {"type": "int", "required": False, "subject": "id"}, "seq": "int", "v": value},
            "write": contract.write,
            "max_reject_ratio": contract.max_reject_ratio,
            **({} if contract.write == "append" else {"key": ["id"]}),
            **({"order_by": "seq"} if contract.ordered else {}),
            "deletes": {"when": "seq = 2"} if contract.deletes == "when" else contract.deletes,
        }
        self.lakehouse.entity(declared, as_text=self.as_text, **self.ENTITY, **keys)

    def set_limit(self, limit):
        self.oracle.contract = replace(self.oracle.contract, max_reject_ratio=limit)
        self.declare()

    def sendable(self, rows):
        """A null order is a reject of its own under some contracts, which other tests cover."""
        return [row._replace(seq=row.seq or 4) for row in rows] if self.oracle.contract.keeps_each_version else rows

    def write(self, files):
        self.done.clear()
        self.source |= files
        for name, rows in files.items():
            save(self.lakehouse.root / "landing" / name, rows)

    def run(self, date):
        """Where bronze cannot hold a column's new type, it does what the message says."""
        while advice := (result := self.lakehouse.run(date)).tasks[0].message.partition("`as_text: [")[2]:
            event("as_text")
            columns = advice.partition("]")[0].split(", ")
            assert set(columns).isdisjoint(self.as_text)
            self.as_text += columns
            held = [*self.oracle.deliveries, *(self.backup.oracle.deliveries if self.backup else ())]
            self.before_as_text += [each.files for each in held]
            self.declare()
        return result

    def expect(self, step, result, verdicts):
        """The task has the worst outcome of its checks, and the sum of their counts."""
        [task] = result.tasks
        failed, rejected = [each for each in verdicts if each.failed], sum(len(each.rejects) for each in verdicts)
        outcome = (
            ("FAILED", failed[-1].failed) if failed else ("WARN", "RAW-QUARANTINE") if rejected else ("OK", "NONE")
        )
        event(f"{step}: {outcome[0]}")
        checked = {each.batch for each in verdicts}
        may_overrule = not failed and any(
            each.has_old_files for each in self.oracle.deliveries if each.batch in checked
        )
        may_overrule |= (
            not failed and "whose later one has an erased value" in task.message and bool(self.oracle.erased)
        )
        assert (task.status, task.code) in [outcome, *[("WARN", "RAW-SUSPECT")] * may_overrule], task.message
        total, passed = sum(each.total for each in verdicts), sum(len(each.passed) for each in verdicts)
        withheld = sum(len(each.passed) for each in failed)
        erased = sum(each.erased for each in verdicts)
        assert (task.total_rows, task.rejected_rows, task.erased_rows) == (total, rejected, erased)
        total -= erased
        if "was retracted" in task.message:
            passed = withheld = total
        assert (task.loaded_rows, task.withheld_rows) == (passed - withheld, withheld)
        assert task.duplicate_rows == total - rejected - passed
        if self.oracle.contract.deletes != "missing" and "was retracted" not in task.message:
            published = (row for each in verdicts if not each.failed for row in each.passed)
            assert task.deleted_rows == sum(map(self.oracle.contract.is_delete, published))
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
        held = sorted({each.batch for each in self.oracle.deliveries if not each.has_expired})
        return [batch for batch in held if self.oracle.latest(batch).stage in stages]

    def once(self, step):
        """Notes a step, so that none is spent on it again before the source sends more."""
        event(step)
        self.done.add(step)

    @invariant()
    def silver_is_a_function_of_the_accepted_deliveries(self):
        expected = [(*row, batch, *bounds, batch[:10]) for row, batch, *bounds in self.oracle.silver()]
        bounds = ("_valid_from", "_valid_to") * (self.oracle.contract.write == "history")
        found = self.read("silver.t", "id", "seq", "v", "_batch_id", *bounds, "_snapshot_date")
        assert Counter((*row[:-1], row[-1].isoformat()) for row in found) == Counter(expected)

    @invariant()
    def bronze_holds_each_delivery_that_is_not_replaced(self):
        expected = [(*place, *row) for place, row in self.oracle.bronze().items()]
        exists = self.read("bronze.t", "_batch_id")
        named = [
            name
            for name in ("v", "val")
            if exists and name in self.lakehouse.delta("bronze.t").schema().to_arrow().names
        ]
        found = []
        for row in self.read("bronze.t", *PLACE, "id", "seq", *named):
            id, seq, *values = (None if cell in (None, "") else int(float(cell)) for cell in row[4:])
            found.append((*row[:4], id, seq, next((each for each in values if each is not None), None)))
        assert Counter(found) == Counter(expected)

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
        self.back_up()
        self.load("send", "2026-01-04", second)

    @precondition(lambda self: len(self.oracle.at("landed")) < 3)
    @rule(date=DATES, contents=FILES)
    def send(self, date, contents):
        self.load("send", date, contents)

    @precondition(lambda self: len(self.oracle.at("landed")) < 2)
    @rule(date=DATES, rows=BROKEN_ROWS, beside=st.lists(ROWS, max_size=1))
    def send_broken(self, date, rows, beside):
        self.load("send broken", date, [rows, *beside])

    @precondition(lambda self: "replay" not in self.done and self.batches("landed", "dismissed", "accepted"))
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
        self.backup = self.backup and self.backup._replace(may_restore_the_lake=False)

    @precondition(lambda self: self.oracle.at("accepted") and "retract" not in self.done)
    @rule(data=st.data())
    def retract(self, data):
        batch = data.draw(st.sampled_from([each.batch for each in self.oracle.at("accepted")]))
        result, delivery = self.lakehouse.project.retract(TASK, batch, "test data"), self.oracle.retract(batch)
        assert result.code in (
            ("NONE", "RAW-SUSPECT") if delivery.replaced_rows or delivery.number > 1 else ("NONE",)
        ), result.message
        self.once("retract")
        if self.backup and not any(
            each.batch == batch and each.files == delivery.files for each in self.backup.oracle.deliveries
        ):
            self.backup = self.backup._replace(may_restore_the_lake=False)

    @precondition(lambda self: "rebuild silver" not in self.done)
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

    @precondition(lambda self: "expire" not in self.done)
    @rule(before=DATES)
    def expire(self, before):
        self.once("expire")
        self.lakehouse.now = now = datetime.now(UTC)
        self.declare(keep_bronze=f"{(now.date() - date.fromisoformat(before)).days}d")
        assert self.lakehouse.project.maintain(TASK, retain="0s", force=True).refused == []
        self.lakehouse.now = None
        self.declare()
        self.oracle.expire(before)

    @precondition(lambda self: "erase" not in self.done and len(self.oracle.erased) < 4)
    @rule(subject=st.sampled_from(["v", "id"]), value=st.integers(1, 4))
    def erase(self, subject, value):
        """The oracle does not follow which of a key's other values an expired batch still shows."""
        self.once("erase")
        subject = "id" if any(each.has_expired for each in self.oracle.deliveries) else subject
        self.set_limit(1)
        assert self.lakehouse.project.erase(subject, value, reason="asked").refused == []
        self.set_limit(0.5)
        self.oracle.erase((subject, value))

    @precondition(lambda self: "adopt" not in self.done)
    @rule()
    def lose_the_state_store_and_adopt(self):
        self.once("adopt")
        self.lakehouse.lose_state_store()
        self.adopt("adopted")

    def adopt(self, *results):
        report = self.lakehouse.project.adopt(TASK)
        assert (report.tasks[0].result in results, report.refused) == (True, []), report
        query = "select batch_id, delivery, stage from control.batches where stage not in ('replaced', 'planned')"
        expected = [
            (each.batch, each.number, "expired" if each.has_expired else each.stage) for each in self.oracle.deliveries
        ]
        assert sorted(self.lakehouse.sql(query)) == sorted(expected)

    @precondition(lambda self: self.backup is None)
    @rule()
    def back_up(self):
        shutil.rmtree(self.lakehouse.root / "backups", ignore_errors=True)
        self.lakehouse.back_up("last")
        self.backup = Backup(deepcopy(self.oracle))

    def restore(self, folder):
        """Puts a backup in place, and says whether a rebuild then refuses. If not, it must give the right rows."""
        self.lakehouse.restore("last", folder)
        self.backup = None
        self.set_limit(1)
        result = self.lakehouse.project.rebuild("silver.t")
        self.set_limit(0.5)
        event(f"{folder} restored: {result.code}")
        assert result.code in ("NONE", "CFG-STATE-01"), result.message
        return result.failed

    @precondition(lambda self: self.backup)
    @rule()
    def restore_the_state_store(self):
        self.restore(".goldseam")
        self.silver_is_a_function_of_the_accepted_deliveries()
        self.adopt("adopted", "unchanged")

    @precondition(lambda self: self.backup and self.backup.may_restore_the_lake)
    @rule()
    def restore_the_lake(self):
        earlier = self.backup.oracle
        if self.restore("lake"):
            earlier.keep_retractions(self.oracle)
            self.oracle = earlier
            self.set_limit(1)
            self.adopt("adopted")
            assert self.lakehouse.project.rebuild("silver.t").status == "OK"
            self.set_limit(0.5)
        self.done.clear()


class SnapshotLoads(Loads):
    """Dates come in any order, and one that comes again is a resend."""

    ENTITY = {"path": "{date}/*"}  # noqa: RUF012

    def __init__(self, lakehouse, contract):
        super().__init__(lakehouse, Snapshots(contract))

    def files_of(self, date):
        return {name: rows for name, rows in self.source.items() if name.startswith(date)}

    def load(self, step, date, contents):
        files = {f"{date}/{at}.{pick(FORMATS, rows, at)}": rows for at, rows in enumerate(map(self.sendable, contents))}
        # Under `as_text` they may land in another spelling, and the oracle cannot tell whether that is a new delivery.
        if files in self.before_as_text and all(each.files != files for each in self.oracle.at("retracted")):
            return
        if self.differs_only_in_erased_rows(date, files):
            return
        if any(each.batch == date and each.has_expired for each in self.oracle.deliveries):
            with pytest.raises(UsageError, match="has expired"):
                self.lakehouse.run(date)
            return
        for name in self.files_of(date):
            del self.source[name]
            (self.lakehouse.root / "landing" / name).unlink()
        self.write(files)
        self.expect(step, self.run(date), self.oracle.run(date, self.files_of(date)))

    def differs_only_in_erased_rows(self, date, files):
        """Whether it is then a new delivery depends on how each was saved, which the oracle does not know."""
        left = Counter(self.oracle.landed(Delivery(date, 0, files)).rows().values())
        own = (each for each in self.oracle.deliveries if each.batch == date and self.oracle.erased)
        return any((each.files == files) != (Counter(each.rows().values()) == left) for each in own)

    @rule(data=st.data(), contents=FILES)
    def resend(self, data, contents):
        self.load("resend", data.draw(st.sampled_from(sorted(self.oracle.numbers))), contents)

    @precondition(lambda self: "rerun" not in self.done and self.oracle.at("accepted", "retracted"))
    @rule(data=st.data())
    def resend_what_was_accepted(self, data):
        delivery = data.draw(st.sampled_from(self.oracle.at("accepted", "retracted")))
        self.load("rerun", delivery.batch, delivery.files.values())
        self.once("rerun")


class IncrementalLoads(Loads):
    """Files pile up in one folder, and one that changes under its name is a resend."""

    ENTITY = {"path": "*", "mode": "incremental"}  # noqa: RUF012

    def __init__(self, lakehouse, contract):
        super().__init__(lakehouse, Increments(contract))

    def load(self, step, date, contents, changed=()):
        files = {f"{at}.{pick(FORMATS, at)}": rows for at, rows in enumerate(contents, start=len(self.source))}
        self.write({name: self.sendable(rows) for name, rows in (files | dict(changed)).items()})
        self.expect(step, self.run(date), self.oracle.run(date, self.source))

    def resendable(self):
        expired = (each for each in self.oracle.deliveries if each.has_expired)
        return sorted(set(self.source).difference(*(each.files for each in expired)))

    @precondition(lambda self: self.resendable())
    @rule(data=st.data(), date=DATES, contents=st.lists(ROWS, max_size=1))
    def resend(self, data, date, contents):
        names = st.sampled_from(self.resendable())
        self.load(
            "resend",
            date,
            contents,
            data.draw(st.dictionaries(names, st.one_of(ROWS, ROWS, st.just([])), min_size=1, max_size=2)),
        )

    @precondition(lambda self: "rerun" not in self.done)
    @rule(date=DATES)
    def run_with_nothing_new(self, date):
        self.load("rerun", date, [])
        self.once("rerun")


def explore(loads, contract, folder, histories, steps, **engine_settings):
    roots = (folder / str(number) for number in count())

    def machine():
        return loads(Lakehouse(next(roots), **engine_settings), (CONTRACTS | WITH_VERSIONS)[contract])

    play(machine, f"{loads.__name__} {contract}", histories, steps)


# A short run leaves these to the histories that begin with an erasure and an expiry.
PLAYED_BELOW = [] if HISTORIES else [(SnapshotLoads, "merge_by_order"), (IncrementalLoads, "append")]


@pytest.mark.parametrize(
    ("loads", "contract"),
    [pair for pair in product([SnapshotLoads, IncrementalLoads], CONTRACTS) if pair not in PLAYED_BELOW],
)
def test_tables_and_outcomes_follow_the_oracle_through_any_history(tmp_path, loads, contract):
    explore(loads, contract, tmp_path, histories=1, steps=14)


@pytest.mark.parametrize(
    ("loads", "contract"),
    [
        *((SnapshotLoads, name) for name in ("missing", "missing_history", "history_by_order")),
        *((IncrementalLoads, name) for name in ("deletes", "deletes_history", "history")),
    ],
)
def test_deletes_and_history_follow_the_oracle_through_any_history(tmp_path, loads, contract):
    explore(loads, contract, tmp_path, histories=1, steps=14)


def after_erasure_and_expiry(loads):
    class Forgetful(loads):
        """A short run would seldom come to these."""

        @initialize(first=FILES, second=FILES, value=st.integers(1, 4))
        def start(self, first, second, value):
            super().start(first, second)
            self.erase("v", value)
            self.expire("2026-01-03")

    return Forgetful


@pytest.mark.parametrize(
    ("loads", "contract"),
    [
        (SnapshotLoads, "merge_by_order"),
        (SnapshotLoads, "missing_history"),
        (IncrementalLoads, "append"),
        (IncrementalLoads, "deletes"),
    ],
)
def test_any_history_after_an_erasure_and_an_expiry_follows_the_oracle(tmp_path, loads, contract):
    explore(after_erasure_and_expiry(loads), contract, tmp_path, histories=1, steps=10)


@pytest.mark.parametrize("engine_type", [pytest.param("spark", marks=NEEDS_SPARK)])
@pytest.mark.parametrize("loads", [SnapshotLoads, pytest.param(IncrementalLoads, marks=pytest.mark.repeats_on_spark)])
def test_spark_follows_the_same_oracle(tmp_path, engine_settings, loads):
    explore(loads, "merge_by_order", tmp_path, histories=1, steps=4, **engine_settings)
