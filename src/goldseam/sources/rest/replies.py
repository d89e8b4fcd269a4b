"""Finds the records in each reply of one resource."""

from dataclasses import replace
from io import StringIO
from typing import Any

import httpx
import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.envelope import ERROR_KEYS, check_for_error, guess_envelope
from goldseam.formats.json.list_rows import ListRows
from goldseam.formats.json.nesting import Nesting
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.json.stream import JsonStream
from goldseam.formats.staging import split_malformed
from goldseam.formats.values.text import exact_text
from goldseam.sources.rest.client import not_ready
from goldseam.sources.rest.decoding import Page
from goldseam.sources.rest.signs import Signs, signs_of
from goldseam.sources.rest.soft_errors import STATUS_KEYS, busy_field, is_only_a_message, trouble_field

Rows = list[Any]
"""What lands of one page: JSON records, or Arrow batches."""

_FLAG_KEYS = ("success", "ok", "Success", "isSuccess", "succeeded")
_HEADER_ONCE = "`read: {header: false, names: [...]}` with that header's own names, and no `skip_rows`"


class Replies:
    """The first reply settles where the records are, for all that follow."""

    def __init__(self, options: FormatOptions, nesting: Nesting, notes: list[Note], *, are_pages: bool) -> None:
        self.path = nesting.outer or options.records
        """Where the records are that the API counts and pages. The rows may be inside them."""
        self.guessed_path: str | None = None
        """What was taken for `records`, if that is not declared and a reply had any."""
        self._options = options
        self._nesting = nesting
        self._notes = notes
        self._are_pages = are_pages
        self._list_rows = ListRows(options, options.table, notes)
        self._counted_list_rows = ListRows(options, options.table, [])
        self._header: set[str] | None = None
        self._envelope: dict[str, Any] | None = None
        """The first reply's fields. Only the plain ones keep their values."""
        self._filled: Page | None = None
        """The latest reply with records."""

    def read(self, page: Page, what: str) -> tuple[list[Any], Rows]:
        """Returns a page's records as the API counts them, and the rows that they give."""
        subject, nesting = f"The reply for {what}", self._nesting
        self._notes += [note for note in page.notes if note not in self._notes]
        if page.batches is not None:
            self._settle(page.document)
            page = self._without_header(page)
            return self._table_records(page, subject), page.batches or []
        if page.are_lines and self._options.records:
            rows = [row for line in page.document for row in nesting.records(line, self._list_rows, subject)]
            return page.document, rows
        if not self._has_records(page, subject):
            return [], []
        plain = Nesting(self.path, {})
        if nesting.is_nested:
            records = list(plain.records(page.document, None if nesting.outer else self._counted_list_rows, subject))
            rows = list(nesting.records(page.document, self._list_rows, subject))
        else:
            records = rows = list(plain.records(page.document, self._list_rows, subject))
        if rows and not self._options.records:
            self.guessed_path = self.path or ("*" if isinstance(page.document, list) else "$")
        if rows and self.path and page.is_of_post and value_at(page.document, "errors.0.message") is not ABSENT:
            message = f"A reply has `errors` beside its records, so some of {self._options.table} may be missing."
            self._notes.append(Doubt(f"{message} Send the request by hand to see them."))
        return records, rows

    def signs(self, page: Page) -> Signs:
        """Returns what a reply says about paging. Lines are all records, and an XML root is all envelope."""
        is_xml = page.batches is not None and page.document
        return signs_of(page, "records" if is_xml else None if page.are_lines else self.path)

    def _without_header(self, page: Page) -> Page:
        """Drops a first row that spells `read.names`. With `header: false`, one page may still have a header."""
        read, batches = self._options.read, list(page.batches or [])
        place = next((place for place, batch in enumerate(batches) if len(batch)), None)
        if read.header is not False or not read.names or place is None:
            return page
        cells = (normalize(str(column[0].as_py())) for column in batches[place].columns)
        if sum(cell == normalize(name) for cell, name in zip(cells, read.names, strict=False)) * 2 <= len(read.names):
            return page
        batches[place] = batches[place].slice(1)
        self._notes.append(f"A first row of {self._options.table} spells `read.names`, and was dropped as a header.")
        return replace(page, batches=batches)

    def _table_records(self, page: Page, subject: str) -> list[Any]:
        """Returns a table's rows as records, which tell the pages apart. Without pages, only their number matters."""
        batches = page.outer_batches or page.batches or []
        if not self._are_pages:
            return [None] * sum(map(len, batches))
        names = {name for batch in batches for name in split_malformed(batch)[0].schema.names}
        if self._header and names and not self._options.records and len(names & self._header) * 2 <= len(names):
            advice = f"If only the first page has a header, declare {_HEADER_ONCE}"
            raise unreadable(subject, f"has other columns than the first page. {advice}")
        self._header = self._header or names
        texts = (pa.record_batch([*map(exact_text, each.columns)], each.schema.names) for each in batches)
        return [record for batch in texts for record in batch.to_pylist()]

    def _settle(self, document: Any) -> None:
        if self._envelope is None:
            fields = document.items() if isinstance(document, dict) else ()
            self._envelope = {key: value if isinstance(value, str | bool) else None for key, value in fields}

    def _has_records(self, page: Page, subject: str) -> bool:
        """Tells whether a reply is to be searched for records. Raises if it is an error in their place."""
        document, is_first = page.document, self._envelope is None
        self._settle(document)
        if is_first and not page.are_lines:
            self.path = self.path or self._guessed_path(page, subject)
        if not self.path and isinstance(document, dict) and (self._are_pages or document.keys() <= ERROR_KEYS):
            check_for_error(document, subject)
            if document:
                message = f"{subject} is an object. Name its list of records with `records:`."
                raise LoadError(Code.CFG_INVALID if is_first else Code.RAW_UNREADABLE, message)
            return False
        if self.path and ((found := value_at(document, self.path)) is ABSENT or not found):
            check_for_error(document, subject)
            # Some APIs leave an empty list out.
            is_alike = isinstance(document, dict) and document.keys() <= (self._envelope or {}).keys()
            return is_first or not (is_alike or not document)
        return True

    def fault(self, page: Page, records: list[Any], what: str) -> str | None:
        """Describes why a reply may be an error, or may have lost rows. Raises if it says that it has failed."""
        reply, earlier = page.document if isinstance(page.document, dict) else {}, self._filled
        is_pending = page.status == httpx.codes.ACCEPTED and not (earlier and earlier.status == page.status)
        self._filled = page if records else earlier
        if earlier and page.skipped_line not in (None, earlier.skipped_line):
            return (
                "lost other lines to `read.skip_rows` than the page before, so they may be rows. "
                f"If only the first page has a header, declare {_HEADER_ONCE}"
            )
        if not records:
            if is_pending:
                raise not_ready(what)
            return self._fault_of_empty(reply, f"The reply for {what}", is_first=earlier is None)
        if records[0] is not reply:
            return None
        if is_pending or is_only_a_message(reply, self._options.expected_fields):
            return f"landed as a row, but {'its status is 202 Accepted' if is_pending else 'looks like an error'}"
        return None

    def _fault_of_empty(self, reply: dict[str, Any], subject: str, *, is_first: bool) -> str | None:
        first = self._envelope or {}
        words = {key: value for key in STATUS_KEYS if isinstance(value := reply.get(key), str) and key != self.path}
        failed = [key for key in _FLAG_KEYS if reply.get(key) is False]
        failed += [key for key, word in words.items() if word.lower().startswith(("err", "fail"))]
        # A reply with an id is a record whose own list is empty. What stood beside records is no error either.
        news = {} if "id" in reply else {key: each for key, each in reply.items() if is_first or each != first.get(key)}
        if (busy := busy_field(news)) or failed:
            raise LoadError(
                Code.RAW_UNREACHABLE if busy else Code.RAW_UNREADABLE,
                f"{subject} has no records, and '{busy or failed[0]}' reports a failure. "
                f"If the API means that it has no more, declare {check_off(are_pages=self._are_pages)}.",
            )
        if changed := [key for key, word in words.items() if word != first.get(key)]:
            return f"has no records, and another '{changed[0]}' than the first, so it may be an error"
        return (field := trouble_field(news)) and f"has no records, and '{field}' tells of an error"

    def _guessed_path(self, page: Page, subject: str) -> str | None:
        envelope = guess_envelope(JsonStream(subject, StringIO(page.text)), self._options)
        lists = [path for path in envelope.lists if path.partition(".")[0] not in {*ERROR_KEYS, "links"}]
        if self._are_pages and len(lists) == 1 and envelope.path in (None, *lists, *ERROR_KEYS):
            # A page is never itself a record.
            envelope = replace(envelope, path=lists[0], is_sure=True)
        elif envelope.path in ERROR_KEYS:
            envelope = replace(envelope, path=None)
        self._notes += envelope.notes(subject)
        return envelope.path


def check_off(*, are_pages: bool) -> str:
    """Returns the YAML that turns off the checks of a resource's end."""
    return "`paginate.check_end: false`" if are_pages else "`paginate: {type: none, check_end: false}`"
