"""Logs each start and end to the logger `goldseam.runs`, with its facts in the record's attribute `fields`."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from goldseam.codes import Code, Status
from goldseam.config.durations import format_duration
from goldseam.runner.observers import AfterCommitObserver
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun

_logger = logging.getLogger("goldseam.runs")
# With no handler at all, Python would print warnings unasked.
_logger.addHandler(logging.NullHandler())

_LEVELS: dict[str | None, int] = {Status.WARN: logging.WARNING, Status.FAILED: logging.ERROR}


class RunLog(AfterCommitObserver[tuple[int, dict[str, Any]]]):
    def run_started(self, connection: Connection, run: Run) -> None:
        event = "repair_started" if run.repairs else "run_started"
        self._log(connection, run, logging.INFO, event, {"message": f"{run.action} {run.targets}", "job": run.job})

    def task_started(self, connection: Connection, run: Run, task: TaskRun) -> None:
        facts = {"task": task.task, "batch_id": task.batch_id, "attempts": task.attempts}
        self._log(connection, run, logging.INFO, "task_started", facts | {"message": f"Attempt {task.attempts}."})

    def task_slow(self, connection: Connection, run: Run, task: TaskRun, expected: timedelta) -> None:
        message = f"Still running after the expected {format_duration(expected)}."
        facts = {"task": task.task, "batch_id": task.batch_id, "code": Code.OPS_SLOW, "message": message}
        self._log(connection, run, logging.WARNING, "task_slow", facts)

    def attempt_failed(self, connection: Connection, run: Run, task: TaskRun) -> None:
        self._log(connection, run, logging.WARNING, "attempt_failed", task.to_json())

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        self._log(connection, run, _LEVELS.get(task.status, logging.INFO), "task_ended", task.to_json())

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        facts = {"status": run.status, "code": run.code, "message": run.message}
        self._log(connection, run, _LEVELS.get(run.status, logging.INFO), "run_ended", facts)

    def report(self, run: Run, news: list[tuple[int, dict[str, Any]]]) -> None:
        for level, fields in news:
            named = (fields.get(key) for key in ("run_id", "event", "task", "status", "code"))
            subject = " ".join(each for each in named if each and each != Code.NONE)
            _logger.log(level, "%s: %s", subject, fields["message"], extra={"fields": fields})

    def _log(self, connection: Connection, run: Run, level: int, event: str, facts: dict[str, Any]) -> None:
        if _logger.isEnabledFor(level):
            self.hold(connection, run, (level, {"event": event, "run_id": run.run_id, **facts}))
