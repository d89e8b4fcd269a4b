"""The results of `test`, `verify`, `plan` and `retract --dry-run`. It imports nothing heavy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from goldseam.codes import Code, Status
from goldseam.codes.phrases import listed, plural, without_samples

RECENT_BATCHES = 7


@dataclass(frozen=True)
class ModelTestResult:
    model: str
    name: str
    status: str
    """OK or FAILED."""
    message: str
    diff: str = ""
    """A line for each row: `-` if it was expected and did not come, and `+` if it came and was not expected."""

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED


@dataclass(frozen=True)
class Difference:
    """How a table's rows and columns would change. Rows are compared by the columns that both have."""

    rows_before: int
    rows_after: int
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0
    """Known only where there is a key. Without one, a changed row is removed and added."""
    changed_values: Mapping[str, int] = field(default_factory=dict)
    """The changed rows by column."""
    columns_added: Sequence[str] = ()
    columns_removed: Sequence[str] = ()
    columns_retyped: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def within(self, rows: int) -> "Difference":
        """Returns the same change to a table of so many rows, of which the others stay as they are."""
        return replace(self, rows_before=rows, rows_after=rows - self.rows_before + self.rows_after)

    @property
    def is_empty(self) -> bool:
        return not (self.of_columns or self.has_other_rows)

    @property
    def has_other_rows(self) -> bool:
        return bool(self.rows_added or self.rows_removed or self.rows_changed)

    @property
    def of_columns(self) -> str:
        """The change of columns in words, or nothing."""
        parts = [f"added {listed(self.columns_added, 10)}"] * bool(self.columns_added)
        parts += [f"removed {listed(self.columns_removed, 10)}"] * bool(self.columns_removed)
        return "; ".join(parts + [f"{name} from {old} to {new}" for name, (old, new) in self.columns_retyped.items()])

    @property
    def of_rows(self) -> str:
        """The change of rows in words."""
        where = listed((f"{name} in {count:,}" for name, count in self.changed_values.items()), 5)
        parts = [f"{self.rows_added:,} added"] * bool(self.rows_added)
        parts += [f"{self.rows_removed:,} removed"] * bool(self.rows_removed)
        parts += [f"{self.rows_changed:,} changed ({where})"] * bool(self.rows_changed)
        if not parts:
            return f"the same {plural(self.rows_after, 'row')}"
        return f"{self.rows_before:,} before and {self.rows_after:,} after; {', '.join(parts)}"


@dataclass(frozen=True)
class Verification:
    table: str
    status: str
    """OK if the table equals a full build, and otherwise FAILED."""
    code: str
    message: str
    difference: Difference | None = None
    """From the table to the full build. None if that could not be made."""
    behind: Sequence[str] = ()
    """The inputs that have changed since the table was built."""
    next_command: str | None = None

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED


@dataclass(frozen=True)
class RetractionPreview:
    """What `retract` would do."""

    task: str
    table: str
    purge: bool
    needs_purge: bool
    """The entity has no contract, so its rows can only be deleted from bronze."""
    status: str = Status.OK
    """FAILED if the retraction would be refused or fail, and WARN if it would leave a doubt."""
    code: str = Code.NONE
    message: str = ""
    next_command: str | None = None
    batches: Sequence[str] = ()
    """Those that it would withdraw. A date names all of that day's increments."""
    bronze_rows: int = 0
    """Their rows in bronze, which a purge deletes."""
    difference: Difference | None = None
    """The rows that would go from the table, come back or change. None if it would be refused."""
    current: Difference | None = None
    """The same for the current rows alone, if the table is a history."""
    models: Sequence[str] = ()
    """Those that would be built again."""

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    @property
    def details(self) -> list[str]:
        """The effect, as sentences."""
        rows = (("Versions" if self.current else "Rows", self.difference), ("Current rows", self.current))
        found = [f"{name}: {difference.of_rows}." for name, difference in rows if difference]
        return found + [f"Models that follow: {listed(self.models, 20)}."] * bool(found and self.models)


@dataclass(frozen=True)
class ChangedVerdict:
    """A batch in bronze that the new contract judges otherwise."""

    batch_id: str
    status_before: str | None
    code_before: str | None
    rejected_before: int
    status: str
    code: str
    rejected_rows: int
    message: str

    def __str__(self) -> str:
        was, now = (_with_code(*each) for each in ((self.status_before, self.code_before), (self.status, self.code)))
        rejects = f", {self.rejected_before:,} rejected" * bool(self.rejected_before)
        return f"Batch {self.batch_id} was {was or 'not checked'}{rejects}, and would be {now}: {self.message}"


@dataclass(frozen=True)
class PlannedTable:
    table: str
    task: str | None
    owner: str | None
    change: Literal["new", "changed", "removed", "downstream", "pending"]
    """`pending` is a model that is deployed as it is here, and whose table was built from another version."""
    changed_keys: Sequence[str] = ()
    """Those of its contract or its model."""
    status: str = Status.OK
    code: str = Code.NONE
    message: str = ""
    difference: Difference | None = None
    checked_batches: int = 0
    verdicts: Sequence[ChangedVerdict] = ()
    rebuild: str | None = None
    """The command that brings the table's past rows under the change, if one is needed."""
    replays: Sequence[str] = ()
    """The commands that load the batches which failed, and would now pass."""

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    @property
    def outcome(self) -> str:
        return _with_code(self.status, self.code)

    @property
    def cause(self) -> str:
        """Why it is in the plan, in words."""
        return f"{self.change}: {', '.join(self.changed_keys)}" if self.changed_keys else self.change

    @property
    def details(self) -> list[str]:
        """What was found, as sentences."""
        difference = self.difference
        found = [f"Columns: {difference.of_columns}."] if difference and difference.of_columns else []
        found += [f"Rows: {difference.of_rows}."] if difference else []
        if self.checked_batches:
            batches = plural(self.checked_batches, "batch", "batches")
            found.append(f"Verdicts: {len(self.verdicts):,} changed, of {batches} checked.")
        shown = self.verdicts[-RECENT_BATCHES:]
        return [*found, *map(str, shown), *filter(None, [self.message])]


@dataclass(frozen=True)
class Plan:
    compared_with: Literal["deployed", "last_run"]
    config_hash: str
    baseline_hash: str | None
    """That of the deployed config, or of the last run's. None if nothing has run."""
    changed_files: Sequence[str]
    """Known only against a deployed config."""
    tables: Sequence[PlannedTable]
    """In the order of building."""

    @property
    def failed(self) -> bool:
        return any(each.failed for each in self.tables)

    @property
    def status(self) -> str:
        return max((Status(each.status) for each in self.tables), key=lambda each: each.severity, default=Status.OK)

    @property
    def commands(self) -> list[str]:
        """What to run after deploying, in order."""
        return [*self.rebuilds, *(command for each in self.tables for command in each.replays)]

    @property
    def rebuilds(self) -> list[str]:
        return [each.rebuild for each in self.tables if each.rebuild]

    @property
    def summary(self) -> str:
        baseline = "the deployed config" if self.compared_with == "deployed" else "what last ran"
        failing = sum(each.failed for each in self.tables)
        if self.tables:
            fails = f", and {failing:,} would fail" if failing else ""
            return f"Against {baseline}, the change reaches {plural(len(self.tables), 'table')}{fails}."
        if self.config_hash == self.baseline_hash:
            return f"Nothing has changed against {baseline}."
        return f"No contract or model has changed against {baseline}. Other keys have, and those are not tried."

    def markdown(self) -> str:
        """Returns the plan for a pull request. It has counts and names, and no row's values."""
        lines = ["## Goldseam plan", "", self.summary]
        if self.changed_files:
            lines += ["", f"Changed files: {_escaped(listed(self.changed_files, 20))}"]
        if self.tables:
            lines += ["", "| table | why | owner | outcome |", "|---|---|---|---|"]
            cells = ((each.table, each.cause, each.owner or "nobody", each.outcome) for each in self.tables)
            lines += [f"| {' | '.join(map(_escaped, row))} |" for row in cells]
        for each in (table for table in self.tables if table.details):
            lines += ["", f"### {_escaped(each.table)}", ""]
            lines += [f"- {_escaped(without_samples(sentence))}" for sentence in each.details]
        if self.commands:
            lines += ["", "### After deploying", "", "```console", *self.commands, "```"]
        return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """Keeps a name or a message from being read as Markdown, HTML or a mention."""
    plain = re.sub(r"[\\`*\[\]<>|~#$&!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return plain.replace("@", "@\u200b")


def _with_code(status: str | None, code: str | None) -> str:
    return " ".join(each for each in (status, code) if each and each != Code.NONE)
