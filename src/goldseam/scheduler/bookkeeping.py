"""The observer that keeps the scheduler's bookmarks and owed days in each run's transactions, whoever starts it."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import Code, Status
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.pipeline.request import Action
from goldseam.pipeline.rest_days import has_rested
from goldseam.runner.observers import Observer
from goldseam.runner.plan import last_day_named
from goldseam.scheduler.decisions import subject_of
from goldseam.scheduler.repairs import BY_STOP, wants_repair
from goldseam.scheduler.timetable import days_between, digest_of_file, is_dated
from goldseam.scheduler.wrong_clock import trusted_load_bookmark
from goldseam.state import schedule, task_runs
from goldseam.state.runs import Run
from goldseam.state.schedule import LoadBookmark, OwedDay, PendingRepair
from goldseam.state.task_runs import TaskRun, TaskState


@dataclass
class Bookkeeper(Observer):
    config: ProjectConfig

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        spec = self.config.entities.get(task.task)
        if spec is None or task.state == TaskState.EXCLUDED or task.code == Code.OPS_BUSY:
            return
        if task.action == Action.LOAD and task.snapshot_date and task.ended_at:
            self._loaded(connection, run, task, spec, task.snapshot_date, task.ended_at)
        elif task.action in (Action.REPLAY, Action.DISMISS) and task.succeeded:
            first = BatchId.parse(run.request["batch_id"]).day
            days = [schedule.owed_days.c.day.between(first, last_day_named(run, task))] if is_dated(spec) else []
            schedule.owed_days.remove(connection, *days, task=task.task)

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        if run.slot is None or run.ended_at is None:
            return
        if any(task.needs_repair for task in tasks) and wants_repair(run, tasks):
            schedule.pending_repairs.add(connection, PendingRepair(run.run_id, run.ended_at))
        else:
            schedule.pending_repairs.remove(connection, run_id=run.run_id)
        if bookmark := schedule.bookmarks.get(connection, subject=subject_of(run.slot), run_id=run.run_id):
            failures = bookmark.failures + (run.canceled_by != BY_STOP) if run.status == Status.FAILED else 0
            schedule.bookmarks.save(connection, replace(bookmark, ended_at=run.ended_at, failures=failures))

    def _loaded(
        self, connection: Connection, run: Run, task: TaskRun, spec: EntitySpec, day: date, now: datetime
    ) -> None:
        freshness, limit = self.config.loads[spec.lock].freshness, timedelta(days=self.config.settings.catch_up_days)
        present = self.config.day_at(now, spec.date_offset)
        if is_dated(spec) and day > present:
            return
        stored = schedule.load_bookmarks.get(connection, task=task.task)
        bookmark = (stored and trusted_load_bookmark(connection, self.config, stored, now)) or LoadBookmark(
            task.task, day
        )
        if freshness and is_dated(spec):
            skipped = [each for each in days_between(bookmark.newest_day, day, freshness) if each >= present - limit]
            schedule.owed_days.add(connection, *(OwedDay(task.task, each) for each in skipped))
        round_at = self._round_at(run, task, spec, bookmark)
        # If every other load lies in the future, this clock may be the wrong one. The next load can tell.
        if stored in (None, bookmark) or len(task_runs.loads_until(connection, task.task, now, 2)) > 1:
            schedule.load_bookmarks.save(connection, LoadBookmark(task.task, max(bookmark.newest_day, day), round_at))
        # The round before must agree that a date is too old, so that one tick of a wrong clock forgets none.
        oldest = self.config.day_at(min(bookmark.round_at or now, now), spec.date_offset) - limit
        before = OwedDay(task.task, day)
        for each in schedule.owed_days.find(connection, task=task.task):
            is_same = each.day == day or not is_dated(spec)
            if is_same or each.day < oldest:
                schedule.owed_days.remove(connection, task=task.task, day=each.day)
            before = each if is_same else before
        rested = has_rested(spec, task)
        if (rested or not task.succeeded) and (freshness or (is_dated(spec) and (run.slot or before.tried_at))):
            code = Code.RAW_EMPTY if rested else Code.OPS_CANCELED if task.state == TaskState.CANCELED else task.code
            late = before.late_failures + (day < bookmark.newest_day and not run.repairs)
            definition = digest_of_file(self.config, spec)
            # With nothing delivered, whatever is there later is new.
            files = before.files or ("" if code == Code.RAW_EMPTY else None)
            owed = OwedDay(task.task, day, 0 if rested else before.failures + 1, late, code, now, definition, files)
            schedule.owed_days.save(connection, owed)

    def _round_at(self, run: Run, task: TaskRun, spec: EntitySpec, bookmark: LoadBookmark) -> datetime | None:
        began, freshness = run.started_at, self.config.loads[spec.lock].freshness
        if is_dated(spec) and task.snapshot_date and task.snapshot_date < self.config.day_at(began, spec.date_offset):
            return bookmark.round_at
        if bookmark.round_at is None:
            return began
        # A retry that fails does not put off the next regular load.
        was_due = freshness is None or began >= bookmark.round_at + freshness - timedelta(minutes=1)
        return max(began, bookmark.round_at) if task.succeeded or was_due else bookmark.round_at
