"""One attempt at a task: its timeout, its outcomes, and whether it is tried again."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from goldseam.codes import Code, Status, is_transient
from goldseam.codes.outcome import Outcome
from goldseam.config.common import Attempts
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.pipeline.request import Places, TaskRequest
from goldseam.runner.workers.base import Command, FindCommit, Signal

FINDING_A_COMMIT = timedelta(minutes=5)
"""How long the search for a stopped attempt's commit may take."""
REFERENCES_UNCHECKED = "Its references were not checked."


def places_of(config: ProjectConfig) -> Places:
    settings = config.settings
    watched = {name: config.locate(watch.path) for name, watch in config.watched.items()}
    lake, state, scratch = map(config.locate, (settings.lake, settings.state, settings.scratch))
    return Places(config.root, lake, state, scratch, settings.storage_options, watched, settings.erasure_key)


def outcome_of(error: Exception) -> Outcome:
    """Returns the outcome of a fault in the runner itself. Only this needs the lake's libraries, so they load late."""
    from goldseam.pipeline.task import failure

    return failure(error)


@dataclass
class Attempt:
    work: TaskRequest | Command
    started_at: datetime
    timeout: timedelta | None
    stopper: Callable[[], None] | None = None
    began: float | None = None
    """When the work began, on the monotonic clock. A worker's own start does not count against the task."""
    timed_out: bool = False
    may_have_committed: bool = False
    unconfirmed: list[Outcome] = field(default_factory=list)
    """The failure to report unless the log shows that the attempt had published."""

    @property
    def elapsed(self) -> timedelta:
        return timedelta(seconds=0 if self.began is None else time.monotonic() - self.began)

    def stop(self) -> None:
        stopper, self.stopper = self.stopper, None
        if stopper:
            stopper()

    def stop_if_overdue(self) -> None:
        if self.timeout is not None and self.began and self.elapsed > self.timeout and not self.timed_out:
            self.timed_out = True
            self.stop()

    def conclude(self, last_signal: Signal) -> list[Outcome] | FindCommit:
        """Returns the attempt's outcomes, or a `FindCommit` if it failed after it may have committed."""
        if self.unconfirmed:
            published = [each for each in last_signal.outcomes if each.status is not Status.FAILED]
            return published or self.unconfirmed
        outcomes = list(last_signal.outcomes) or [self._crash_outcome(last_signal.text)]
        if self.may_have_committed and outcomes[-1].status is Status.FAILED and isinstance(self.work, TaskRequest):
            self.unconfirmed, self.began = outcomes, None
            self.timed_out, self.timeout = False, FINDING_A_COMMIT
            return FindCommit(self.work)
        return outcomes

    def _crash_outcome(self, cause: str) -> Outcome:
        if self.timed_out and self.timeout is not None:
            return Outcome.failed(
                Code.OPS_TIMEOUT, f"It was stopped at its timeout of {format_duration(self.timeout)}."
            )
        return Outcome.failed(Code.OPS_CRASH, f"The task's process {cause}.")


def with_references(loaded: Outcome, checked: Outcome) -> Outcome:
    """Joins the check of a contract's `references` to its load's outcome. The rows are in, so the worst is WARN."""
    if checked.status is Status.OK:
        return loaded
    is_unchecked = checked.status is Status.FAILED
    return replace(
        loaded.noting(f"{REFERENCES_UNCHECKED} {checked.message}" if is_unchecked else checked.message),
        status=Status.WARN,
        code=loaded.code if loaded.code == Code.RAW_SUSPECT else Code.RAW_SUSPECT if is_unchecked else checked.code,
        rules={**loaded.rules, **checked.rules},
        detail=checked.detail or loaded.detail,
    )


DEFAULT_RETRIES = 2
DEFAULT_DELAY = timedelta(seconds=2)
LONGEST_DELAY = timedelta(minutes=15)


def retry_delay(rules: Attempts, outcome: Outcome, failures: int, *, is_command: bool) -> timedelta | None:
    """Returns the wait after the `failures`-th failed attempt, or None if that was the last."""
    default = 0 if is_command else DEFAULT_RETRIES
    allowed = default if rules.retries is None else rules.retries
    if outcome.status is not Status.FAILED or failures > allowed or not (is_command or is_transient(outcome.code)):
        return None
    first = DEFAULT_DELAY if rules.retry_delay is None else rules.retry_delay
    # Jitter keeps tasks that failed together from coming back together.
    return min(first * 2 ** min(failures - 1, 20), max(LONGEST_DELAY, first)) * random.uniform(1, 1.25)
