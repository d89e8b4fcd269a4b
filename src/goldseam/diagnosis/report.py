"""The results of a diagnosis. They hold no secret and no sensitive value, so they can be shown as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldseam.catalog.rejects import RejectReason


@dataclass(frozen=True)
class Evidence:
    """A check's findings: a few rows, a remark, or both."""

    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    note: str = ""
    has_more: bool = False


@dataclass(frozen=True)
class Answer:
    question: str
    language: str
    """`sql` or `console`; empty for a check that is only a question."""
    text: str
    """The query or command, with its placeholders filled in."""
    answered: bool
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    note: str = ""
    """For a check that was not answered, why not."""
    has_more: bool = False
    """The answer goes on beyond `rows`."""


@dataclass(frozen=True)
class Member:
    task: str
    batch_id: str | None
    message: str


@dataclass(frozen=True)
class Changes:
    """The last good run of a task, and what differs from it."""

    run_id: str
    ended_at: datetime | None
    columns_added: Sequence[str]
    columns_removed: Sequence[str]
    rows_before: int | None
    rows_now: int | None
    """None where no rows were counted."""
    config_before: str
    config_now: str
    commit_before: str | None
    commit_now: str | None
    inputs_changed: Sequence[str]
    """For a model, the tables that have changed since it was last built."""


@dataclass(frozen=True)
class Episode:
    """A stretch of time in which a task kept ending with one code."""

    began_at: datetime
    ended_at: datetime | None
    ended_by: str | None
    """In words, such as `a repair of run R, after the batch was sent again`."""


@dataclass(frozen=True)
class Precedent:
    current: Episode | None = None
    times_before: int = 0
    last_time: Episode | None = None


@dataclass(frozen=True)
class Failure:
    """One cause of failure. Where several tasks share it, the evidence is that of the first."""

    status: str
    """FAILED or WARN. For an incident that no task stands failed with, OPEN or RESOLVED."""
    code: str
    subject: str
    """The task; or for a finding, perhaps a channel or a watched table."""
    task: str | None
    batch_id: str | None
    message: str
    meaning: str
    role: str
    owner: str | None
    checks: Sequence[Answer]
    escalation: str
    recovery: Sequence[str]
    """The commands to run, in order, once the cause is gone."""
    notes: str = ""
    """The project's addition to the runbook, in Markdown."""
    others: Sequence[Member] = ()
    rejects: "RejectReason | None" = None
    """The most frequent reason, with samples."""
    changes: Changes | None = None
    precedent: Precedent = Precedent()
    tables: Sequence[str] = ()
    downstream: Sequence[str] = ()
    """The models that read those tables, directly or not."""
    blocked: Sequence[str] = ()
    """The tasks of the run that did not run because of it."""
    rejected_deletes: "RejectReason | None" = None
    """The deletes among the rejects, each of which may leave a dead row in silver."""
    gaps: Sequence[str] = ()
    """Evidence that could not be gathered, and why."""


@dataclass(frozen=True)
class Diagnosis:
    run_id: str
    status: str | None
    """None while the run goes on."""
    code: str | None
    message: str
    config_hash: str
    git_commit: str | None
    failures: Sequence[Failure]
    """FAILED before WARN, and otherwise in the order of the run."""
