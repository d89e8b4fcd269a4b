"""Finds the records in each reply of one resource."""

from dataclasses import replace
from io import StringIO
from typing import Any

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.envelope import guess_envelope
from goldseam.formats.json.paths import ABSENT, records_at, value_at
from goldseam.formats.json.stream import JsonStream
from goldseam.sources.rest.client import Page

_ERROR_KEYS = {"error", "errors"}


class Replies:
    """The first reply settles where the records are, for all that follow."""

    def __init__(self, options: FormatOptions, notes: list[Note], *, are_pages: bool) -> None:
        self.path = options.records
        self._options = options
        self._notes = notes
        self._are_pages = are_pages
        self._envelope: set[str] | None = None

    def records(self, page: Page, what: str) -> list[Any]:
        document, subject, is_first = page.document, f"The reply for {what}", self._envelope is None
        if page.guessed_encoding:
            self._doubt_encoding(page.guessed_encoding)
        if self._envelope is None:
            self._envelope = set(document) if isinstance(document, dict) else set()
            self.path = self.path or self._guessed_path(page, subject)
        if not self.path and isinstance(document, dict) and (self._are_pages or document.keys() <= _ERROR_KEYS):
            _check_for_error(document, subject)
            if document:
                message = f"{subject} is an object. Name its list of records with `records:`."
                raise LoadError(Code.CFG_INVALID if is_first else Code.RAW_UNREADABLE, message)
            return []
        if self.path and ((found := value_at(document, self.path)) is ABSENT or not found):
            _check_for_error(document, subject)
            # Some APIs leave an empty list out.
            if not is_first and (not document or (isinstance(document, dict) and document.keys() <= self._envelope)):
                return []
        return list(records_at(document, self.path, subject))

    def _guessed_path(self, page: Page, subject: str) -> str | None:
        envelope = guess_envelope(JsonStream(subject, StringIO(page.text)), self._options)
        lists = [path for path in envelope.lists if path.partition(".")[0] not in {*_ERROR_KEYS, "links"}]
        if self._are_pages and len(lists) == 1 and envelope.path in (None, *lists, *_ERROR_KEYS):
            # A page is never itself a record.
            envelope = replace(envelope, path=lists[0], is_sure=True)
        elif envelope.path in _ERROR_KEYS:
            envelope = replace(envelope, path=None)
        self._notes += envelope.notes(subject)
        return envelope.path

    def _doubt_encoding(self, guess: str) -> None:
        advice = f"Check its accented letters, then declare `read: {{encoding: {guess}}}` or the right one."
        message = f"A reply is not UTF-8 and names no charset, so it was read as {guess}. {advice}"
        if (doubt := Doubt(message, "read.encoding", guess)) not in self._notes:
            self._notes.append(doubt)


def _check_for_error(document: Any, subject: str) -> None:
    """Raises if a reply reports an error. Some APIs do so with status 200, which must not pass for the last page."""
    errors = [document.get(key) for key in _ERROR_KEYS] if isinstance(document, dict) else []
    if any(error not in (None, False, "", "0", [], {}) for error in errors):
        raise unreadable(subject, "reports an error in place of records")
