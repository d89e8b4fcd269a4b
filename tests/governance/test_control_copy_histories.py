"""Whatever happens to the store and the lake, a refresh leaves the copies equal to `control.*`."""

import os
import random
import shutil
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta
from itertools import count

import pyarrow as pa
import pytest
import sqlalchemy as sa
from deltalake import DeltaTable

from goldseam.catalog.control import control_rows
from goldseam.lake.lake import Lake
from goldseam.lake.writer import Change, Writer
from goldseam.maintenance import control_copy
from goldseam.maintenance.control_copy import ControlCopy
from goldseam.state import change_log, control
from goldseam.state.schema import all_tables
from goldseam.state.store import Store

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TABLES = all_tables().tables


class Killed(BaseException):
    pass


class World:
    """A store, and a lake with the copies of some of its tables."""

    def __init__(self, store, folder, monkeypatch):
        self.store, self.folder, self.monkeypatch = store, folder, monkeypatch
        self.copy = ControlCopy(lake := Lake(str(folder), {}), store)
        self.lake, self.numbers, self.rows_read = lake, count(1), 0
        monkeypatch.setattr(control_copy, "_FILE_ROWS", 4)
        monkeypatch.setattr(control_copy, "control_rows", self._in_small_batches)

    def _in_small_batches(self, *arguments):
        for batch in control_rows(*arguments).read_all().to_batches(2):
            self.rows_read += batch.num_rows
            yield batch

    def copies_only(self, *tables):
        self.tables = tables
        self.monkeypatch.setattr(control_copy, "control_names", lambda: [f"control.{name}" for name in tables])

    def row(self, table, **given):
        """A new row, in which no value has been used before."""
        n = next(self.numbers)
        values = {"timestamp": NOW + timedelta(seconds=n), "date": date.fromordinal(730_000 + n), "boolean": n % 2 > 0}
        values |= {"long": n, "double": n / 3, "string": f"é'{n}", "json": {"é": n}}
        return {name: values[kind] for name, kind in control.column_types(table).items()} | given

    def insert(self, table, rows=1, **given):
        with self.store.writing() as connection:
            connection.execute(TABLES[table].insert(), [self.row(table, **given) for _ in range(rows)])

    def change_some(self, chance, name):
        """Inserts, updates or deletes some rows. An update may change the key."""
        table = TABLES[name]
        with self.store.writing() as connection:
            keys = sorted(connection.execute(sa.select(*table.primary_key)))
            for key in chance.sample(keys, min(len(keys), chance.randint(0, 3))):
                own, new = dict(zip(table.primary_key.columns.keys(), key, strict=True)), self.row(name)
                kept = {column: own[column] for column in own if chance.random() < 0.7}
                changes = [table.delete().filter_by(**own), table.update().filter_by(**own).values(new | kept)]
                connection.execute(chance.choice(changes))
                if len(own) > 1:
                    connection.execute(table.insert(), self.row(name) | dict(list(own.items())[:1]))
        self.insert(name, chance.randint(1, 3))

    def refresh_and_compare(self):
        """Returns how many rows of the store were read."""
        self.rows_read = 0
        self.copy.refresh()
        for name in self.tables:
            copied = pa.table(DeltaTable(self.folder / "control" / name).scan()).to_pylist()
            stored = control_rows(self.store, f"control.{name}").read_all()
            assert sorted(map(plain, copied)) == sorted(map(plain, stored.to_pylist())), name
        return self.rows_read

    def refresh_with(self, step, interruption):
        """Refreshes, and interrupts that before its nth transaction or commit."""
        steps = count()

        def interrupted(function):
            def call(*arguments):
                if next(steps) == step:
                    interruption()
                return function(*arguments)

            return call

        with self.monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((Store, "reading"), (Store, "writing"), (Writer, "apply")):
                patch.setattr(owner, name, interrupted(getattr(owner, name)))
            self.copy.refresh()

    def back_up_store(self):
        with self.store.reading() as connection:
            kept = (*self.tables, change_log.entries.name, change_log.copies.name)
            return {name: connection.execute(TABLES[name].select()).mappings().all() for name in kept}

    def restore_store(self, backup):
        # The log comes last, so that it is as it was, without what the triggers write here.
        with self.store.writing() as connection:
            for name, rows in backup.items():
                connection.execute(TABLES[name].delete())
                if rows:
                    connection.execute(TABLES[name].insert(), rows)

    def execute(self, statement):
        with self.store.writing() as connection:
            connection.exec_driver_sql(statement)


def plain(row):
    return str([value.timestamp() if isinstance(value, datetime) else value for value in row.values()])


def kill():
    raise Killed


@pytest.fixture(params=["sqlite", "postgresql"])
def world(request, tmp_path, monkeypatch):
    location = str(tmp_path / "state.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    with closing(Store(location)) as store:
        yield World(store, tmp_path / "lake", monkeypatch)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOLDSEAM_HISTORIES", "1"))))
def test_the_copy_equals_the_store_after_any_history(world, seed, tmp_path):
    chance = random.Random(f"{seed} {world.store.is_sqlite}")
    world.copies_only(name := chance.choice(["task_attempts", "events", "ingested_files", "batches"]))
    world.insert(name, 12)
    world.refresh_and_compare()
    stores, lakes = [], []

    def change():
        world.change_some(chance, name)

    def back_up():
        stores.append(world.back_up_store())
        lakes.append(shutil.copytree(world.folder, tmp_path / f"backup{len(lakes)}"))

    def restore_lake():
        shutil.rmtree(world.folder)
        shutil.copytree(chance.choice(lakes[-3:]), world.folder)

    def lose_triggers():
        world.execute(f"DROP TRIGGER IF EXISTS log_{name}_insert" + ("" if world.store.is_sqlite else f" ON {name}"))
        change()

    def another_process():
        change()
        world.copy.refresh()
        change()

    def interrupted():
        change()
        interruption = chance.choice([kill, kill, change, another_process, lambda: (back_up(), change())])
        world.refresh_with(chance.randrange(7), interruption)

    rare = [
        lose_triggers,
        lambda: world.execute(f"{'DELETE FROM' if world.store.is_sqlite else 'TRUNCATE'} {name}"),
        lambda: world.copy.purge(f"control.{name}"),
    ]
    usual = [
        change,
        interrupted,
        interrupted,
        back_up,
        restore_lake,
        lambda: world.restore_store(chance.choice(stores[-3:])),
    ]
    back_up()
    for _ in range(15):
        for event in chance.choices(usual * 3 + rare, k=chance.randint(1, 3)):
            event()
        world.refresh_and_compare()
        assert world.copy.refresh() == []


def test_the_log_of_every_table_names_the_rows_that_changed(world):
    chance = random.Random(0)
    for name in sorted({*control.table_names()} - {"store"}):
        world.insert(name, 4)
        before = control_rows(world.store, f"control.{name}").read_all().to_pylist()
        with world.store.writing() as connection:
            change_log.record_read(connection, first := change_log.begin(connection, TABLES[name], None))
        world.change_some(chance, name)
        with world.store.writing() as connection:
            changed = change_log.begin(connection, TABLES[name], first.token).changed_keys
            keys = set(connection.execute(changed))

        columns = [each.name for each in change_log.key_columns(TABLES[name])]
        kept = [row for row in before if tuple(row[each] for each in columns) not in keys]
        fresh, after = (control_rows(world.store, f"control.{name}", each).read_all() for each in (changed, None))
        assert sorted(map(plain, kept + fresh.to_pylist())) == sorted(map(plain, after.to_pylist())), name


@pytest.mark.parametrize("killed_at", [None, 5, 6], ids=["undisturbed", "killed before its commit", "killed after"])
def test_only_changed_rows_are_read_and_only_their_files_rewritten(world, killed_at):
    world.copies_only("events")
    world.insert("events", 40)
    assert (world.refresh_and_compare(), world.refresh_and_compare()) == (40, 0)
    before = set(DeltaTable(world.folder / "control/events").file_uris())

    world.execute("UPDATE events SET message = 'masked' WHERE event_id = 3")
    world.insert("events")
    if killed_at:
        world.refresh_with(killed_at, kill)

    assert world.refresh_and_compare() == (0 if killed_at == 6 else 2)
    assert (len(before), len(before - set(DeltaTable(world.folder / "control/events").file_uris()))) == (10, 1)
    world.insert("events")
    world.copy.refresh()
    with world.store.reading() as connection:
        assert [len(connection.execute(each.select()).all()) for each in (change_log.entries, change_log.copies)] == [
            0,
            1,
        ]


@pytest.mark.parametrize("world", ["postgresql"], indirect=True)
def test_a_transaction_that_began_first_and_commits_last_is_copied(world):
    world.copies_only("events")
    world.copy.refresh()
    with world.store.writing() as slow:
        slow.execute(TABLES["events"].insert(), world.row("events"))
        world.insert("events")
        assert world.refresh_and_compare() == 1
    assert world.refresh_and_compare() == 1


@pytest.mark.parametrize("world", ["sqlite"], indirect=True)
@pytest.mark.parametrize("fault", ["written by 0.1.0", "deleted from", "restored", "file lost", "file damaged"])
def test_a_copy_that_is_not_as_it_was_left_is_written_whole(world, fault):
    world.copies_only("events")
    for _ in range(2):
        world.insert("events", 5)
        world.copy.refresh()
    delta, table = DeltaTable(world.folder / "control/events"), world.lake.open("control.events")
    smallest = world.folder / "control/events" / min(table.files, key=lambda file: file.rows).path
    {
        "written by 0.1.0": lambda: Writer(world.lake, {"store_id": world.store.id}, lambda: None).apply(
            table, Change(new_schema=table.schema, marks={"fingerprint": 1})
        ),
        "deleted from": lambda: delta.delete("event_id = 1"),
        "restored": lambda: delta.restore(1),
        "file lost": smallest.unlink,
        "file damaged": lambda: (smallest.write_bytes(b"PAR1"), world.execute("UPDATE events SET message = 'x'")),
    }[fault]()
    assert world.refresh_and_compare() == 10
