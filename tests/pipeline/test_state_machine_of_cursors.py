"""Random histories of a database table that is read by a cursor. After every run, silver must equal that table."""

import shutil
from collections import Counter
from datetime import datetime, timedelta
from itertools import count

import pytest
from hypothesis import assume, event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.support.feeds import Feed
from tests.support.histories import play
from tests.support.lakehouse import Lakehouse

TASK = "Sales_Shop.t"
CURSORS = {
    "int": lambda tick: tick,
    "datetime": lambda tick: (datetime(2026, 1, 1) + timedelta(microseconds=1001 * tick)).isoformat(
        " ", "microseconds"
    ),
}
FAR_AHEAD = 10**12
# How a row is stamped, and its value. Few values, so that a table without a key gets the very same row twice.
ROWS = st.lists(
    st.tuples(st.sampled_from(["later", "same", "later", "same", "null", "ahead"]), st.sampled_from([1, 2, 1, -1])),
    min_size=1,
    max_size=3,
)


class CursorLoads(RuleBasedStateMachine):
    def __init__(self, feed, cursor_type, has_key):
        super().__init__()
        self.feed, self.lakehouse, self.stamp, self.has_key = feed, feed.lakehouse, CURSORS[cursor_type], has_key
        self.tick, self.ids, self.extra, self.has_backup = 1, count(1), None, False
        self.source = []
        """Each row's id and value."""
        feed.create(f"id int, at {cursor_type}, v int")
        columns = {"id": "long", "v": {"type": "int", "min": 0}}
        feed.entity["contract"] = {"columns": columns, "max_reject_ratio": 1, **({"key": ["id"]} if has_key else {})}

    def teardown(self):
        self.lakehouse.close()

    def load(self, step):
        result = self.feed.run()
        event(f"{step}: {result.code}")
        assert result.code in ("NONE", "RAW-QUARANTINE"), result.message
        assert Counter(self.lakehouse.rows("silver.t")) == Counter(row for row in self.source if row[1] >= 0)

    def succeeds(self, result):
        assert not result.failed, result.message

    def adopt(self):
        assert self.lakehouse.project.adopt(TASK).refused == []

    @initialize(first=ROWS, second=ROWS)
    def start(self, first, second):
        assume(first != second)  # Hypothesis begins with the simplest history, which tries next to nothing.
        self.insert([("later", 1), *first])
        self.back_up()
        self.add_or_drop_a_column()
        self.insert(second)

    @rule(rows=ROWS)
    def insert(self, rows):
        for stamped, value in rows:
            self.tick += stamped == "later"
            at = None if stamped == "null" else self.stamp(FAR_AHEAD if stamped == "ahead" else self.tick)
            self.source.append((next(self.ids) if self.has_key else 1, value))
            self.feed.add(self.source[-1][0], at, v=value)
        self.load("insert")

    @precondition(lambda self: self.has_key)
    @rule(data=st.data(), value=st.integers(1, 3), is_later=st.booleans())
    def update(self, data, value, is_later):
        place, self.tick = data.draw(st.integers(0, len(self.source) - 1)), self.tick + is_later
        self.source[place] = (place + 1, value)
        self.feed.execute(f"UPDATE t SET v = {value}, at = '{self.stamp(self.tick)}' WHERE id = {place + 1}")
        self.load("update")

    @rule()
    def add_or_drop_a_column(self):
        added = None if self.extra else f"extra_{self.tick}"
        self.feed.execute(f"ALTER TABLE t {f'ADD {added} real DEFAULT 1' if added else f'DROP {self.extra}'}")
        self.extra = added
        self.load("alter")

    @rule(column=st.sampled_from(["at", "v"]))
    def land_as_text(self, column):
        self.feed.entity["as_text"] = sorted({*self.feed.entity.get("as_text", ()), column})
        self.load("as_text")

    @rule()
    def reset_the_cursor(self):
        self.lakehouse.project.reset_cursor(TASK)
        self.load("reset")

    @rule(data=st.data(), purge=st.booleans())
    def retract_and_read_again(self, data, purge):
        accepted = self.lakehouse.sql("select batch_id from control.batches where stage = 'accepted' order by 1")
        [batch] = data.draw(st.sampled_from(accepted))
        self.succeeds(self.lakehouse.project.retract(TASK, batch, "test data", purge=purge))
        self.has_backup = False
        self.reset_the_cursor()

    @rule(table=st.sampled_from(["silver.t", "bronze.t"]))
    def rebuild(self, table):
        self.succeeds(self.lakehouse.project.rebuild(table))
        self.load("rebuild")

    @rule()
    def compact_with_another_tool(self):
        self.lakehouse.delta("bronze.t").optimize.compact()
        self.load("compact")

    @rule()
    def lose_the_state_store(self):
        self.lakehouse.lose_state_store()
        self.adopt()
        self.load("adopt")

    @precondition(lambda self: not self.has_backup)
    @rule()
    def back_up(self):
        shutil.rmtree(self.lakehouse.root / "backups", ignore_errors=True)
        self.lakehouse.back_up("last")
        self.has_backup = True

    @precondition(lambda self: self.has_backup)
    @rule(folder=st.sampled_from([".goldseam", "lake"]))
    def restore(self, folder):
        self.lakehouse.restore("last", folder)
        self.has_backup = False
        if self.feed.run().code == "CFG-STATE-01":
            self.adopt()
        if self.feed.run().next_command == "goldseam rebuild silver.t":
            self.succeeds(self.lakehouse.project.rebuild("silver.t"))
        self.load(f"{folder} restored")


@pytest.mark.parametrize("has_key", [False, True], ids=["append", "merge"])
@pytest.mark.parametrize("cursor_type", CURSORS)
def test_silver_equals_the_source_through_any_history(request, tmp_path, cursor_type, has_key):
    roots = (tmp_path / str(number) for number in count())

    def machine():
        return CursorLoads(Feed(request, "sqlite", Lakehouse(next(roots))), cursor_type, has_key)

    play(machine, f"{cursor_type} {has_key}", histories=1, steps=12)
