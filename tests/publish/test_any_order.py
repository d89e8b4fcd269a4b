"""One property for every write mode: whatever is added, resent or removed, `apply` leaves what `from_scratch` gives.

For the modes with deletes or a history, that is also held against the rules written out in plain Python.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from typing import get_args

import pyarrow as pa
import pytest

from goldseam.batch import Operation
from goldseam.config.contract import WriteModeName
from goldseam.lake.lake import Lake
from goldseam.lake.staged_files import Layout, stage_files
from goldseam.lake.writer import Change, Writer
from goldseam.publish.base import Update, union
from goldseam.publish.current import Current
from goldseam.publish.history import History
from goldseam.publish.registry import WRITE_MODES
from goldseam.publish.versioned import Versioned
from tests.support.histories import HISTORIES

COLUMNS = pa.schema([("id", pa.int64()), ("version", pa.int64()), ("value", pa.string()), ("seen", pa.int64())])
BATCHES = ["2026-01-01", "2026-01-02", "2026-01-03.000001", "2026-01-03.000002", "2026-01-04", "2026-01-05"]
FEED = {"is_feed": True, "has_row_order": True}
KINDS = {
    "by_batch": {},
    "by_order": {"order_by": ("version",)},
    "missing": {"deletes_missing": True},
    "feed": {"order_by": ("version",), **FEED},
    "files": {"has_positions": True, **FEED},
    "files_by_order": {"has_positions": True, "order_by": ("version",), **FEED},
    "events": {"has_positions": True, "has_events": True, **FEED},
}


@dataclass
class Others:
    engine: object
    batches: dict

    def ids(self):
        return sorted(self.batches)

    def rows(self, *, batch_id=None, keys=None):
        chosen = [rows for each, rows in self.batches.items() if batch_id in (None, each)]
        same_key = self.engine.dialect.same(["id"], "b", "k")
        return [
            f"(SELECT b.* FROM {rows} AS b SEMI JOIN {keys} AS k ON {same_key})" if keys else rows for rows in chosen
        ]


def random_row(mode, chance):
    row = {
        "id": chance.choice([1, 2, 3, 4] + ([] if mode.not_null else [None])),
        "version": chance.choice([1, 2, 3, 4, 5] + ([] if mode.keeps_the_past else [None])),
        "value": chance.choice(["a", "a", "b", None]),
        "seen": chance.randrange(3),
    }
    if getattr(mode, "is_feed", False):
        row |= {"_operation": chance.choice(["upsert"] * 3 + ["delete"]), "_position": f"{chance.randrange(9)}"}
    if getattr(mode, "has_events", False):
        row["_changed_at"] = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(6))
        luck = chance.random()
        row |= {"_unchanged": "value", "value": None} if luck < 0.15 and row["_operation"] == "upsert" else {}
        # A truncate shares its position with no other event.
        row |= {"_operation": "truncate", "id": None, "_position": f"{row['_position']}t"} if luck > 0.97 else {}
    return row


def reduced(engine, mode, chance, batch_id, rows):
    added = mode.change_columns if getattr(mode, "is_feed", False) else []
    schema = pa.schema([*COLUMNS, *added, ("_file", pa.string()), ("_n", pa.int64())])
    numbered = [row | {"_file": "f", "_n": n} for n, row in enumerate(rows)]
    sent = engine.stream_in(pa.Table.from_pylist(numbered, schema).to_reader())
    parts = [mode.reduce(engine, sent, ["_file", "_n"]).rows]
    if getattr(mode, "deletes_missing", False):
        parts.append(mode.presence(engine.dialect, f"(SELECT {chance.randrange(1, 9)} AS id)", Operation.REJECTED))
        parts += [mode.presence(engine.dialect, None, Operation.WHOLE)] * (chance.random() < 0.8)
    rows = " UNION ALL ".join(f"SELECT * FROM {each} AS p" for each in parts)
    return engine.stage(
        f"SELECT *, '{batch_id}' AS _batch_id, DATE '{batch_id[:10]}' AS _snapshot_date FROM ({rows}) AS r"
    )


def dicts(engine, schema, rows):
    found = engine.rows(f"SELECT {engine.dialect.names(schema.names)} FROM {rows} AS r")
    return [dict(zip(schema.names, row, strict=True)) for row in found]


def bag(mode, rows):
    return Counter(tuple(row[name] for name in mode.schema.names) for row in rows)


def by_the_rules(mode, rows):
    by_key = defaultdict(list)
    for row in (row for row in rows if row["_operation"] in ("upsert", "delete")):
        by_key[row["id"]].append(row)
    named = {(row["id"], row["_batch_id"]) for row in rows if row["_operation"] != "whole"}
    ends = [row for row in rows if row["_operation"] in ("whole", "truncate")]
    for key, versions in by_key.items():
        due = [end for end in ends if end["_operation"] == "truncate" or (key, end["_batch_id"]) not in named]
        versions += [end | {"id": key, "_operation": "delete"} for end in due]
        versions.sort(key=lambda row: [(row[name] is not None, row[name]) for name in mode.order.columns])
        for before, row in pairwise(versions):
            row["value"] = before["value"] if row.get("_unchanged") else row["value"]
        yield from (
            history(mode, versions) if mode.keeps_the_past else versions[-1:] * (versions[-1]["_operation"] == "upsert")
        )


def history(mode, versions):
    sent = [row[mode.order.time] for row in versions]
    times = [max(sent[: place + 1]) if mode.has_events else min(sent[place:]) for place in range(len(sent))]
    timed = [
        (row, start, end) for row, start, end in zip(versions, times, [*times[1:], None], strict=True) if start != end
    ]
    tracked = ["_operation", "value", *["version"] * (not mode.order_by)]
    for _, run in groupby(timed, lambda each: [each[0][name] for name in tracked]):
        run = list(run)
        if run[0][0]["_operation"] == "upsert":
            yield run[-1][0] | {"_valid_from": run[0][1], "_valid_to": run[-1][2]}


def play(engine, folder, mode, seed, steps=10):
    chance, sql = random.Random(seed), engine.dialect
    writer, layout = Writer(Lake(str(folder), {}), {}, lambda: None), Layout(mode.schema)
    table, accepted, sent = writer.create("silver.t", layout, "", {}), {}, []
    versions = isinstance(mode, Versioned) and writer.create("versions.t", Layout(mode.batch_schema), "", {})
    for step in range(steps):
        # Half of the histories begin in order, as most real ones do.
        touched = [BATCHES[step]] if seed % 2 and step < 5 else chance.sample(BATCHES, chance.choice([1, 1, 2]))
        added = {}
        for batch_id in (each for each in touched if chance.random() < 0.8):
            sent = [row for row in sent if chance.random() < 0.6]
            sent += [random_row(mode, chance) for _ in range(chance.randrange(5))]
            added[batch_id] = reduced(engine, mode, chance, batch_id, sent)
        removed = [each for each in touched if accepted.pop(each, None)]
        if not (added or removed):
            continue
        update = Update(added, removed, Others(engine, dict(accepted)))
        update = replace(update, revision=mode.revise(engine, versions, update)) if versions else update
        rewrite = mode.apply(engine, table, update)
        rows = f"SELECT * FROM {union(sql, mode.schema, rewrite.add)} AS r"
        table = writer.apply(table, Change(stage_files(engine, rows, layout) if rewrite.add else [], rewrite.remove))
        if versions:
            remove, kept = update.revision.removed.removal(engine)
            versions = writer.apply(versions, Change([*update.revision.added, *kept], remove))
        accepted |= added
        found = bag(mode, dicts(engine, mode.schema, table.relation(engine)))
        if not accepted:
            assert not found
            continue
        every = mode.union(sql, accepted.values())
        assert found == bag(mode, dicts(engine, mode.schema, mode.from_scratch(engine, every, accepted)))
        assert not versions or found == bag(mode, by_the_rules(mode, dicts(engine, mode.batch_schema, every)))


def test_the_yaml_offers_every_write_mode():
    assert set(get_args(WriteModeName)) == set(WRITE_MODES)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["append", "merge", "replace"])
def test_applying_in_any_order_gives_the_table_from_scratch(engine, tmp_path, name, seed):
    order_by, not_null = ("version",) if seed % 2 else (), ["id"] if seed % 4 < 2 else []
    play(engine, tmp_path, WRITE_MODES[name](COLUMNS, ("id",), order_by, not_null=not_null), seed)


@pytest.mark.parametrize("seed", range(1, 1 + (HISTORIES or 1)))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("write", [Current, History])
def test_deletes_and_history_follow_the_rules_in_any_order(engine, tmp_path, monkeypatch, write, kind, seed):
    monkeypatch.setattr("goldseam.publish.history._SLICE_ROWS", 6)
    mode = write(COLUMNS, ("id",), not_null=["id"] if seed % 3 else [], untracked=["seen"], **KINDS[kind])
    play(engine, tmp_path, mode, seed)
