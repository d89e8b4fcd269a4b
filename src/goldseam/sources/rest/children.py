"""Reads an entity with `for_each`: one resource for each row of its parent, several at once, in the parent's order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from queue import Queue
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.codes import LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.formats.json.nesting import AddedColumns
from goldseam.formats.staging import split_malformed
from goldseam.formats.values.json import Number, value_text
from goldseam.formats.values.origin import Origin
from goldseam.sources.base import ParentRow
from goldseam.sources.rest.client import NotFound
from goldseam.sources.rest.config import RestConnection
from goldseam.sources.rest.paging import Pages, Reading, pages_of
from goldseam.sources.rest.placeholders import Values, fits_a_path, row_fields
from goldseam.sources.rest.replies import Rows, check_off
from goldseam.sources.rest.request import first_request

T = TypeVar("T")

_SKIP = "`on_not_found: skip`"
_END: Any = object()


class Children:
    def __init__(
        self,
        reading: Reading,
        connection: RestConnection,
        parents: Sequence[ParentRow],
        values: Values,
        report: Callable[[str], None],
    ) -> None:
        self.notes: list[Note] = []
        self._reading, self._connection, self._entity = reading, connection, reading.entity
        self._parents, self._values, self._report = parents, values, report
        self._columns = reading.entity.row_columns
        self._added = AddedColumns(self._columns)
        self._notes: dict[object, Note] = {}
        self._paths: set[str] = set()

    def rows(self) -> Generator[Rows, None, None]:
        """Yields each page's rows, with their `parent` columns."""
        entity, in_path = self._entity, row_fields((self._entity.path or "").partition("?")[0])
        asked, unasked = list[ParentRow](), list[ParentRow]()
        for row in self._parents:
            (asked if self._can_ask(row, in_path) else unasked).append(row)
        workers, done, missing = entity.concurrency or self._connection.concurrency, 0, 0
        with closing(in_order((partial(self._fetch, row) for row in asked), workers)) as results:
            try:
                for result in results:
                    if isinstance(result, list):
                        yield result
                        continue
                    self._learn(result, asked[done])
                    done, missing = done + 1, missing + (result is None)
                    if done % 25 == 1:
                        self._report(f"asking for row {done:,} of {len(asked):,}")
            finally:
                self._reading.client.is_stopping = True
        self.notes = [*self._notes.values(), *self._gaps(unasked, missing, len(asked))]

    def _can_ask(self, row: ParentRow, in_path: list[str]) -> bool:
        is_filled = all(row.values[name] not in (None, "") for name in self._values.row)
        return is_filled and all(fits_a_path(value_text(row.values[name])) for name in in_path)

    def _fetch(self, row: ParentRow) -> Iterator[Rows | Pages | None]:
        """Yields the rows of each page, and last the pages themselves, or None if the API has no such resource."""
        values = replace(self._values, row={name: value_text(row.values[name]) for name in self._values.row})
        pages = pages_of(self._reading, first_request(self._connection, self._entity, values), lambda step: None)
        has_begun = False
        try:
            for rows in pages.rows():
                has_begun = True
                yield self._with_columns(rows, row)
        except LoadError as error:
            is_missing = isinstance(error, NotFound) and not has_begun
            if not (is_missing and self._entity.on_not_found == "skip"):
                advice = f" If such rows may be gone, or have nothing there, declare {_SKIP}." if is_missing else ""
                raise LoadError(
                    error.code, f"{error.message} That was for {row.place}.{advice}", error.detail
                ) from error
        yield pages if has_begun else None

    def _with_columns(self, rows: Rows, parent: ParentRow) -> Rows:
        values = {column: parent.values[path] for column, path in self._columns.items()}
        if rows and isinstance(rows[0], pa.RecordBatch):
            return [self._widened(batch, values) for batch in rows]
        return [self._added.to(record, values, self._reading.name) for record in rows]

    def _widened(self, batch: pa.RecordBatch, values: dict[str, Any]) -> pa.RecordBatch:
        own, malformed = split_malformed(batch)
        self._added.require_apart(own.schema.names, self._reading.name)
        for place, (column, value) in enumerate(values.items(), own.num_columns):
            texts = pa.repeat(pa.scalar(None if value is None else value_text(value), pa.string()), len(batch))
            texts = texts if malformed is None else pc.if_else(malformed.is_null(), texts, None)
            origin = Origin.of_numbers() if isinstance(value, Number) else Origin()
            batch = batch.add_column(place, origin.field(column), texts)
        return batch

    def _learn(self, pages: Pages | None, row: ParentRow) -> None:
        """Keeps one note of each kind, since every row may draw the same."""
        for note in pages.notes if pages else ():
            if isinstance(note, Doubt) and note.key:
                self._notes.setdefault(note.key, replace(note, message=f"{note} That was first for {row.place}."))
            else:
                self._notes.setdefault(note, note)
        if pages and pages.guessed_path:
            self._paths.add(pages.guessed_path)

    def _gaps(self, unasked: list[ParentRow], missing: int, asked: int) -> Iterator[Note]:
        parent, name = self._entity.for_each, self._reading.name
        if len(self._paths) > 1:
            advice = "Declare `records`, or `records: $` if all are right."
            yield Doubt(f"The replies for {name} differ in shape, and were read in two ways. {advice}")
        paging = self._entity.paginate
        if missing == asked > 1 and (not paging or paging.check_end):
            off = check_off(are_pages=paging is not None and paging.type != "none")
            message = f"{name} was not found for any of the {asked:,} rows of {parent}. Check `path`"
            if self._reading.spec.mode == "incremental":
                message += f", then run `goldseam reset-cursor {self._reading.spec.task}`"
            yield Doubt(f"{message}. If that is to be expected, declare {off}.", "paginate.check_end", "false")
        elif missing:
            yield f"{name} was not found for {plural(missing, 'row')} of {parent}."
        if unasked:
            fields = " or ".join(self._values.row)
            message = f"Nothing was asked for where {parent} has no usable {fields}, as in {unasked[0].place}."
            if self._entity.on_not_found == "skip":
                yield message
            else:
                yield Doubt(f"{message} If that is to be expected, declare {_SKIP}.", "on_not_found", "skip")


def in_order(jobs: Iterable[Callable[[], Iterable[T]]], workers: int) -> Generator[T, None, None]:
    """Yields all that the first job yields, then the second's, while several run. None gets far ahead."""
    stopping, jobs = threading.Event(), iter(jobs)
    started: deque[tuple[Queue[T], Future[None]]] = deque()

    def run(job: Callable[[], Iterable[T]], queue: Queue[T]) -> None:
        try:
            for item in job():
                queue.put(item)
                if stopping.is_set():
                    break
        finally:
            queue.put(_END)

    with ThreadPoolExecutor(workers, "goldseam-for-each") as pool:
        try:
            while True:
                for job in islice(jobs, 2 * workers - len(started)):
                    started.append((queue := Queue[T](3), pool.submit(run, job, queue)))
                if not started:
                    return
                queue, future = started[0]
                while (item := queue.get()) is not _END:
                    yield item
                started.popleft()
                future.result()
        finally:
            stopping.set()
            for queue in [queue for queue, future in started if not future.cancel()]:
                while queue.get() is not _END:
                    pass
