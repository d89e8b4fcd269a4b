"""Decides a batch's outcome, as a pure function of its counts and its contract."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from goldseam.codes import Code, Status
from goldseam.codes.phrases import listed, plural
from goldseam.config.contract import TIMES, Contract
from goldseam.config.time_formats import EPOCHS

MALFORMED_ROW = "row.malformed"
UNKNOWN_OPERATION = "change.operation"
REJECTED_DELETE = "delete.rejected"
"""Stands beside the rules that a delete broke."""

FEW_DELETES = 10
"""So many keys may always go, whatever share they are."""


@dataclass(frozen=True)
class Hint:
    """What would read some of a column's rejected values."""

    column: str
    choices: Sequence[str]
    """Keys as YAML. A second choice reads as many values, but differently."""
    rows: int
    reads_all: bool
    is_undeclared: bool
    """The keys are a spelling of which the column says nothing."""

    def __str__(self) -> str:
        keys = " or ".join(f"`{each}`" for each in self.choices)
        return f"{keys} would read {'the' if self.reads_all else 'some'} rejected values of {self.column}."


@dataclass(frozen=True)
class RowCounts:
    total: int
    rejected: int
    duplicates: int
    broken: Mapping[str, int]
    """Rows by each rule that they broke, `keep` expectations included."""
    blank_files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Required columns, with the files in whose every row they are null."""
    unreadable_keys: int = 0
    """Rejected rows of a snapshot under `deletes: missing` whose key could not be read."""
    erased: int = 0
    """Those of `total` that are not in bronze. They still count, so that an erasure cannot make a batch fail."""
    hints: Sequence[Hint] = ()

    @property
    def lacks_spelling(self) -> bool:
        """Tells whether most rejects are for a spelling that the contract has yet to declare."""
        return 2 * sum(hint.rows for hint in self.hints if hint.is_undeclared) > self.rejected


@dataclass(frozen=True)
class Verdict:
    status: Status
    code: Code
    message: str


@dataclass(frozen=True)
class RowRange:
    """The row counts that a batch must keep to."""

    low: float
    high: float

    def breach(self, rows: int) -> str | None:
        if self.low <= rows <= self.high:
            return None
        return f"{plural(rows, 'row')} came, where {self.low:,.0f} to {self.high:,.0f} were predicted."


def decide(counts: RowCounts, contract: Contract, volume: RowRange | None = None) -> Verdict:
    if blank := always_null(counts.total, counts.broken, contract):
        return Verdict(
            Status.FAILED,
            Code.RAW_SCHEMA,
            f"Required, but null in every row: {', '.join(blank)}.{_of_keyless_events(counts, contract)}",
        )
    if counts.blank_files:
        faults = (f"every row of {named_files(files)}: {name}" for name, files in counts.blank_files.items())
        return Verdict(Status.FAILED, Code.RAW_SCHEMA, f"Required, but null in {'; in '.join(faults)}.")
    fatal = [
        name for name, rule in contract.expectations.items() if rule.on_violation == "fail" and name in counts.broken
    ]
    if fatal:
        return Verdict(Status.FAILED, Code.RAW_EXPECTATION, broken_expectations(fatal, counts.broken, counts.total))
    if counts.rejected > contract.max_reject_ratio * counts.total:
        return Verdict(Status.FAILED, Code.RAW_REJECTS, _rejects(counts, contract))
    if volume and (breach := volume.breach(counts.total)):
        return Verdict(Status.FAILED, Code.RAW_VOLUME, breach)
    if counts.rejected:
        return Verdict(Status.WARN, Code.RAW_QUARANTINE, _rejects(counts, contract))
    duplicates = f"; {plural(counts.duplicates, 'duplicate')} left out" if counts.duplicates else ""
    loaded = plural(counts.total - counts.duplicates - counts.erased, "row")
    return Verdict(Status.OK, Code.NONE, f"{loaded} loaded{duplicates}{kept_out(counts.erased)}.")


def kept_out(erased: int) -> str:
    return f"; {plural(erased, 'erased row')} kept out" if erased else ""


def broken_expectations(names: list[str], broken: Mapping[str, int], total: int) -> str:
    return " ".join(f"{broken[name]:,} of {plural(total, 'row')} broke the expectation {name}." for name in names)


def named_files(files: Sequence[str]) -> str:
    return ", ".join(files[:3]) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")


def always_null(total: int, broken: Mapping[str, int], contract: Contract) -> list[str]:
    """Returns the required columns that are null in every readable one of these rows."""
    readable = total - broken.get(MALFORMED_ROW, 0)
    read = (name for name, column in contract.columns.items() if not column.sql)
    return [name for name in read if broken.get(f"{name}.required") == readable]


def _rejects(counts: RowCounts, contract: Contract) -> str:
    kept = {name for name, expectation in contract.expectations.items() if expectation.on_violation == "keep"}
    kept.add(REJECTED_DELETE)
    reasons = sorted(
        (rule for rule in counts.broken if rule not in kept), key=lambda rule: (-counts.broken[rule], rule)
    )
    top = ", ".join(f"{counts.broken[rule]:,} for {rule}" for rule in reasons[:3])
    ambiguous = {f"{name}.ambiguous": name for name in contract.columns}
    hints = "".join([_hint(ambiguous[rule], contract) for rule in reasons if rule in ambiguous][:2])
    hints += "".join(f" {hint}" for hint in counts.hints) + _of_changes(counts, contract)
    share, limit = Decimal(counts.rejected) / counts.total, (contract.max_reject_ratio * 100).normalize()
    verb = "was" if counts.rejected == 1 else "were"
    ratio = f"{share:.1%}" if share >= Decimal("0.001") else "under 0.1%"
    rows = f"{counts.rejected:,} of {plural(counts.total, 'row')}"
    return f"{rows} {verb} rejected ({ratio}, limit {limit:f}%); {top}.{hints}"


def _of_changes(counts: RowCounts, contract: Contract) -> str:
    said = ""
    if deletes := counts.broken.get(REJECTED_DELETE):
        said += f" That includes {plural(deletes, 'delete')}, so silver may keep rows that the source no longer has."
    if counts.unreadable_keys:
        said += (
            f" The key of {plural(counts.unreadable_keys, 'row')} cannot be read, so deletes wait for a later snapshot."
        )
    if UNKNOWN_OPERATION in counts.broken:
        said += f" Some rows name no operation that `changes: {contract.changes}` knows."
    if encoded := [name for name in contract.columns if f"{name}.encoded" in counts.broken]:
        said += f" Values of {listed(encoded)} are encoded, and only the event's schema says how: have it sent too."
    return said + _of_keyless_events(counts, contract)


def _of_keyless_events(counts: RowCounts, contract: Contract) -> str:
    if contract.changes != "debezium" or not any(f"{name}.required" in counts.broken for name in contract.key):
        return ""
    return (
        " An event needs its key in `after`, and a delete in `before`, which PostgreSQL's REPLICA IDENTITY decides. "
        "Flattened events take `deletes.when`, and no `changes`."
    )


def too_many_deletes(gone: int, before: int, contract: Contract) -> str | None:
    """Says that a snapshot lacks more keys than its contract allows, if it does."""
    if gone <= FEW_DELETES or gone <= contract.max_delete_ratio * before:
        return None
    limit = (contract.max_delete_ratio * 100).normalize()
    return f"lacks {gone:,} of the {before:,} keys that came before it ({gone / before:.1%}, limit {limit:f}%)"


def _hint(name: str, contract: Contract) -> str:
    column = contract.columns[name]
    if column.kind not in TIMES:
        return f" Values of {name} have two readings: declare its `decimal_separator` and `thousands_separator`."
    if EPOCHS.keys() & column.formats:
        return (
            f" Counts in {name} fall in early 1970 or centuries away, so they seem to be of another unit. "
            "If such times are right, declare its `min` and `max`."
        )
    if column.formats:
        return f" Values of {name} fall in the hour that its `timezone` repeats: the source must send an offset."
    if column.kind == "timestamp" and (column.timezone or "UTC") != "UTC":
        return (
            f" Values of {name} have two readings: declare its `formats`, or if they fall in the hour that its "
            "`timezone` repeats, have the source send an offset."
        )
    return f" Values of {name} have two readings: declare its `formats`."
