"""Finds the records in each reply of one resource."""

from dataclasses import replace
from io import StringIO
from typing import Any

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.formats.base import FormatOptions
from goldseam.formats.json.envelope import ERROR_KEYS, check_for_error, guess_envelope
from goldseam.formats.json.nesting import Nesting
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.json.stream import JsonStream
from goldseam.sources.rest.client import Page

_FLAG_KEYS = ("success", "ok", "Success", "isSuccess", "succeeded")
_STATUS_KEYS = ("status", "Status", "stat", "result", "code", "errcode", "errorCode", "error_code", "statusCode")


class Replies:
    """The first reply settles where the records are, for all that follow."""

    def __init__(self, options: FormatOptions, notes: list[Note], *, are_pages: bool) -> None:
        self.path = options.records
        self._options = options
        self._notes = notes
        self._are_pages = are_pages
        self._envelope: dict[str, Any] | None = None
        """The first reply's fields. Only the plain ones keep their values."""

    def records(self, page: Page, what: str) -> list[Any]:
        document, subject, is_first = page.document, f"The reply for {what}", self._envelope is None
        if page.guessed_encoding:
            self._doubt_encoding(page.guessed_encoding)
        if self._envelope is None:
            fields = document.items() if isinstance(document, dict) else ()
            self._envelope = {key: value if isinstance(value, str | bool) else None for key, value in fields}
            self.path = self.path or self._guessed_path(page, subject)
        if not self.path and isinstance(document, dict) and (self._are_pages or document.keys() <= ERROR_KEYS):
            check_for_error(document, subject)
            if document:
                message = f"{subject} is an object. Name its list of records with `records:`."
                raise LoadError(Code.CFG_INVALID if is_first else Code.RAW_UNREADABLE, message)
            return []
        if self.path and ((found := value_at(document, self.path)) is ABSENT or not found):
            check_for_error(document, subject)
            # Some APIs leave an empty list out.
            if not is_first and (
                not document or (isinstance(document, dict) and document.keys() <= self._envelope.keys())
            ):
                return []
        return list(Nesting(self.path, {}).records(document, None, subject))

    def check_status(self, page: Page, what: str) -> None:
        """Raises if a reply with no records says that it has failed, and doubts one whose status is not the first's."""
        reply, first = page.document if isinstance(page.document, dict) else {}, self._envelope or {}
        subject = f"The reply for {what}"
        words = {key: value for key in _STATUS_KEYS if isinstance(value := reply.get(key), str) and key != self.path}
        failed = [key for key in _FLAG_KEYS if reply.get(key) is False]
        failed += [key for key, word in words.items() if word.lower().startswith(("err", "fail"))]
        advice = "If the API means that it has no more, declare `paginate.check_end: false`."
        if failed:
            raise LoadError(
                Code.RAW_UNREADABLE, f"{subject} has no records, and '{failed[0]}' reports a failure. {advice}"
            )
        if changed := [key for key, word in words.items() if word != first.get(key)]:
            message = f"{subject} has no records, and another '{changed[0]}' than the first, so it may be an error."
            self._notes.append(Doubt(f"{message} {advice}", "paginate.check_end", "false"))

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

    def _doubt_encoding(self, guess: str) -> None:
        advice = f"Check its accented letters, then declare `read: {{encoding: {guess}}}` or the right one."
        message = f"A reply is not UTF-8 and names no charset, so it was read as {guess}. {advice}"
        if (doubt := Doubt(message, "read.encoding", guess)) not in self._notes:
            self._notes.append(doubt)
