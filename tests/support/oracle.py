"""What an entity's tables should hold, worked out in plain Python from the manual's rules. It imports no Goldseam.

The oracle keeps only the deliveries and what became of each. Every table is computed from those, from scratch.
A new write mode is one more function in `WRITE_MODES`, and a new command is one more method of `Oracle`.
"""

from collections import defaultdict
from dataclasses import dataclass, field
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

    def __post_init__(self):
        self.landed_rows = len(self.rows())

    def rows(self):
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


def check(contract, delivery):
    rows = delivery.rows()
    if any(row.v is None for row in rows.values()):
        return Verdict(delivery.batch, len(rows), list(rows.values()), {}, "RAW-SCHEMA")
    rejects = {place: "v.min" for place, row in rows.items() if row.v < 0}
    rivals = defaultdict(dict)
    for place, row in rows.items():
        if place not in rejects:
            rivals[place if contract.write == "append" else row.id][place] = row
    passed = []
    for versions in rivals.values():
        greatest = max(map(contract.version, versions.values()))
        newest = {place: row for place, row in versions.items() if contract.version(row) == greatest}
        if len(set(newest.values())) == 1:
            passed += set(newest.values())
        else:
            rejects |= dict.fromkeys(newest, "key.conflict")
    # What a resend leaves of an accepted increment is judged by all the rows that came with it.
    limit = contract.max_reject_ratio * (delivery.landed_rows if delivery.stage == "accepted" else len(rows))
    return Verdict(delivery.batch, len(rows), passed, rejects, "RAW-REJECTS" if len(rejects) > limit else None)


def append(contract, verdicts):
    return [(row, each.batch) for each in verdicts for row in each.passed]


def replace(contract, verdicts):
    return append(contract, verdicts[-1:])


def merge(contract, verdicts):
    oldest_first = sorted(append(contract, verdicts), key=lambda pair: (contract.version(pair[0]), pair[1]))
    return list({row.id: (row, batch) for row, batch in oldest_first}.values())


# From the accepted deliveries, oldest batch first, to silver's rows with their batches.
WRITE_MODES = {"append": append, "replace": replace, "merge": merge}


@dataclass
class Oracle:
    """What snapshots and increments share. Each command returns the verdicts of the checks that it makes."""

    contract: Contract
    deliveries: list[Delivery] = field(default_factory=list)
    """Those that bronze holds."""

    def at(self, *stages):
        return sorted((each for each in self.deliveries if each.stage in stages), key=lambda each: each.batch)

    def latest(self, batch):
        return [each for each in self.deliveries if each.batch == batch][-1]

    def verdicts(self):
        return [check(self.contract, each) for each in self.at("accepted")]

    def bronze(self):
        return {place: row for each in self.deliveries for place, row in each.rows().items()}

    def silver(self):
        return WRITE_MODES[self.contract.write](self.contract, self.verdicts())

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
        """A lake from a backup has everything as it was then, but for what the store knows to be retracted."""
        retracted = {(each.batch, each.number) for each in later.at("retracted")}
        for each in self.deliveries:
            if (each.batch, each.number) in retracted:
                each.stage = "retracted"

    def _curate(self, delivery):
        if delivery.stage == "retracted":
            return Verdict(delivery.batch, delivery.landed_rows, [], {}, None)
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
            self.deliveries.append(delivery := Delivery(date, self.numbers[date], files))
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
    last: tuple[str, int] = ("", 0)

    def run(self, date, files):
        """`files` are all that the source has."""
        known = set(self.seen)
        new = {name: rows for name, rows in files.items() if self.seen.get(name, []) != rows}
        self.seen |= files
        self._resend_mended(new)
        if new:
            self.last = max((date, 1), (self.last[0], self.last[1] + 1))
            self.deliveries.append(delivery := Delivery("{}.{:06}".format(*self.last), 1, new))
            delivery.has_old_files = not known.isdisjoint(new)
            self._displace(delivery, "landed", "dismissed")
        return self._curate_waiting()

    def replay(self, batch):
        return self._curate_waiting() if self.latest(batch).stage == "landed" else super().replay(batch)

    def dismiss(self, batch):
        return super().dismiss(batch) + self._curate_waiting()

    def _resend_mended(self, new):
        """A failed batch whose files all come again keeps its place before later ones. They leave `new`."""
        for old in self.at("landed") if self.contract.write != "append" else []:
            if old.files.keys() <= new.keys() and old.batch < "{}.{:06}".format(*self.last):
                self.deliveries.remove(old)
                files = {name: new.pop(name) for name in old.files}
                self.deliveries.append(Delivery(old.batch, old.number + 1, files, has_old_files=True))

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
