"""Doubts a change feed that is read in the wrong format, or that mixes tables or ways of naming its files."""

import zlib
from collections.abc import Collection, Iterator, Sequence

from goldseam.changes import markers
from goldseam.changes.debezium import TABLE_FIELDS
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed
from goldseam.config.contract import Contract, holders_of
from goldseam.pipeline.doubts.padding import Review
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.state import cursors
from goldseam.state.batches import Delivery

_TABLES = "source_tables"
"""The mark on silver that stands for the tables of the last events."""


def review(task: Task, among: Sequence[Delivery], source_tables: Collection[str], *, is_all: bool) -> Review:
    """Looks at some deliveries, and the tables that their events are of. Unless that `is_all`, silver has others."""
    contract = contract_of(task)
    doubts = [*_of_format(task, contract, among), *_of_names(task, contract, among)]
    reads = {source for column in contract.columns.values() for source in column.sources}
    if not source_tables or reads.intersection(f"source.{name}" for name in TABLE_FIELDS):
        return Review(tuple(doubts))
    mark, silver = zlib.crc32(repr(sorted(source_tables)).encode()), None if is_all else task.tables.peek("silver")
    is_other = silver is not None and silver.mark(_TABLES) not in (None, mark)
    if len(source_tables) > 1 or is_other:
        doubts.append(
            Doubt(
                f"The events are of {'another table than before' if is_other else 'several tables'} "
                f"({listed(sorted(source_tables))}), so rows of different tables may overrule each other. Narrow the "
                "`path`, and retract the batch. If they belong together, add a column `from: source.table`."
            )
        )
    return Review(tuple(doubts), {_TABLES: mark})


def _of_format(task: Task, contract: Contract, among: Sequence[Delivery]) -> Iterator[Doubt]:
    """Doubts a marker of the operation that nothing reads, so that deletes are loaded as rows."""
    if contract.write not in ("merge", "history") or not task.entity.entity.reads_files:
        return
    read = {name for column in contract.columns.values() for source in column.sources for name in holders_of(source)}
    files = (item for each in among for item in each.sent.files.items())
    found = {markers.format_of(name, header, read) for name, file in files for header in file.headers}
    for changes in sorted(each for each in found if each and each != contract.changes):
        yield Doubt(
            f"The files look like a change feed whose deletes are not read. Declare `changes: {changes}`, then run "
            f"`goldseam rebuild {task.name('silver')}`. If they are none, add their marker to the contract's columns."
        )


def _of_names(task: Task, contract: Contract, among: Sequence[Delivery]) -> Iterator[Doubt]:
    """Doubts a file with no place among the numbered ones, since it comes after all of them, later ones too."""
    if contract.changes not in markers.FORMATS or contract.order_by:
        return
    if unplaced := [
        name for each in among for name, rows in each.parts.items() if rows and not markers.has_place(name)
    ]:
        with task.store.reading() as connection:
            landed = cursors.newest_files(connection, task.entity.table)
        if any(map(markers.is_numbered, landed)):
            yield Doubt(
                f"{listed(unplaced)} is not named as the feed's other files are, so it overrules all of them, later "
                "ones too. Retract its batch, and narrow the `path` or rename it."
            )
