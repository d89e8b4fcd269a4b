"""Commits that take accepted rows out of bronze for good, as expiry and erasure do.

The commit decides. Its stamp says what becomes of each delivery, so that any later task can finish the records.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from goldseam.lake.table import LogEntry, Table
from goldseam.lake.writer import Change
from goldseam.pipeline.receipts import path_of_receipt, revise_receipt
from goldseam.state.batches import Delivery, Stage

REMOVALS = "removals"
"""The key in the stamp, and the mark that holds the version of the last such commit."""


@dataclass(frozen=True)
class Removal:
    """What one delivery has lost. Applying it twice is the same as once."""

    batch_id: str
    number: int
    erased: Mapping[str, int] = field(default_factory=dict)
    """By file, all the rows that have been erased so far."""
    has_expired: bool = False
    kept_in: str | None = None
    listed_keys: int | None = None
    """What an erasure leaves of its list of keys."""

    @classmethod
    def erasing(cls, delivery: Delivery, rows: Mapping[str, int]) -> "Removal":
        return cls(*delivery.key, {name: delivery.erased.get(name, 0) + count for name, count in rows.items()})

    def applied_to(self, delivery: Delivery) -> Delivery:
        if self.has_expired and delivery.stage != Stage.EXPIRED:
            return replace(delivery, stage=Stage.EXPIRED, kept_in=self.kept_in, has_lost_rows=False)
        if delivery.key_list and self.listed_keys is not None:
            delivery = replace(delivery, key_list=replace(delivery.key_list, rows=self.listed_keys))
        more = {name: count - delivery.erased.get(name, 0) for name, count in self.erased.items()}
        more = {name: count for name, count in more.items() if count > 0}
        parts = {name: rows - more.get(name, 0) for name, rows in delivery.parts.items()}
        return replace(delivery, parts=parts, erased={**delivery.erased, **{name: self.erased[name] for name in more}})


def stamped(bronze: Table, change: Change, removals: Sequence[Removal]) -> Change:
    return replace(change, marks={REMOVALS: bronze.version + 1}, note={REMOVALS: [*map(asdict, removals)]})


def into_receipts(bronze: Table, newest_first: Iterable[LogEntry]) -> list[Removal]:
    """Writes the removals of these commits into the receipts, and returns them in their order."""
    stamps = [entry.stamp for entry in newest_first if entry.stamp]
    found = [Removal(**each) for stamp in reversed(stamps) for each in stamp.get(REMOVALS, ())]
    for each in found:
        revise_receipt(bronze, path_of_receipt(each.batch_id, each.number), each.applied_to)
    return found
