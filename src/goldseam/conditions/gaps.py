"""Keeps the record of the batches that each entity lacks, as its tasks end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import Code, Status
from goldseam.conditions.skipped_dates import LoadHistory, asked_for
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.pipeline.request import Action
from goldseam.runner.observers import Observer
from goldseam.runner.plan import RunRequest
from goldseam.state import batches, latest_outcomes, task_runs
from goldseam.state.batches import DeliveryState, Stage
from goldseam.state.gaps import Gap, gaps
from goldseam.state.latest_outcomes import Loaded
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun, TaskState

_RECENT = 120
"""How many of the newest deliveries show a feed's habit."""
_LOADS_RECALLED = 400


def counts(config: ProjectConfig, spec: EntitySpec, gap: Gap, loaded_day: date | None) -> bool:
    """Tells whether a gap leaves its table incomplete. A date run before its time does once a later one loads."""
    if loaded_day is not None and gap.day < loaded_day:
        return not _is_replaced(spec, has_landed=gap.has_landed)
    return gap.has_landed or gap.day <= config.day_at(gap.since, spec.date_offset)


def _is_replaced(spec: EntitySpec, *, has_landed: bool) -> bool:
    """Tells whether a later snapshot leaves the table the same, whatever an earlier batch held."""
    contract = spec.contract
    if contract is None or spec.mode != "snapshot":
        return False
    # A source with no `{date}` shows all that it has each time, unless it is a file that is written anew.
    shows_all = not spec.entity.is_dated and not (has_landed and spec.entity.reads_files)
    return contract.write == "replace" or (contract.write == "merge" and (contract.deletes_missing or shows_all))


@dataclass
class GapKeeper(Observer):
    config: ProjectConfig
    on_skipped: Callable[[Connection, TaskRun, Sequence[date]], None]
    """Is told of dates that no run was made for, and so no failure has told anybody of."""

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        spec = self.config.entities.get(task.task)
        if spec is None or task.state == TaskState.EXCLUDED or task.ended_at is None:
            return
        ledger = _Ledger(connection, self.config, spec, task.ended_at)
        if task.action == Action.DISMISS and task.succeeded:
            ledger.dismiss(run, RunRequest.from_json(run.request))
        loads = [task] if task.action == Action.LOAD else []
        skipped = ledger.update(loads, run.started_at, after_retraction=task.action == Action.RETRACT)
        # The scheduler skips dates only while it is down. Its heartbeat tells of that, and it catches most of them up.
        if skipped and run.slot is None:
            self.on_skipped(connection, task, skipped)


def find_gaps_again(connection: Connection, config: ProjectConfig, spec: EntitySpec, now: datetime) -> None:
    """Works out an entity's gaps from its batches and its recent loads, after its records were replaced."""
    recent = task_runs.history(connection, spec.task, _LOADS_RECALLED) if spec.mode == "snapshot" else []
    loads = [each for each in reversed(recent) if each.action == Action.LOAD and each.state != TaskState.EXCLUDED]
    _Ledger(connection, config, spec, now).update(loads, now)


class _Ledger:
    """One entity's gaps, within one transaction."""

    def __init__(self, connection: Connection, config: ProjectConfig, spec: EntitySpec, now: datetime) -> None:
        self._connection, self._config, self._spec, self._now = connection, config, spec, now
        self._present = config.day_at(now, spec.date_offset)
        self._stored = {gap.batch_id: gap for gap in gaps.find(connection, table_name=spec.table)}
        self._gaps = dict(self._stored)

    def dismiss(self, run: Run, request: RunRequest) -> None:
        """Gives up the gaps that a request names. A date that is not on record as one is given up all the same."""
        named = request.batch_id or ""
        if request.last is None and not batches.of_batch(self._connection, self._spec.table, named):
            self._gaps.setdefault(named, self._new(named))
        for batch_id, gap in self._gaps.items():
            if gap.dismissed_at is None and BatchId.parse(batch_id).is_among(named, request.last):
                self._gaps[batch_id] = replace(
                    gap, dismissed_at=self._now, dismissed_by=run.started_by, dismissed_reason=request.reason
                )

    def update(self, loads: Sequence[TaskRun], began: datetime, *, after_retraction: bool = False) -> list[date]:
        """Takes in these loads, oldest first, of a run that `began` then. Returns the dates newly found skipped."""
        connection, spec = self._connection, self._spec
        first = int(spec.mode != "snapshot")
        named = {*self._open(), *(str(BatchId(each.snapshot_date, first)) for each in loads if each.snapshot_date)}
        states = batches.states(connection, spec.table, _RECENT, named, waiting=spec.contract is not None)
        newest = {each.batch_id: each for each in states}
        held = {each.batch_id for each in states if self._is_held(each)}
        for load in loads:
            if spec.mode == "snapshot":
                self._snapshot_ended(load, newest.get(str(load.snapshot_date)))
            else:
                self._increment_ended(load, {name: each for name, each in newest.items() if each.landed_at}, began)
        self._follow_deliveries(newest, held, {each.batch_id: each for each in loads if not each.succeeded})
        loaded = self._loaded([each for each in states if self._is_held(each)])
        latest_outcomes.record_loaded(connection, spec.task, loaded, after_retraction=after_retraction)
        history = LoadHistory(connection, self._config, spec, max(self._present, loaded.loaded_day or self._present))
        found = history.skipped(states[-_RECENT:], loads, self._gaps)
        self._gaps |= {str(day): self._new(str(day)) for day in found}
        for batch_id, gap in self._open().items():
            if loaded.loaded_day and gap.day < loaded.loaded_day and _is_replaced(spec, has_landed=gap.has_landed):
                del self._gaps[batch_id]
        self._save()
        return [day for day in found if str(day) in self._gaps]

    def _loaded(self, held: Sequence[DeliveryState]) -> Loaded:
        """Sums up the deliveries that readers have. One that is dated far ahead was mistyped."""
        horizon = self._present + timedelta(days=self._spec.days_ahead - max(self._spec.date_offset, 0))
        days = [(day, each.code) for each in held if (day := BatchId.parse(each.batch_id).day) <= horizon]
        newest = max((day for day, _ in days), default=None)
        is_whole = _is_replaced(self._spec, has_landed=True)
        doubted = (day for day, code in days if code == Code.RAW_SUSPECT and (day == newest or not is_whole))
        return Loaded(self._spec.target if newest else None, newest, max(doubted, default=None))

    def _new(self, batch_id: str, load: TaskRun | None = None) -> Gap:
        gap = Gap(self._spec.table, batch_id, self._spec.task, self._now)
        return replace(gap, run_id=load.run_id, code=load.code, own_command=load.next_command) if load else gap

    def _open(self) -> dict[str, Gap]:
        return {batch_id: gap for batch_id, gap in self._gaps.items() if gap.dismissed_at is None}

    def _is_held(self, state: DeliveryState) -> bool:
        """Tells whether readers have a delivery. Without a contract, they read bronze."""
        if self._spec.contract is None:
            return state.stage in (Stage.LANDED, Stage.ACCEPTED, Stage.DISMISSED, Stage.EXPIRED)
        return state.stage == Stage.ACCEPTED or (state.stage == Stage.EXPIRED and state.status != Status.FAILED)

    def _snapshot_ended(self, load: TaskRun, newest: DeliveryState | None) -> None:
        batch_id, has_rows = str(load.snapshot_date), load.total_rows > load.erased_rows
        if not load.succeeded:
            self._lacks(batch_id, load)
        elif has_rows and newest is None:
            # Only a restore of the lake takes a loaded batch off the record.
            self._lacks(batch_id, None)
        elif newest is None or newest.stage != Stage.LANDED:
            self._gaps.pop(batch_id, None)

    def _increment_ended(self, load: TaskRun, landed: Mapping[str, DeliveryState], began: datetime) -> None:
        """Records a load that did not get to land, or closes the gaps of those that its source has now made up for."""
        if not self._has_read(load, landed):
            self._lacks(str(load.snapshot_date), load)
            return
        for batch_id, gap in self._open().items():
            # A repair finishes the batch that its run took, so it makes up for no later run.
            is_earlier = gap.run_id in (None, load.run_id) or gap.since <= began
            if (
                not gap.has_landed
                and is_earlier
                and asked_for(self._spec, gap.day) == asked_for(self._spec, load.snapshot_date)
            ):
                del self._gaps[batch_id]

    def _has_read(self, load: TaskRun, landed: Mapping[str, DeliveryState]) -> bool:
        """Tells whether an incremental load has taken what its source had for its date."""
        days = {BatchId.parse(each.batch_id).day for each in landed.values()}
        has_rows = load.snapshot_date in days or any(each.run_id == load.run_id for each in landed.values())
        if load.batch_id not in landed:
            return load.succeeded or (load.code == Code.RAW_EMPTY and has_rows)
        # Its outcome may be that of other dates' batches, which had waited.
        return has_rows or not self._spec.entity.is_dated or (load.succeeded and self._spec.allow_empty)

    def _lacks(self, batch_id: str, load: TaskRun | None) -> None:
        known = self._gaps.get(batch_id)
        # A date's later increments are not given up with an earlier one.
        is_given_up = known and known.dismissed_at and (self._spec.mode == "snapshot" or known.day < self._present)
        if not is_given_up:
            self._gaps[batch_id] = self._since(known, self._new(batch_id, load))

    def _since(self, known: Gap | None, gap: Gap) -> Gap:
        """Returns a gap with the time at which it first opened, if it was open and due."""
        is_same = known and known.dismissed_at is None and (self._spec.mode == "snapshot" or known.has_landed)
        return (
            replace(gap, since=known.since)
            if known and is_same and counts(self._config, self._spec, known, None)
            else gap
        )

    def _follow_deliveries(
        self, newest: Mapping[str, DeliveryState], held: set[str], failed: Mapping[str | None, TaskRun]
    ) -> None:
        """Opens a gap for each batch that waits in bronze, and closes those whose newest delivery has got further."""
        for batch_id, state in newest.items():
            known, load = self._gaps.get(batch_id), failed.get(batch_id)
            if state.stage == Stage.LANDED and not self._is_held(state):
                gap = (
                    known
                    if known and known.dismissed_at is None and not load
                    else self._since(known, self._new(batch_id, load))
                )
                self._gaps[batch_id] = replace(gap, code=state.code, has_landed=True, is_resend=batch_id in held)
            elif known and known.dismissed_at is None:
                is_lost = state.stage == Stage.EXPIRED and batch_id not in held
                if is_lost or (state.stage == Stage.PLANNED and not BatchId.parse(batch_id).is_increment):
                    self._gaps[batch_id] = replace(known, has_landed=False, is_resend=batch_id in held)
                else:
                    del self._gaps[batch_id]
        for batch_id in self._open().keys() - newest.keys():
            # Mended files have taken the place of that increment.
            if BatchId.parse(batch_id).is_increment:
                del self._gaps[batch_id]

    def _save(self) -> None:
        for batch_id in self._stored.keys() - self._gaps.keys():
            gaps.remove(self._connection, table_name=self._spec.table, batch_id=batch_id)
        gaps.save(self._connection, *(gap for each, gap in self._gaps.items() if gap != self._stored.get(each)))
