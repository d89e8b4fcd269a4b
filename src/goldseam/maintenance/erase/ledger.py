"""Keeps the record of erasures, in the lake and the state store alike."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from goldseam.codes.phrases import plural
from goldseam.lake.lake import Lake
from goldseam.pipeline import erased_values
from goldseam.pipeline.erased_values import ErasedValues
from goldseam.state import events
from goldseam.state.erasures import Erasure, Hashes, erasures, hashes
from goldseam.state.events import Event
from goldseam.state.store import Store


@dataclass(frozen=True)
class Ledger:
    lake: Lake
    store: Store

    def owed_rebuilds(self, earlier: Sequence[Hashes]) -> set[str]:
        """Returns the tables that those of these erasures which did not finish were to rebuild."""
        with self.store.reading() as connection:
            finished = {each.erasure_id for each in erasures.find(connection) if each.finished_at}
        return {table for each in earlier if each.erasure_id not in finished for table in each.rebuilds}

    def begin(self, erasure: Erasure, its: Hashes, erased: ErasedValues) -> None:
        erased_values.reconcile(self.lake, self.store)
        same = [each.erasure_id for each in erased.listed if set(its.digests) <= set(each.digests)]
        with self.store.reading() as connection:
            unfinished = erasures.find(connection, erasures.c.erasure_id.in_(same), finished_at=None)
        repeated = max(unfinished, key=lambda each: each.erased_at, default=None)
        self._revise(lambda each: _less(each, erasure) if each == repeated else each)
        erased_values.save(self.lake, self.store, erasure, its)
        self._revise(lambda each: replace(each, reason=erased.masked(each.reason)))

    def finish(self, erasure: Erasure, now: datetime) -> None:
        """It has swept its subject's whole list, so the earlier erasures are finished too."""
        self._revise(lambda each: replace(each, finished_at=now) if _is_open(each, erasure.subject) else each)
        rows = plural(erasure.erased_rows, "row")
        with self.store.writing() as connection:
            message = f"By {erasure.erased_by}: the erasure {erasure.erasure_id}, of {rows}."
            events.log(connection, Event(now, None, None, "erased", message))

    def _revise(self, change: Callable[[Erasure], Erasure]) -> None:
        with self.store.reading() as connection:
            changed = [new for old in erasures.find(connection) if (new := change(old)) != old]
            pairs = [(each, its) for each in changed for its in hashes.find(connection, erasure_id=each.erasure_id)]
        for each, its in pairs:
            erased_values.save(self.lake, self.store, each, its)


def _is_open(erasure: Erasure, subject: str) -> bool:
    return erasure.subject == subject and erasure.finished_at is None


def _less(unfinished: Erasure, repeat: Erasure) -> Erasure:
    """Returns an erasure's record without the rows that it did not get to, and that its repeat now counts."""
    left = dict(Counter(unfinished.rows_by_table) - Counter(repeat.rows_by_table))
    return replace(unfinished, rows_by_table=left, erased_rows=sum(left.values()))
