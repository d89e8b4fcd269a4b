"""A run's passes: its first, and one for each repair. They are read from its events and its attempts."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection

from goldseam.codes import Code, Status
from goldseam.state import passes as stored
from goldseam.state.events import Event
from goldseam.state.passes import EndedAttempt
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun, TaskState

_OUTCOME = re.compile(r"(?:FAILED (\S+): )?(.*)", re.S)


@dataclass(frozen=True)
class Pass:
    """A run as it was first started, or one repair of it."""

    started_at: datetime
    ended_at: datetime | None
    status: str | None
    code: str | None
    message: str | None

    @property
    def was_canceled(self) -> bool:
        return self.code == Code.OPS_CANCELED

    @property
    def failed(self) -> bool:
        """Whether a task failed in it. One that was only canceled has the status FAILED too."""
        return self.status == Status.FAILED and not self.was_canceled


def passes_of(connection: Connection, runs: Sequence[Run]) -> dict[str, list[Pass]]:
    """Returns each run's passes by its id, oldest first. Only a run that has been repaired needs a query."""
    logged = defaultdict(list)
    if repaired := [run.run_id for run in runs if run.repairs]:
        for event in stored.starts_and_ends(connection, repaired):
            logged[event.run_id].append(event)
    return {run.run_id: _passes(connection, run, logged[run.run_id]) for run in runs}


def unfinished_tasks(connection: Connection, tasks: Sequence[TaskRun], passes: Sequence[Pass]) -> list[list[TaskRun]]:
    """Returns, for each pass but the last, the tasks that failed or were skipped, as they stood when it ended."""
    if len(passes) < 2 or not tasks:
        return [[] for _ in passes[1:]]
    run_id, starts = tasks[0].run_id, [each.started_at for each in passes]
    attempts = {(pass_at(starts, each.ended_at), each.position): each for each in stored.attempts(connection, run_id)}
    skips = {(pass_at(starts, each.logged_at), each.task): each for each in stored.skips(connection, run_id)}
    succeeded: set[int] = set()

    def unfinished(number: int) -> Iterator[TaskRun]:
        for task in tasks:
            attempt, skip = attempts.get((number, task.position)), skips.get((number, task.task))
            if attempt and attempt.status in (Status.OK, Status.WARN):
                succeeded.add(task.position)
            elif attempt:
                yield replace(task, **vars(attempt))
            elif task.position not in succeeded and (skip or task.state != TaskState.EXCLUDED):
                guess = TaskState.CANCELED if passes[number].was_canceled else TaskState.UPSTREAM_FAILED
                state, message = (skip.event, skip.message) if skip else (guess, "Not run.")
                yield replace(task, state=state, status=None, code=None, message=message)

    return [list(unfinished(number)) for number in range(len(passes) - 1)]


def pass_at(starts: Sequence[datetime], moment: datetime) -> int:
    """Returns the number of the pass that a time falls in, from 0. `starts` says when each pass began."""
    return max(bisect_right(starts, moment) - 1, 0)


def _passes(connection: Connection, run: Run, logged: Sequence[Event]) -> list[Pass]:
    starts = [each.logged_at for each in logged if each.event in stored.STARTS]
    ends = [each for each in logged if each.event == stored.END]
    if not run.repairs:
        earlier, began = [], run.started_at
    elif len(starts) > run.repairs <= len(ends):
        earlier, began = list(map(_logged_pass, starts[: run.repairs], ends)), starts[run.repairs]
    else:
        earlier, began = _between_pauses(run, stored.attempts(connection, run.run_id))
    return [*earlier, Pass(began, run.ended_at, run.status, run.code, run.message)]


def _logged_pass(began: datetime, end: Event) -> Pass:
    outcome = _OUTCOME.match(end.message)
    assert outcome is not None
    return Pass(began, end.logged_at, Status.FAILED, outcome[1], outcome[2])


def _between_pauses(run: Run, attempts: Sequence[EndedAttempt]) -> tuple[list[Pass], datetime]:
    """Returns the earlier passes of a run whose events have been pruned, and when its last pass began.

    Each repair is taken to have followed one of the longest pauses between its attempts.
    """
    pauses, busy_until = [], run.started_at
    for began, ended in sorted((each.started_at or each.ended_at, each.ended_at) for each in attempts):
        pauses.append((min(busy_until, began), began))
        busy_until = max(busy_until, ended)
    # A repair may have started no attempt.
    pauses.append((busy_until, max(run.ended_at or busy_until, busy_until)))
    waits = sorted(sorted(pauses, key=lambda pause: pause[0] - pause[1])[: run.repairs])
    earlier = []
    for (_, began), (ended, _) in pairwise([(run.started_at, run.started_at), *waits]):
        last = {each.position: each for each in attempts if began <= each.ended_at <= ended}
        code = next((each.code for each in last.values() if each.status == Status.FAILED), Code.OPS_CANCELED)
        earlier.append(Pass(began, ended, Status.FAILED, code, None))
    return earlier, waits[-1][1]
