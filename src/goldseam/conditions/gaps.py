"""Keeps the record of the batches that each entity lacks, as its tasks end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import Status
from goldseam.conditions.skipped_dates import skipped_dates
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.config.templates import fill_date
from goldseam.pipeline.request import Action
from goldseam.pipeline.rest_days import rests_on
from goldseam.runner.observers import Observer
from goldseam.runner.plan import RunRequest
from goldseam.state import batches, latest_outcomes, task_runs
from goldseam.state.batches import DeliveryState, Stage
from goldseam.state.gaps import Gap, gaps
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun, TaskState

_RECENT = 120
"""How many of the newest deliveries show a feed's habit."""
_LOADS_RECALLED = 400


def is_harmless(spec: EntitySpec, gap: Gap, loaded_day: date | None) -> bool:
    """Tells whether a later snapshot has left the table as it would be with the missing batch."""
    contract = spec.contract
    if contract is None or spec.mode != "snapshot" or loaded_day is None or gap.day >= loaded_day:
        return False
    # A source with no `{date}` shows all that it has each time, unless it is a file that is written anew.
    shows_all = not spec.entity.is_dated and not (gap.has_landed and spec.entity.reads_files)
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
        skipped = ledger.update([task] if task.action == Action.LOAD else [], run.started_at)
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
        self._connection, self._spec, self._now = connection, spec, now
        self._present = config.day_at(now, spec.date_offset)
        self._freshness = config.loads[spec.lock].freshness
        self._stored = {gap.batch_id: gap for gap in gaps.find(connection, task=spec.task)}
        self._gaps = dict(self._stored)

    def dismiss(self, run: Run, request: RunRequest) -> None:
        """Gives up the gaps that a request names. A date that is not on record as one is given up all the same."""
        named = request.batch_id or ""
        if request.last is None and not BatchId.parse(named).is_increment:
            self._gaps.setdefault(named, Gap(self._spec.task, named, self._now))
        dismissal = {"dismissed_by": run.started_by, "dismissed_reason": request.reason}
        for batch_id, gap in self._gaps.items():
            if gap.dismissed_at is None and BatchId.parse(batch_id).is_among(named, request.last):
                self._gaps[batch_id] = replace(gap, dismissed_at=self._now, **dismissal)  # type: ignore[arg-type]

    def update(self, loads: Sequence[TaskRun], began: datetime) -> list[date]:
        """Takes in these loads, oldest first, of a run that `began` then. Returns the dates newly found skipped."""
        connection, spec = self._connection, self._spec
        named = {*self._open(), *(str(each.snapshot_date) for each in loads)}
        states = batches.states(connection, spec.table, _RECENT, named, waiting=spec.contract is not None)
        newest = {each.batch_id: each for each in states}
        held = {each.batch_id for each in states if self._is_held(each)}
        for load in loads:
            if spec.mode == "snapshot":
                self._snapshot_ended(load, newest.get(str(load.snapshot_date)))
            else:
                self._increment_ended(load, has_read=load.succeeded or load.batch_id in newest, began=began)
        self._follow_deliveries(newest, held, {each.batch_id: each for each in loads if not each.succeeded})
        days = (BatchId.parse(batch_id).day for batch_id in held)
        loaded_day = max((day for day in days if day <= self._present), default=None)
        found = self._skipped_snapshots(states, loads) if spec.mode == "snapshot" else self._skipped_increments(loads)
        skipped = {str(day): day for day in found if str(day) not in self._gaps and not rests_on(connection, spec, day)}
        self._gaps |= {batch_id: Gap(spec.task, batch_id, self._now) for batch_id in skipped}
        for batch_id, gap in self._open().items():
            if is_harmless(spec, gap, loaded_day):
                del self._gaps[batch_id]
        self._save(loaded_day)
        return [day for batch_id, day in skipped.items() if batch_id in self._gaps]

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
        elif known := self._gaps.get(batch_id):
            # The source had nothing to replace the failed delivery, so another repair would do nothing.
            self._gaps[batch_id] = replace(known, run_id=None)

    def _increment_ended(self, load: TaskRun, *, has_read: bool, began: datetime) -> None:
        """Records a load that did not get to land, or closes the gaps of those that its source has now made up for."""
        if not has_read:
            self._lacks(str(load.snapshot_date), load)
            return
        for batch_id, gap in self._open().items():
            # A repair finishes the batch that its run took, so it makes up for no later run.
            is_earlier = gap.run_id in (None, load.run_id) or gap.since <= began
            if not gap.has_landed and is_earlier and self._asked(gap.day) == self._asked(load.snapshot_date):
                del self._gaps[batch_id]

    def _lacks(self, batch_id: str, load: TaskRun | None) -> None:
        known = self._gaps.get(batch_id)
        # A date's later increments are not given up with an earlier one.
        is_given_up = known and known.dismissed_at and (self._spec.mode == "snapshot" or known.day < self._present)
        if not is_given_up and date.fromisoformat(batch_id) <= self._present:
            since = known.since if known and self._spec.mode == "snapshot" else self._now
            run_id, code = (load.run_id, load.code) if load else (None, None)
            self._gaps[batch_id] = Gap(self._spec.task, batch_id, since, run_id, code)

    def _follow_deliveries(
        self, newest: Mapping[str, DeliveryState], held: set[str], failed: Mapping[str | None, TaskRun]
    ) -> None:
        """Opens a gap for each batch that waits in bronze, and closes those whose newest delivery has got further."""
        for batch_id, state in newest.items():
            known, load = self._gaps.get(batch_id), failed.get(batch_id)
            if state.stage == Stage.LANDED and not self._is_held(state):
                was_open = known is not None and known.dismissed_at is None
                since, run_id = (known.since, known.run_id) if known and was_open else (self._now, None)
                run_id, is_resend = load.run_id if load else run_id, batch_id in held
                self._gaps[batch_id] = Gap(self._spec.task, batch_id, since, run_id, state.code, True, is_resend)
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

    def _skipped_snapshots(self, states: Sequence[DeliveryState], loads: Sequence[TaskRun]) -> list[date]:
        recent = states[-_RECENT:]
        landed = [(each.landed_at, BatchId.parse(each.batch_id).day) for each in recent if each.landed_at]
        if not (landed and self._spec.entity.is_dated):
            return []
        first = min(day for _, day in landed)
        asked = (*(each.snapshot_date for each in loads), *(gap.day for gap in self._gaps.values() if gap.run_id))
        known = {day for day in (*(day for _, day in landed), *asked) if day and first <= day <= self._present}
        found = [day for day in skipped_dates(known, min(landed)[1], self._freshness) if str(day) not in self._gaps]
        empty = task_runs.days_without_rows(self._connection, self._spec.task, found[0]) if found else set()
        return [day for day in found if day not in empty]

    def _skipped_increments(self, loads: Sequence[TaskRun]) -> list[date]:
        """Returns the dates since the last load whose files no other date's `path` finds."""
        entity, day = self._spec.entity, loads[-1].snapshot_date if loads else None
        if not (day and day <= self._present and entity.is_dated and entity.reads_files):
            return []
        recent = task_runs.history(self._connection, self._spec.task, _RECENT)
        known = {each.snapshot_date for each in recent if each.snapshot_date and each.snapshot_date <= self._present}
        before = max((each for each in known if each < day), default=day)
        if day - before <= timedelta(days=1) or day < max(known):
            return []
        covered = {tuple(self._asked(each)) for each in known}
        found = skipped_dates(known, min(known), self._freshness)
        return [each for each in found if each > before and tuple(self._asked(each)) not in covered]

    def _asked(self, day: date | None) -> list[str]:
        return [fill_date(text, day) for text in self._spec.entity.templates.values()] if day else []

    def _save(self, loaded_day: date | None) -> None:
        for batch_id in self._stored.keys() - self._gaps.keys():
            gaps.remove(self._connection, task=self._spec.task, batch_id=batch_id)
        gaps.save(self._connection, *(gap for each, gap in self._gaps.items() if gap != self._stored.get(each)))
        latest_outcomes.record_loaded_day(self._connection, self._spec.task, loaded_day)
