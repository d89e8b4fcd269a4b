"""What the observer hands to the code that builds events, which needs OpenLineage's client."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun

Kind = Literal["START", "COMPLETE", "FAIL", "ABORT"]


@dataclass(frozen=True)
class Transition:
    """The start or the end of a run or of a task, as it was noted in the runner's transaction."""

    kind: Kind
    at: datetime
    run: Run
    task: TaskRun | None = None
    """None for the run itself."""
    broken: Mapping[str, int] = field(default_factory=dict)
    """Rows by each rule that they broke."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """The versions of the task's own tables, as it left them."""
