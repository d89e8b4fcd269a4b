"""Finds the files of an increment that land after newer ones.

Of two files, the older has the earlier date in its name. Failing that, it is the one that had landed first.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import Status
from goldseam.pipeline.doubts.repeats import Files, former_names
from goldseam.pipeline.doubts.rereads import holders_of, is_same
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

_DATE = re.compile(r"(?<!\d)(20\d\d)([-_/]?)(0[1-9]|1[0-2])\2([0-2]\d|3[01])(?=(?:\d{4}|\d{6})?(?!\d))")

Newer = list[tuple[Delivery, set[str]]]
"""Accepted deliveries, each with those of its files that are newer."""


@dataclass(frozen=True)
class _Place:
    """The batch in which a file had its turn."""

    batch_id: BatchId
    is_unchanged: bool


def out_of_order(connection: Connection, new: Delivery, coming: Collection[str]) -> tuple[set[str], Newer]:
    """Returns a delivery's files that land after newer ones, and those. Files that are `coming` again do not count."""
    table, days = new.table_name, cache(_day)
    landed = cursors.newest_files(connection, table, read_again_too=True)
    places = _places(connection, new, landed)
    first_day = min(filter(None, map(days, new.plan.files)), default=None)
    later = [name for name in landed if days(name) > first_day] if first_day else []
    starts = [*cursors.newest_holders(connection, table, later).values(), *(each.batch_id for each in places.values())]
    since = batches.from_batch_on(connection, table, str(min(starts))) if starts else []
    since = [each for each in since if each.stage == Stage.ACCEPTED and each.batch_id < new.batch_id]

    @cache
    def landed_before(batch_id: BatchId) -> Collection[str]:
        return cursors.newest_holders(
            connection, table, {name for each in since for name in each.rows_by_file}, batch_id
        )

    def is_older(name: str, other: str, its: Delivery) -> bool:
        if days(name) and days(other) and days(name) != days(other):
            return days(name) < days(other)
        if not (place := places.get(name)) or its.batch_id <= place.batch_id:
            return False
        if place.is_unchanged:
            # The same run may have read the files before this one again too.
            return its.run_id != new.run_id or its.number > 1
        # Files that are overwritten in turn are each the newest when they come.
        return other not in landed_before(place.batch_id)

    older, newer = set[str](), Newer()
    for each in since:
        others = [other for other in each.rows_by_file if other not in coming]
        if names := {name for name in new.plan.files if any(is_older(name, other, each) for other in others)}:
            older |= names
            newer.append((each, {other for other in others if any(is_older(name, other, each) for name in names)}))
    return older, newer


def _day(name: str) -> str:
    """Returns the latest date in a file's name, as digits. It is empty if there is none."""
    return max((year + month + day for year, _, month, day in _DATE.findall(name)), default="")


def _places(connection: Connection, new: Delivery, landed: Files) -> dict[str, _Place]:
    """Finds each file's last version that counted in silver, or else its first."""
    files, places = new.plan.files, dict[str, _Place]()
    known = cursors.newest_holders(connection, new.table_name, files, new.batch_id)
    former = former_names({name: files[name] for name in files if name not in known}, landed)
    now = {old: name for name, old in former.items()} | {name: name for name in known}
    asked = [(list(now), new.batch_id)]
    while asked:
        for old, names in holders_of(connection, new.table_name, *asked.pop()):
            for name in names:
                places[now[name]] = _Place(old.batch_id, is_same(old, name, files[now[name]]))
            if old.stage == Stage.RETRACTED or not old.outcome or old.outcome.status is Status.FAILED:
                asked.append((names, old.batch_id))
    return places
