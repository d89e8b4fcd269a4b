"""Keeps the lake's `control.table_status` current. Once it has been copied, somebody may rely on it."""

from dataclasses import dataclass

from sqlalchemy import Connection

from goldseam.conditions.recording import TABLE, record_statuses, write_statuses
from goldseam.conditions.validity import known_validity
from goldseam.config.project import ProjectConfig
from goldseam.runner.observers import Observer
from goldseam.state import change_log
from goldseam.state.runs import Run
from goldseam.state.table_status import status_rows
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace


def publish_statuses(workspace: Workspace, config: ProjectConfig) -> None:
    """Brings `control.table_status` and its copy up to date, if the lake has one."""
    with workspace.store.reading() as connection:
        if not change_log.has_copy(connection, status_rows.table):
            return
    record_statuses(workspace, config)
    with workspace.store.reading() as connection:
        if not change_log.has_changed(connection, status_rows.table):
            return
    from goldseam.maintenance.control_copy import ControlCopy

    ControlCopy(workspace.catalog(config).lake, workspace.store).refresh(TABLE)


@dataclass
class StatusPublisher(Observer):
    workspace: Workspace
    config: ProjectConfig

    def task_started(self, connection: Connection, run: Run, task: TaskRun) -> None:
        model = self.config.models.get(task.task)
        if model and status_rows.table.name in model.sql.lower():
            write_statuses(connection, self.config, known_validity(connection, self.config), self.workspace.clock())

    def after_commit(self, run: Run) -> None:
        if run.ended_at is not None:
            publish_statuses(self.workspace, self.config)
