"""What `adopt`, `maintain` and `erase` did. It imports nothing heavy."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

SAFE_RETENTION = timedelta(days=7)
EVENTS_KEPT = timedelta(days=90)


@dataclass(frozen=True)
class Refusal:
    """A load, task or table that was passed over, and why."""

    subject: str
    code: str
    message: str


@dataclass
class ErasureReport:
    """What `erase` is about to do, or did. It holds no value."""

    subject: str
    value_count: int
    dry_run: bool
    erasure_id: str | None = None
    """Its row in `control.erasures`. None while nothing has been changed."""
    rows_by_table: dict[str, int] = field(default_factory=dict)
    not_found: list[int] = field(default_factory=list)
    """The values that no row has, counted from 1."""
    rebuilt: list[str] = field(default_factory=list)
    """The tables that are built again."""
    purged: list[str] = field(default_factory=list)
    """The tables that lose their earlier versions, and so time travel."""
    notes: list[str] = field(default_factory=list)
    """What goes beside the rows that have a value."""
    warnings: list[str] = field(default_factory=list)
    out_of_reach: list[str] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)

    @property
    def erased_rows(self) -> int:
        return sum(self.rows_by_table.values())

    @property
    def failed(self) -> bool:
        return bool(self.refused)


@dataclass(frozen=True)
class Adopted:
    task: str
    result: Literal["adopted", "unchanged", "damaged"]
    message: str
    deliveries: int = 0


@dataclass
class Adoption:
    tasks: list[Adopted] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    erased: list[ErasureReport] = field(default_factory=list)
    """The erasures that a restored lake had undone, and that were made again."""

    @property
    def failed(self) -> bool:
        is_damaged = any(each.result == "damaged" for each in self.tasks)
        return bool(self.refused) or is_damaged or any(each.failed for each in self.erased)


@dataclass(frozen=True)
class Maintained:
    table: str
    compacted_files: int = 0
    written_files: int = 0
    checkpointed: bool = False
    expired_files: int = 0
    uncommitted_files: int = 0
    freed_bytes: int = 0
    removed_receipts: int = 0
    note: str | None = None
    cleaned_log_files: int = 0
    """The commits and checkpoints that held statistics of sensitive columns."""


@dataclass(frozen=True)
class Expired:
    """What `keep_bronze` did to one entity."""

    task: str
    batches: list[str]
    rows: int
    kept: dict[str, str]
    """The batches that are as old and stay, each with the reason."""


@dataclass
class Maintenance:
    dry_run: bool
    tables: list[Maintained] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    scratch_folders: int = 0
    pruned_events: int = 0
    control_tables: list[str] = field(default_factory=list)
    """The Delta copies of `control.*` that were brought up to date."""
    expired: list[Expired] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.refused)
