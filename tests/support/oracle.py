"""What an entity's tables should hold, worked out in plain Python from the manual's rules. It imports no Goldseam.

The oracle keeps only the deliveries and what became of each. Every table is computed from those, from scratch.
A new write mode is one more function in `WRITE_MODES`, and a new command is one more method of `Oracle`.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from typing import NamedTuple


class Row(NamedTuple):
    id: int | None
    seq: int | None
    v: int | None
    """None where the row's file has no such column."""


@dataclass(frozen=True)
class Contract:
    """The key is `id`, except under `append`. With `ordered`, `seq` is the `order_by`. A negative `v` is rejected."""

    write: str
    ordered: bool = False
    max_reject_ratio: float = 0.5
    deletes: str | None = None
    """`missing`, or `when`: a row whose `seq` is 2 is a delete."""

    def is_delete(self, row):
        return self.deletes == "when" and row.seq == 2

    @property
    def keeps_each_version(self):
        """Whether versions of different batches are ordered by `seq`, which then cannot be null."""
        return self.ordered and (self.deletes == "when" or (self.write == "history" and not self.deletes))

    def version(self, row):
        """Null is the oldest."""
        return (row.seq is not None, row.seq) if self.ordered else ()


@dataclass(eq=False)
class Delivery:
    batch: str
    number: int
    files: dict[str, list[Row]]
    stage: str = "landed"
    """Or `accepted`, `dismissed` or `retracted`."""
    replaced_rows: bool = False
    """It has superseded files of another increment."""
    has_old_files: bool = False
    """Some of its files have landed before, so it may be older than the increments that it follows."""
    erased: set = field(default_factory=set)
    """The places of the rows that were erased, or kept out."""
    has_expired: bool = False

    def __post_init__(self):
        self.landed_rows = len(self.sent())

    def rows(self):
        return {place: row for place, row in self.sent().items() if place not in self.erased}

    def sent(self):
        """Each row by its place: batch, delivery, file and row number."""
        return {
            (self.batch, self.number, name, at): row
            for name, rows in self.files.items()
            for at, row in enumerate(rows, start=1)
        }


@dataclass(frozen=True)
class Verdict:
    """One check of one delivery."""

    batch: str
    total: int
    passed: list[Row]
    rejects: dict[tuple, str]
    """The reason, by the row's place."""
    failed: str | None
    """The code."""
    keys: frozenset = frozenset()
    """Of all its rows, rejected ones too."""
    erased: int = 0


def check(contract, delivery):
    rows, total = delivery.rows(), len(delivery.sent())
    if any(row.v is None and not contract.is_delete(row) for row in rows.values()):
        return Verdict(delivery.batch, total, list(rows.values()), {}, "RAW-SCHEMA", erased=total - len(rows))
    rejects = {place: "v.min" for place, row in rows.items() if not contract.is_delete(row) and row.v < 0}
    rivals = defaultdict(dict)
    for place, row in rows.items():
        if place not in rejects:
            key = (row.id, row.seq) if contract.keeps_each_version else row.id
            rivals[place if contract.write == "append" else key][place] = row
    passed = []
    for versions in rivals.values():
        greatest = max(map(contract.version, versions.values()))
        newest = {place: row for place, row in versions.items() if contract.version(row) == greatest}
        if contract.deletes == "when":
            passed.append(
                newest[max(newest, key=lambda place: (int(place[2].rpartition("/")[2].partition(".")[0]), place[3]))]
            )
        elif len(set(newest.values())) == 1:
            passed += set(newest.values())
        else:
            rejects |= dict.fromkeys(newest, "key.conflict")
    # What a resend leaves of an accepted increment is judged by all the rows that came with it.
    limit = contract.max_reject_ratio * (delivery.landed_rows if delivery.stage == "accepted" else total)
    failed, keys = "RAW-REJECTS" if len(rejects) > limit else None, frozenset(row.id for row in rows.values())
    return Verdict(delivery.batch, total, passed, rejects, failed, keys, total - len(rows))


def append(contract, verdicts):
    return [(row, each.batch) for each in verdicts for row in each.passed]


def replace(contract, verdicts):
    return append(contract, verdicts[-1:])


def versions(contract, verdicts):
    """Each key's versions, oldest first, as the row, its batch, and whether it is a delete."""
    by_key, sent = defaultdict(list), append(contract, verdicts)
    for row, batch in sent:
        by_key[row.id].append((row, batch, contract.is_delete(row)))
    for key, own in by_key.items():
        if contract.deletes == "missing":
            own += [(None, each.batch, True) for each in verdicts if key not in each.keys]
            yield sorted(own, key=lambda version: version[1])
        else:
            yield sorted(own, key=lambda version: (contract.version(version[0]), version[1]))


def merge(contract, verdicts):
    return [(row, batch) for *_, (row, batch, is_delete) in versions(contract, verdicts) if not is_delete]


def history(contract, verdicts):
    rows = []
    for own in versions(contract, verdicts):
        # Of the versions that start together, only the last has any length.
        by_start = {
            row.seq if contract.keeps_each_version else date.fromisoformat(batch[:10]): None
            if is_delete
            else (row, batch)
            for row, batch, is_delete in own
        }
        runs = groupby(by_start.items(), lambda each: each[1] and (each[1][0].v, contract.ordered or each[1][0].seq))
        runs = [list(run) for _, run in runs]
        ends = [*(run[0][0] for run in runs[1:]), None]
        rows += [(*run[-1][1], run[0][0], end) for run, end in zip(runs, ends, strict=True) if run[0][1]]
    return rows


# From the accepted deliveries, oldest batch first, to silver's rows with their batches, and a history's bounds.
WRITE_MODES = {"append": append, "replace": replace, "merge": merge, "history": history}


@dataclass
class Oracle:
    """What snapshots and increments share. Each command returns the verdicts of the checks that it makes."""

    contract: Contract
    deliveries: list[Delivery] = field(default_factory=list)
    """Those that bronze holds, and the expired ones."""
    erased: set = field(default_factory=set)
    """A column with its value, or a key with another `v` that it has had and the newest batch at the time."""

    def at(self, *stages, expired_too=False):
        found = (each for each in self.deliveries if each.stage in stages and (expired_too or not each.has_expired))
        return sorted(found, key=lambda each: each.batch)

    def latest(self, batch):
        return [each for each in self.deliveries if each.batch == batch][-1]

    def verdicts(self, expired_too=False):
        return [check(self.contract, each) for each in self.at("accepted", expired_too=expired_too)]

    def bronze(self):
        return {place: row for each in self.deliveries if not each.has_expired for place, row in each.rows().items()}

    def silver(self):
        return WRITE_MODES[self.contract.write](self.contract, self.verdicts(expired_too=True))

    def expire(self, before):
        """A batch that waits stays, and so does one that it would take files from. So do some increments."""
        waiting = [*self.at("landed"), *(each for each in self.at("dismissed") if each.batch[:10] >= before)]
        for each in self.deliveries:
            takers = (new for new in waiting if new.batch > each.batch and new.files.keys() & each.files)
            is_needed = any(new.batch == each.batch for new in waiting) or (each.stage == "accepted" and any(takers))
            if "." in each.batch:
                is_needed |= bool(each.rows()) if each.stage == "retracted" else self._has_overwritten_files(each)
            each.has_expired |= each.batch[:10] < before and not is_needed

    def erase(self, *erased):
        """Removes every listed row, and all rows of a key whose newest one is listed."""
        self.erased.update(erased)
        keys = {row.id for row, batch in self._newest_rows() if self._is_erased(row, batch)} - {None}
        newest = max((each.batch for each in self.deliveries), default="")
        for each in self.deliveries:
            theirs = {place: row for place, row in each.rows().items() if row.id in keys}
            others = (row for row in theirs.values() if not self._is_erased(row, "9999"))
            self.erased |= {
                (row.id, row.v, newest) for row in others if row.v is not None or self.contract.deletes != "when"
            }
            each.erased.update(theirs)
        for each in self.deliveries:
            self.landed(each)

    def landed(self, delivery, first_batches=()):
        """Returns the delivery without the rows that are kept out. A file that comes again keeps its first age."""
        for place, row in delivery.sent().items():
            if self._is_erased(row, dict(first_batches).get(place[2], delivery.batch)):
                delivery.erased.add(place)
        return delivery

    def _is_erased(self, row, batch):
        is_resent = any(each[:2] == (row.id, row.v) and batch <= each[2] for each in self.erased if len(each) == 3)
        return is_resent or not self.erased.isdisjoint([("id", row.id), ("v", row.v)])

    def _newest_rows(self):
        if self.contract.write == "append":
            return []
        if self.contract.write == "replace":
            return self.silver()
        every = versions(self.contract, self.verdicts(expired_too=True))
        return [last for own in every for last in [each[:2] for each in own if not each[2]][-1:]]

    def replay(self, batch):
        return [self._curate(self.latest(batch))]

    def dismiss(self, batch):
        self.latest(batch).stage = "dismissed"
        return []

    def rebuild(self, force):
        verdicts = self.verdicts()
        for delivery, verdict in zip(self.at("accepted"), verdicts, strict=True):
            if verdict.failed and force:
                delivery.stage = "landed"
        return verdicts

    def retract(self, batch):
        [delivery] = [each for each in self.at("accepted") if each.batch == batch]
        delivery.stage = "retracted"
        return delivery

    def keep_retractions(self, later):
        """A lake from a backup is as it was then, but for what the store knows to be retracted or erased."""
        retracted = {(each.batch, each.number) for each in later.at("retracted", expired_too=True)}
        for each in self.deliveries:
            if (each.batch, each.number) in retracted:
                each.stage = "retracted"
        if later.erased - self.erased:
            self.erase(*later.erased)

    def _curate(self, delivery):
        if delivery.stage == "retracted":
            return Verdict(delivery.batch, delivery.landed_rows, [], {}, None, erased=len(delivery.erased))
        verdict = check(self.contract, delivery)
        if not verdict.failed:
            self._displace(delivery, "accepted", "landed", "dismissed")
            delivery.stage = "accepted"
        return verdict

    def _displace(self, new, *stages):
        """Takes what `new` replaces out of the deliveries at these stages."""
        raise NotImplementedError


@dataclass
class Snapshots(Oracle):
    """A batch is a date, and a delivery replaces that date's others."""

    numbers: dict[str, int] = field(default_factory=dict)

    def run(self, date, files):
        """`files` are all that the source has for the date."""
        delivery = next((each for each in self.deliveries if (each.batch, each.files) == (date, files)), None)
        if delivery is None:
            self.numbers[date] = self.numbers.get(date, 0) + 1
            self.deliveries.append(delivery := self.landed(Delivery(date, self.numbers[date], files)))
        self._displace(delivery, "landed", "dismissed")
        return [self._curate(delivery)]

    def _displace(self, new, *stages):
        for old in self.at(*stages):
            if old.batch == new.batch and old is not new:
                self.deliveries.remove(old)


@dataclass
class Increments(Oracle):
    """A batch is the files that are new or changed. Silver takes batches in order, and stops at one that fails."""

    seen: dict[str, list[Row]] = field(default_factory=dict)
    first_batches: dict[str, str] = field(default_factory=dict)
    last: tuple[str, int] = ("", 0)

    def run(self, date, files):
        """`files` are all that the source has."""
        known = set(self.seen)
        new = {name: rows for name, rows in files.items() if self.seen.get(name, []) != rows}
        self.seen |= files
        self._resend_mended(new)
        if new:
            self.last = max((date, 1), (self.last[0], self.last[1] + 1))
            self.deliveries.append(
                delivery := self.landed(Delivery("{}.{:06}".format(*self.last), 1, new), self.first_batches)
            )
            self.first_batches = dict.fromkeys(new, delivery.batch) | self.first_batches
            delivery.has_old_files = not known.isdisjoint(new)
            self._displace(delivery, "landed", "dismissed")
        return self._curate_waiting()

    def replay(self, batch):
        return self._curate_waiting() if self.latest(batch).stage == "landed" else super().replay(batch)

    def dismiss(self, batch):
        return super().dismiss(batch) + self._curate_waiting()

    def _has_overwritten_files(self, delivery):
        return any(self.first_batches[name] != delivery.batch for name in delivery.files)

    def _resend_mended(self, new):
        """A failed batch whose files all come again keeps its place before later ones. They leave `new`."""
        for old in self.at("landed") if self.contract.write != "append" else []:
            if old.files.keys() <= new.keys() and old.batch < "{}.{:06}".format(*self.last):
                self.deliveries.remove(old)
                files = {name: new.pop(name) for name in old.files}
                self.deliveries.append(
                    self.landed(Delivery(old.batch, old.number + 1, files, has_old_files=True), self.first_batches)
                )

    def _curate_waiting(self):
        verdicts = []
        for delivery in self.at("landed"):
            verdicts.append(self._curate(delivery))
            if verdicts[-1].failed:
                break
        return verdicts

    def _displace(self, new, *stages):
        for old in self.at(*stages):
            if old.batch < new.batch and old.files.keys() & new.files:
                old.files = {name: rows for name, rows in old.files.items() if name not in new.files}
                new.replaced_rows = True
                if not old.files:
                    self.deliveries.remove(old)
