"""The symptom that is being diagnosed, and the values that it gives a runbook's placeholders."""

from dataclasses import dataclass
from datetime import date

from goldseam.config.specs import Spec
from goldseam.state.task_runs import TaskRun


@dataclass(frozen=True)
class Symptom:
    """A task that ended badly, or a monitor's finding, which may have no run and no task."""

    status: str
    code: str
    message: str
    role: str
    owner: str | None
    run_id: str | None = None
    task: str | None = None
    load: str | None = None
    table: str | None = None
    """The table's name without its schema."""
    target: str | None = None
    """The table that consumers read, with its schema."""
    batch_id: str | None = None
    day: date | None = None
    spec: Spec | None = None
    """None for a command, and for a task that the config no longer has."""
    task_run: TaskRun | None = None
    name: str | None = None
    """The name of a subject that is no task, such as a channel or a watched table."""
    next_command: str | None = None
    lock_holder: str | None = None

    @classmethod
    def of(cls, task: TaskRun, spec: Spec | None) -> "Symptom":
        return cls(
            task.status or "",
            task.code or "",
            task.message,
            task.role or "",
            task.owner,
            task.run_id,
            task.task,
            task.load_key,
            task.table_name,
            spec.target if spec else None,
            task.batch_id,
            task.snapshot_date,
            spec,
            task,
            next_command=task.next_command,
            lock_holder=task.lock_holder,
        )

    @property
    def values(self) -> dict[str, str | None]:
        return {
            "run": self.run_id,
            "task": self.task,
            "load": self.load,
            "table": self.table,
            "target": self.target,
            "batch": self.batch_id,
            "date": self.day.isoformat() if self.day else None,
            "holder": self.lock_holder,
            "code": self.code,
        }
