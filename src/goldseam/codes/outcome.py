"""The outcome of a task or a batch: its status, code, message and row counts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from goldseam.codes.errors import LoadError
from goldseam.codes.phrases import run_hint
from goldseam.codes.registry import Code, Status

COUNTS = tuple(f"{kind}_rows" for kind in ("total", "loaded", "rejected", "duplicate", "withheld", "deleted", "erased"))


@dataclass(frozen=True)
class Outcome:
    status: Status
    code: str
    message: str
    """For people. Whatever code needs to know is in another field."""
    batch_id: str | None = None
    total_rows: int = 0
    rejected_rows: int = 0
    duplicate_rows: int = 0
    withheld_rows: int = 0
    rules: Mapping[str, int] = field(default_factory=dict)
    """Rows by each rule that they broke."""
    detail: str | None = None
    """For the event log alone: a traceback, or a library's message that may quote a row."""
    next_command: str | None = None
    """The command that removes the cause, where it is not the runbook's. The message ends by showing it."""
    lock_holder: str | None = None
    """Who held the lock that the task was refused, or died holding."""
    deleted_rows: int = 0
    """The deletes that were published: rows among `loaded_rows`, or keys that a snapshot lacks."""
    erased_rows: int = 0
    """The rows among `total_rows` that are of erased subjects, and so are in no table."""
    lacks_spelling: bool = False
    """Most rejects are for a spelling that the contract has yet to declare, so its owner is the one to tell."""
    deletes_wait: bool = False
    """The batch may not name every key that the source has, so it deletes none."""

    @classmethod
    def ok(cls, message: str, batch_id: str | None = None, rows: int = 0) -> "Outcome":
        return cls(Status.OK, Code.NONE, message, batch_id, rows)

    @classmethod
    def failed(cls, code: str, message: str, detail: str | None = None) -> "Outcome":
        return cls(Status.FAILED, code, message, detail=detail)

    @classmethod
    def of(cls, error: LoadError) -> "Outcome":
        failed = cls.failed(error.code, error.message, error.detail)
        return replace(failed, next_command=error.next_command, lock_holder=error.lock_holder)

    @property
    def loaded_rows(self) -> int:
        return self.total_rows - self.rejected_rows - self.duplicate_rows - self.withheld_rows - self.erased_rows

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTS}

    def noting(self, sentence: str) -> "Outcome":
        """Returns the outcome with one more sentence. The next command still comes last."""
        hint = run_hint(self.next_command)
        return replace(self, message=f"{self.message.removesuffix(hint)} {sentence}{hint}")

    def withholding(self) -> "Outcome":
        """Returns the outcome with its loaded rows counted as withheld, for a batch that was not published."""
        return replace(self, withheld_rows=self.withheld_rows + self.loaded_rows, deleted_rows=0)

    def ended_by(self, cause: "Outcome") -> "Outcome":
        """Returns this batch's counts with the failure that kept it from being published."""
        counts = {name: count for name, count in self.withholding().counts.items() if name != "loaded_rows"}
        return replace(cause, batch_id=self.batch_id, rules=self.rules, **counts)  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        return asdict(replace(self, detail=None, rules=dict(self.rules)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Outcome":
        return cls(**{**stored, "status": Status(stored["status"])})


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    """Combines the outcomes of one task's batches: the last of the worst, with the rows of all."""
    worst = max(reversed(outcomes), key=lambda outcome: (outcome.status.severity, outcome.code == Code.RAW_SUSPECT))
    if len(outcomes) == 1:
        return worst
    totals = {name: sum(each.counts[name] for each in outcomes) for name in COUNTS if name != "loaded_rows"}
    message = f"{len(outcomes)} batches were checked. Batch {worst.batch_id}: {worst.message}"
    return replace(worst, message=message, **totals)  # type: ignore[arg-type]
