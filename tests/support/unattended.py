"""A project left to its scheduler on a fake clock, with owners who answer on loopback."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from goldseam.batch import BatchId
from goldseam.catalog.lineage import tables_read
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code
from goldseam.config.durations import parse_duration
from goldseam.config.templates import fill_date
from goldseam.pipeline.request import Action
from goldseam.project import workspace_of
from goldseam.runner.workers.base import Command, FindCommit, Signal
from goldseam.state import batches, tables
from goldseam.state.batches import Delivery, Stage
from goldseam.state.tables import TableRecord
from tests.support.lakehouse import Lakehouse
from tests.support.receivers import HttpReceiver

START = datetime(2026, 1, 5, 6, tzinfo=UTC)
"""A Monday."""
ROLES = {"platform": "ops", "source": "shop", "silver": "data", "gold": "analytics", "admin": "lead"}
KILL_WORKER, KILL_RUNNER, HANG = "kill the worker", "kill the runner", "hang"


class StandIn:
    """Plays each task at once. It leaves in the state store what a real one would, and nothing in the lake.

    A delivered file holds its number of rows, or a code to fail with. `fault(name)` may give a code or a mishap.
    """

    def __init__(self, store):
        self.store = store
        self.fault = lambda name: None
        self.played = []

    def start(self, work, send, environment):
        if isinstance(work, FindCommit):
            send(Signal("done"))
            return lambda: None
        name = work.arguments[0] if isinstance(work, Command) else work.spec.task
        self.played.append(name)
        fault = self.fault(name)
        if fault == KILL_RUNNER:
            raise SystemExit
        if fault == HANG:
            return lambda: send(Signal("died", "was stopped"))
        if fault == KILL_WORKER:
            send(Signal("died", "was killed"))
        else:
            outcome = Outcome.failed(fault, "It failed as scripted.") if fault else self._play(work)
            send(Signal("done", outcomes=(outcome,)))
        return lambda: None

    def close(self):
        pass

    def _play(self, work):
        if isinstance(work, Command):
            return Outcome.ok("It ran.")
        with self.store().writing() as connection:
            return self._build(connection, work) if work.action is Action.BUILD else self._load(connection, work)

    def _build(self, connection, request):
        read = tables.records(connection, tables_read(request.spec.sql, request.sql_dialect))
        inputs = {name: {"id": each.table_id, "version": each.version} for name, each in read.items()}
        _commit(connection, request.spec.target, request.now, inputs)
        return Outcome.ok("12 rows built.", rows=12)

    def _load(self, connection, request):
        spec, batch_id = request.spec, request.date.isoformat()
        file = request.places.root / "landing" / fill_date(spec.entity.path, request.date)
        if not file.exists():
            return Outcome.ok("Nothing is new.") if spec.allow_empty else Outcome.failed(Code.RAW_EMPTY, "No file.")
        if not (text := file.read_text().strip()).isdecimal():
            return Outcome.failed(text, "The delivery is bad.")
        if spec.mode == "incremental":
            batch_id = f"{batch_id}.{int(f'{request.now:%H%M%S}') + 1:06}"
            file.unlink()
        outcome = Outcome.ok(f"{text} rows loaded.", batch_id, int(text))
        known = {"landed_at": request.now, "parts": {"f": int(text)}, "outcome": outcome, "checked_by": request.run_id}
        delivery = Delivery(spec.table, BatchId.parse(batch_id), 1, spec.task, request.run_id, Stage.ACCEPTED, **known)
        batches.save(connection, delivery)
        for name in {f"bronze.{spec.table}", spec.target}:
            _commit(connection, name, request.now)
        return outcome


def _commit(connection, name, now, inputs=None):
    before = tables.records(connection, [name]).get(name)
    version = before.version + 1 if before else 0
    tables.save(connection, TableRecord(name, name, version, version, now, 1, inputs or {}))


class Unattended(Lakehouse):
    """Each role has an owner with a webhook. Tasks are played by a `StandIn`, unless `real`."""

    def __init__(self, root, *, real=False):
        self._open = ExitStack()
        self.hooks = {owner: self._open.enter_context(HttpReceiver()) for owner in ROLES.values()}
        super().__init__(root)
        self.now = START
        if not real:
            self.stand_in = workspace_of(self.project).executor = StandIn(lambda: workspace_of(self.project).store)
        # The hourly chores read and write the whole lake, which only their own test waits for.
        self.without_chores = self._open.enter_context(ExitStack())
        self.without_chores.enter_context(patch("goldseam.governance.audit.audit", return_value=[]))
        self.copy_control = self.without_chores.enter_context(patch("goldseam.maintenance.control_copy.copy_control"))

    def settings(self, **keys):
        owners = {name: {"urgent": [name], "digest": [name]} for name in self.hooks}
        channels = {name: {"type": "webhook", "url": hook.url} for name, hook in self.hooks.items()}
        super().settings(**{"roles": ROLES, "owners": owners, "channels": channels} | keys)

    def feed(self, *names, source="Shop", path="{date}.csv", **keys):
        """A load whose entities stop at bronze."""
        self.load({name: {"path": f"{name}/{path}"} for name in names}, source, **{"retry_delay": "0s"} | keys)

    def job(self, name, trigger, **tasks):
        self.write(f"jobs/{name}.yml", {"trigger": trigger, "tasks": tasks or {name: {"command": [name]}}})

    def tick(self, after="0s"):
        """Moves the clock on and ticks; the targets that were started."""
        self.now += parse_duration(after)
        self.report = self.project.tick()
        assert self.report.trouble == []
        return [decision.target for decision in self.report.started]

    def ticks(self, span, every):
        """The times at which something was started."""
        steps = range(parse_duration(span) // parse_duration(every))
        return [self.now for _ in steps if self.tick(every)]

    def decision(self, target, after="0s"):
        return next(each for each in self.project.schedule(self.now + parse_duration(after)) if each.target == target)

    def told(self):
        """Each message since the last call, as (owner, event, code)."""
        found = [(owner, each.json) for owner, hook in self.hooks.items() for each in hook.accepted]
        self.messages = [message for _, message in found]
        for hook in self.hooks.values():
            hook.received.clear()
        return [(owner, message["event"], message["code"]) for owner, message in found]

    def state(self, query):
        with workspace_of(self.project).store.reading() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(query)]

    def loaded(self, table):
        """The days of January that the table has a good batch for."""
        found = self.state(f"select batch_id from batches where table_name = '{table}' and status = 'OK' order by 1")
        return [int(batch_id[8:10]) for (batch_id,) in found]

    def close(self):
        super().close()
        self._open.close()


def minutes(times, since):
    return [(time - since) // timedelta(minutes=1) for time in times]
