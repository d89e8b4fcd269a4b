"""Reads every record of every page, once."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from typing import Any

import httpx

from goldseam.codes import Code, LoadError
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.envelope import guess_envelope
from goldseam.formats.json.paths import ABSENT, records_at, value_at
from goldseam.formats.json.stream import JsonStream
from goldseam.sources.base import SourceContext
from goldseam.sources.rest.client import Client, Page
from goldseam.sources.rest.config import Paginate, RestEntity
from goldseam.sources.rest.urls import followed, with_params

_ERROR_KEYS = {"error", "errors"}

_HOLDERS = ("", "meta.", "pagination.", "paging.", "meta.pagination.", "response_metadata.", "page_info.", "pageInfo.")


def _anywhere(*names: str) -> tuple[str, ...]:
    return tuple(holder + name for name in names for holder in _HOLDERS)


_NEXT_CURSOR = _anywhere(
    "next_cursor", "nextCursor", "next_page_token", "nextPageToken", "next_token", "nextToken", "endCursor", "next"
)
_NEXT_LINK = (
    *("@odata.nextLink", "links.next.href", "links.next", "_links.next.href", "_links.next", "paging.next.link"),
    *_anywhere("next_link", "nextLink", "next_url", "nextUrl", "next_page_url", "next_page", "nextPage", "next"),
)
_HAS_MORE = _anywhere("has_more", "hasMore", "has_next", "has_next_page", "hasNextPage")
_PAGE_COUNT = _anywhere("total_pages", "totalPages")


def _first_value(document: Any, paths: Iterable[str]) -> tuple[str, Any] | None:
    """Returns the first of the paths that leads to text, a number or a flag, with that value."""
    present = (path for path in paths if isinstance(document, dict) and _may_hold(document, path))
    found = ((path, value_at(document, path)) for path in present)
    return next(((path, value) for path, value in found if isinstance(value, str | bool) and value != ""), None)


def _may_hold(document: dict[str, Any], path: str) -> bool:
    return path in document or path.partition(".")[0] in document


def _check_for_error(document: Any, what: str) -> None:
    """Raises if a reply reports an error. Some APIs do so with status 200, which must not pass for the last page."""
    errors = [document.get(key) for key in _ERROR_KEYS] if isinstance(document, dict) else []
    if any(error not in (None, False, "", "0", [], {}) for error in errors):
        raise unreadable(f"The reply for {what}", "reports an error in place of records")


class Pages:
    def __init__(self, context: SourceContext, entity: RestEntity, client: Client, first: httpx.URL, name: str) -> None:
        self.notes: list[str] = []
        self._client = client
        self._first = first
        self._name = name
        self._report = context.report
        self._paging = entity.paginate
        self._records_path = entity.records
        self._options = FormatOptions(table=context.spec.name, expected=context.spec.expected_names)
        self._envelope: set[str] = set()
        self._pages = self._count = 0
        self._total: int | None = None

    def records(self) -> Iterator[Any]:
        return self._paged(self._paging) if self._paging else self._single()

    @property
    def _what(self) -> str:
        return f"page {self._pages:,} of {self._name}" if self._paging else self._name

    def _single(self) -> Iterator[Any]:
        self._pages = 1
        page = self._client.get(self._first, self._what)
        assert page is not None
        yield from self._records_of(page)
        if sign := _sign_of_more(page) or ((_page_count(page) or 0) > 1 and "a count of several pages"):
            self.notes.append(f"The reply has {sign}, but only its first page was read. Declare `paginate:` for more.")

    def _paged(self, paging: Paginate) -> Iterator[Any]:
        if paging.size:
            size_param = paging.size_param or ("per_page" if paging.type == "page" else "limit")
            self._first = with_params(self._first, {size_param: str(paging.size)})
        counted = paging.type in ("page", "offset")
        url: httpx.URL | None = self._counted_address(paging) if counted else self._first
        asked: set[bytes] = set()
        received: set[bytes] = set()
        may_be_missing = False
        while url is not None:
            self._start_page(paging, url, asked)
            page = self._client.get(url, self._what, may_be_missing=may_be_missing)
            if page is None:
                self.notes.append(f"Page {self._pages:,} was not found, which was taken for the end.")
                return
            records = self._records_of(page)
            if records and not _is_new(repr(records), received):
                raise self._repeats(paging, "records")
            self._count += len(records)
            yield from records
            url = self._after_counted(paging, page, bool(records)) if counted else self._after_linked(paging, page)
            may_be_missing = counted and not paging.total and not _sign_of_more(page) and not _page_count(page)

    def _start_page(self, paging: Paginate, url: httpx.URL, asked: set[bytes]) -> None:
        if not _is_new(str(url), asked):
            raise self._repeats(paging, "cursor" if paging.type == "cursor" else "next link")
        if self._pages >= paging.max_pages:
            raise unreadable(self._name, f"has more than {paging.max_pages:,} pages, which is `paginate.max_pages`")
        self._pages += 1
        self._report(f"reading page {self._pages:,}")

    def _records_of(self, page: Page) -> list[Any]:
        document = page.document
        if page.guessed_encoding:
            note = f"A reply is not UTF-8 and names no charset, so it was read as {page.guessed_encoding}."
            self.notes += [] if note in self.notes else [note]
        if self._pages == 1:
            self._envelope = set(document) if isinstance(document, dict) else set()
            self._records_path = self._records_path or self._guessed_path(page)
        path = self._records_path
        if not path and isinstance(document, dict) and (self._paging or document.keys() <= _ERROR_KEYS):
            _check_for_error(document, self._what)
            if document:
                message = f"The reply for {self._what} is an object. Name its list of records with `records:`."
                raise LoadError(Code.CFG_INVALID if self._pages == 1 else Code.RAW_UNREADABLE, message)
            return []
        if path and ((found := value_at(document, path)) is ABSENT or not found):
            _check_for_error(document, self._what)
            # Some APIs leave an empty list out.
            if self._pages > 1 and (not document or (isinstance(document, dict) and document.keys() <= self._envelope)):
                return []
        return list(records_at(document, path, f"The reply for {self._what}"))

    def _guessed_path(self, page: Page) -> str | None:
        envelope = guess_envelope(JsonStream(self._what, StringIO(page.text)), self._options)
        lists = [path for path in envelope.lists if path in page.document and path not in _ERROR_KEYS]
        path = None if envelope.path in _ERROR_KEYS else envelope.path
        # A page is never itself a record.
        if path is None and self._paging and len(lists) == 1:
            path = lists[0]
        if path:
            self.notes.append(f"Records were taken from '{path}' in the reply. Declare `records:` to choose.")
        elif lists:
            self.notes.append(f"The reply landed as one row. For a row per item, declare `records: {lists[0]}`.")
        return path

    def _counted_address(self, paging: Paginate) -> httpx.URL:
        """Returns the address of the next numbered page. An offset moves by what came, not by what was asked for."""
        start, passed = (1, self._pages) if paging.type == "page" else (0, self._count)
        param = paging.param or paging.type
        if paging.start is not None:
            start = paging.start
        elif (written := self._first.params.get(param, "")).isdecimal():
            start = int(written)
        return with_params(self._first, {param: str(start + passed)})

    def _after_counted(self, paging: Paginate, page: Page, has_records: bool) -> httpx.URL | None:
        self._learn_total(paging, page)
        has_more = _has_more(paging, page)
        page_count = _page_count(page) if paging.type == "page" else None
        if has_more is None and page_count:
            has_more = self._pages < page_count
        if has_more is None:
            has_more = has_records
        short = self._total is not None and self._count < self._total
        if has_more and (short or self._total is None):
            if not has_records and paging.type == "offset":
                raise unreadable(self._name, "says that there are more records, but sends none")
            return self._counted_address(paging)
        if short:
            raise unreadable(
                self._name, f"ended after {self._count:,} of the {self._total:,} records that it announced"
            )
        return None

    def _learn_total(self, paging: Paginate, page: Page) -> None:
        total = value_at(page.document, paging.total) if paging.total else None
        if isinstance(total, str) and total.isdecimal():
            self._total = int(total)
        elif paging.total and self._total is None and self._count:
            raise LoadError(Code.RAW_SCHEMA, f"The reply for {self._what} has no number under `total: {paging.total}`.")

    def _after_linked(self, paging: Paginate, page: Page) -> httpx.URL | None:
        has_more = _has_more(paging, page)
        pointer = None if has_more is False else self._pointer(paging, page)
        if pointer is None:
            self._check_end(paging, page, has_more)
            return None
        # A cursor that is a whole address is followed as one.
        if paging.type == "next_link" or re.match("https?://", pointer):
            return followed(page.url, pointer)
        return with_params(self._first, {paging.param or "cursor": pointer})

    def _pointer(self, paging: Paginate, page: Page) -> str | None:
        """Returns the next cursor or link."""
        if paging.next is None:
            found = _first_value(page.document, _NEXT_CURSOR if paging.type == "cursor" else _NEXT_LINK)
            in_body = found[1] if found and isinstance(found[1], str) else None
            return (in_body or page.next_link) if paging.type == "cursor" else (page.next_link or in_body)
        value = value_at(page.document, paging.next)
        if isinstance(value, dict | list) and value:
            raise LoadError(
                Code.CFG_INVALID, f"`next: {paging.next}` leads to an object or a list. Name a value in it."
            )
        return value if isinstance(value, str) and value else None

    def _check_end(self, paging: Paginate, page: Page, has_more: bool | None) -> None:
        """Raises if a page with no next link shows signs of more, so that a wrong `next` loses no records."""
        if has_more is False:
            return
        usual = _NEXT_CURSOR + _NEXT_LINK
        never_seen = self._pages == 1 and all(
            value_at(page.document, path) is ABSENT for path in ((paging.next,) if paging.next else usual)
        )
        sign = _sign_of_more(page)
        if has_more or (sign and self._pages == 1 and (never_seen or not paging.next)):
            raise LoadError(
                Code.CFG_INVALID,
                f"The reply for {self._what} has {sign or 'more records'}, but no next page was found in it. "
                "Name the field that holds the next cursor or link with `paginate.next`.",
            )
        if never_seen and self._count:
            self.notes.append("The reply names no next page, so it was taken for the only one. See `paginate.next`.")

    def _repeats(self, paging: Paginate, what: str) -> LoadError:
        parameter = (
            "" if paging.type == "next_link" else f" Does it take the parameter '{paging.param or paging.type}'?"
        )
        message = f"The reply for {self._what} repeats the {what} of an earlier page, so paging would never end."
        return LoadError(Code.RAW_UNREADABLE, message + parameter)


def _is_new(text: str, seen: set[bytes]) -> bool:
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).digest()
    is_new = digest not in seen
    seen.add(digest)
    return is_new


def _has_more(paging: Paginate, page: Page) -> bool | None:
    if paging.has_more:
        flag = value_at(page.document, paging.has_more)
    else:
        _, flag = _first_value(page.document, _HAS_MORE) or ("", None)
    return {"true": True, "1": True, "false": False, "0": False}.get(str(flag).lower())


def _page_count(page: Page) -> int | None:
    _, number = _first_value(page.document, _PAGE_COUNT) or ("", None)
    return int(number) if isinstance(number, str) and number.isdecimal() else None


def _sign_of_more(page: Page) -> str | None:
    if page.next_link:
        return "a Link header to a next page"
    flag = _first_value(page.document, _HAS_MORE)
    found = flag or _first_value(page.document, _NEXT_CURSOR + _NEXT_LINK)
    return f"'{found[0]}' set" if found and found[1] is not False else None
