"""Reads every record of every page, once, and raises a doubt where the replies show more than was read."""

import hashlib
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from goldseam.codes import Code, LoadError, is_transient
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.config.specs import EntitySpec
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.nesting import Nesting
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.values.json import json_text
from goldseam.sources.rest.client import Client
from goldseam.sources.rest.config import Paginate, RestEntity
from goldseam.sources.rest.decoding import Page
from goldseam.sources.rest.replies import Replies, Rows, check_off
from goldseam.sources.rest.request import Request
from goldseam.sources.rest.signs import Found, Signs, as_count, as_flag
from goldseam.sources.rest.urls import followed

# What an API that counts from 1 may answer when asked for page 0.
_NO_SUCH_PAGE = (400, 403, 404, 406, 409, 412, 416, 417, 422, 500)


@dataclass(frozen=True)
class Reading:
    """What all the requests of one batch share."""

    spec: EntitySpec
    entity: RestEntity
    name: str
    client: Client
    options: FormatOptions
    nesting: Nesting


def pages_of(reading: Reading, first: Request, report: Callable[[str], None]) -> "Pages":
    kind = reading.entity.paginate.type if reading.entity.paginate else "none"
    reader = _OnePage if kind == "none" else _CountedPages if kind in ("page", "offset") else _LinkedPages
    return reader(reading, first, report)


class Pages:
    """The pages of one resource. A subclass is one way to turn them."""

    def __init__(self, reading: Reading, first: Request, report: Callable[[str], None]) -> None:
        self.notes: list[Note] = []
        self._client = reading.client
        self._name = reading.name
        self._spec = spec = reading.spec
        self._is_child = reading.entity.for_each is not None
        self._report = report
        self._is_declared = reading.entity.paginate is not None
        self._paging = paging = reading.entity.paginate or Paginate.model_validate({"type": "none"})
        self._param = paging.param or paging.type
        size_param = paging.size_param or ("per_page" if paging.type == "page" else "limit")
        self._first = first.with_param(size_param, paging.size, paging.place) if paging.size else first
        self._replies = Replies(reading.options, reading.nesting, self.notes, are_pages=paging.type != "none")
        self._asked: set[bytes] = set()
        self._received: set[bytes] = set()
        self._pages = self._count = self._overlap = 0
        self._ids = _Ids(spec.contract)
        self._latest: list[Any] = []
        """The records of the latest page."""
        self._signs = Signs()
        """What the latest page says."""
        self._total: Found | None = None
        self._page_count: Found | None = None
        self._is_promised = False
        """The latest page has said that another follows."""
        self._may_be_blank = False
        self._has_shrunk = False
        """Records were deleted while the pages were read."""

    def rows(self) -> Generator[Rows, None, None]:
        """Yields each page's rows."""
        raise NotImplementedError

    @property
    def guessed_path(self) -> str | None:
        return self._replies.guessed_path

    @property
    def _what(self) -> str:
        return self._name if self._paging.type == "none" else f"page {self._pages:,} of {self._name}"

    @property
    def _way_back(self) -> str:
        reset = f" The cursor may have passed the missed records: run `goldseam reset-cursor {self._spec.task}` first."
        return reset if self._spec.entity.cursor or (self._is_child and self._spec.mode == "incremental") else ""

    def _at(self, position: Any) -> Request:
        """Returns the request for a page number, an offset or a cursor."""
        return self._first.with_param(self._param, position, self._paging.place)

    def _ask(self, request: Request) -> Request:
        """Counts a page that is about to be fetched. Raises if paging would never end."""
        if not _is_new(f"{request.url} {json_text(request.body)}", self._asked):
            raise self._repeats("cursor" if self._paging.type == "cursor" else "next link")
        if self._pages >= (most := self._paging.max_pages):
            raise unreadable(self._name, f"has more than {most:,} pages, which is `paginate.max_pages`")
        self._pages += 1
        self._report(f"reading page {self._pages:,}")
        return request

    def _take(self, page: Page) -> Rows:
        """Returns a page's rows, and learns what it says about the others."""
        records, rows = self._replies.read(page, self._what)
        if self._paging.check_end and (fault := self._replies.fault(page, records, self._what) or self._blank(page)):
            self._doubt(f"The reply for {self._what} {fault}.{self._way_back}")
        if records and self._paging.type != "none" and not _is_new(repr(records), self._received):
            raise self._repeats("records")
        self._overlap += _shared(self._latest, records)
        self._ids.add(records)
        self._count += len(records)
        self._latest = records
        self._signs = self._replies.signs(page)
        self._is_promised = bool(self._has_more(page))
        self._may_be_blank = page.may_be_blank or page.are_lines
        if self._total and self._signs.total and records and self._signs.total.value < self._total.value:
            self._has_shrunk = self._total.counts_all
        if records or self._pages == 1:
            self._total = self._signs.total or self._total
            self._page_count = self._signs.page_count or self._page_count
        return rows

    def _blank(self, page: Page) -> str | None:
        """Describes a reply with no body that may have been cut off. Raises if the page before has promised it."""
        if not page.is_blank:
            return None
        if self._is_promised:
            message = f"The reply for {self._what} has no body, although the page before says that there is more."
            raise LoadError(Code.RAW_UNREACHABLE, message)
        is_whole = self._total and self._total.counts_all and self._count >= self._total.value
        is_usual = (page.may_be_blank or self._may_be_blank) and not self._signs.pointers
        # A lone first reply leaves the batch empty, and that has its own outcome.
        if is_whole or is_usual or (self._pages == 1 and not self._is_child):
            return None
        return f"has the status {page.status} and no body, so it may have been cut off"

    def _has_more(self, page: Page) -> bool | None:
        declared = self._paging.has_more
        return as_flag(value_at(page.document, declared)) if declared else self._signs.has_more

    def _pointing_on(self, has_more: bool | None) -> str | None:
        """Describes the flag or pointer by which the latest page shows another, if it has one."""
        signs = self._signs
        if flags := [*(flag for flag in signs.flags if flag.value), *signs.cuts]:
            return f"'{flags[0].path}' says that there is more"
        if signs.pointers and has_more is not False and (self._latest or self._pages == 1):
            return f"'{signs.pointers[0].path}' points to a next page"
        return None

    def _shortfall(self, pages_read: int) -> str | None:
        """Describes the count of records or of pages that is above what was read, if there is one."""
        twice = max(self._overlap, self._ids.repeats)
        if self._total and self._total.value > self._count - twice:
            return f"'{self._total.path}' counts {self._total.value:,}" + (
                f", and {twice:,} came twice" if twice else ""
            )
        if self._page_count and self._page_count.value > max(pages_read, 1):
            return f"'{self._page_count.path}' counts {self._page_count.value:,} pages"
        return None

    def _hint(self, has_more: bool | None) -> str | None:
        """Describes a weaker sign of a second page, for a first page that does not say that it is the last."""
        signs = self._signs
        is_counted = self._page_count or (self._total and self._total.counts_all)
        if self._pages > 1 or has_more is False or signs.has_blank_pointer or is_counted or not self._count:
            return None
        if signs.maybe_pointers:
            return f"'{signs.maybe_pointers[0].path}' may point to a next page"
        sizes = {self._paging.size, *(each.value for each in signs.page_sizes)}
        return "that fills the page" if self._count > 1 and self._count in sizes else None

    def _check_end(self, sign: str | None, advice: str) -> None:
        """Raises a doubt if paging has ended although there is a `sign` of more, or if it has doubled rows."""
        contract = self._spec.contract
        if sign:
            message = f"Paging {self._name} ended after {plural(self._count, 'record')}, but {sign}. {advice}"
            message += self._way_back
        elif self._overlap and not (contract and contract.key):
            message = (
                f"The pages of {self._name} overlap, so {plural(self._overlap, 'record')} came twice. "
                "Check `paginate.start`, which is 1 if the API counts from 1, or give the contract a `key`."
            )
        else:
            return
        if self._paging.check_end:
            self._doubt(message)

    def _doubt(self, message: str) -> None:
        advice = f"If the rows are right, declare {check_off(are_pages=self._paging.type != 'none')}."
        self.notes.append(Doubt(f"{message} {advice}", "paginate.check_end", "false"))

    def _repeats(self, what: str) -> LoadError:
        parameter = "" if self._paging.type == "next_link" else f" Does it take the parameter '{self._param}'?"
        if parameter and self._first.is_in_body(self._param, self._paging.place):
            parameter += " It was sent in the body; `paginate.in: query` sends it in the URL."
        message = f"The reply for {self._what} repeats the {what} of an earlier page, so paging would never end."
        return LoadError(Code.RAW_UNREADABLE, message + parameter)


class _OnePage(Pages):
    def rows(self) -> Generator[Rows, None, None]:
        self._pages = 1
        yield self._take(self._client.get(self._first, self._what))
        if not self._is_declared and (sign := self._sign_of_more()):
            message = (
                f"Only the first page of {self._name} was read, with {plural(self._count, 'record')}, but {sign}. "
                f"Declare `paginate:` to read on, such as `{{type: {self._likely_type()}}}`, "
                f"or `paginate: none` if this page is all that is wanted.{self._way_back}"
            )
            self.notes.append(Doubt(message, "paginate.type", "none"))

    def _sign_of_more(self) -> str | None:
        has_more = self._signs.has_more
        return self._pointing_on(has_more) or self._shortfall(1) or self._hint(has_more)

    def _likely_type(self) -> str:
        signs = self._signs
        if any(each.is_link or str(each.value).startswith(("/", "?")) for each in signs.pointers):
            return "next_link"
        if signs.maybe_pointers or any(as_count(each.value) is None for each in signs.pointers):
            return "cursor"
        return "offset" if any(each.name in ("offset", "nextoffset") for each in signs.fields) else "page"


class _CountedPages(Pages):
    """Pages that are asked for by their number, or by the offset of their first record."""

    _declared_total: int | None = None

    def rows(self) -> Generator[Rows, None, None]:
        first_records: list[Any] = []
        has_more: bool | None = None
        while page := self._next_page(has_more):
            yield self._take(page)
            first_records = self._latest if self._pages == 1 else first_records
            has_more = self._has_more(page)
            if not self._goes_on(page, has_more):
                break
        pages_read = self._pages - (not page or not self._latest)
        if self._paging.type == "page" and self._start is None and not self._is_proven_whole(pages_read):
            missed, rows = self._page_zero(first_records)
            self._count, pages_read = self._count + len(missed), pages_read + bool(missed)
            yield rows
        if self._declared_total is not None and self._count < self._declared_total:
            announced = f"{self._count:,} of the {self._declared_total:,} records that it announced"
            raise unreadable(self._name, f"ended after {announced}")
        # Some APIs link on from every page, the last included.
        pointing = self._pointing_on(False if self._is_proven_whole(pages_read) else has_more) if self._latest else None
        if self._paging.total and self._pages > 1:
            self._total = Found(self._paging.total, "total", self._declared_total or 0)
        advice = "Check `paginate`: its `param`, its `start`, and the paths that it names."
        shortfall = None if self._skips_some else self._shortfall(pages_read)
        if (moved := self._ids.repeats - self._overlap) > 0 and not pointing:
            advice = "A record may have moved while the pages were read. Run it again."
            if not shortfall and not (self._total and self._total.counts_all):
                shortfall = f"{moved:,} came again on a later page, so as many may have been skipped"
        if self._has_shrunk and not pointing:
            pointing, advice = (
                "its total fell meanwhile, so a record may have slipped between two pages",
                "Run it again.",
            )
        self._check_end(pointing or shortfall, advice)

    @property
    def _start(self) -> int | None:
        """Returns the first number, if the YAML gives one."""
        declared = self._paging.start
        return as_count(self._first.param(self._param, self._paging.place)) if declared is None else declared

    @property
    def _skips_some(self) -> bool:
        return (self._start or 0) > 1

    def _request(self, ahead: int = 0) -> Request:
        """Returns the request for the next page. An offset moves by what came, not by what was asked for."""
        if self._paging.type == "page":
            number = (1 if self._start is None else self._start) + self._pages + ahead
        else:
            number = (self._start or 0) + self._count + ahead * len(self._latest)
        return self._at(number)

    def _next_page(self, has_more: bool | None) -> Page | None:
        """Returns None for a 404 that can be taken for the end: no page was promised, and none lies beyond it."""
        beyond, request = self._request(1), self._ask(self._request())
        if self._pages == 1 or self._paging.total or has_more or self._pointing_on(None) or self._is_counted():
            return self._client.get(request, self._what)
        if page := self._client.find(request, self._what, (404,)):
            return page
        later = self._client.find(beyond, f"the page after {self._what}", (404,))
        if later and self._replies.read(later, self._what)[0]:
            message = f"Asked for {self._what}, the API answered 404 Not Found, although it has the page after that."
            raise LoadError(Code.RAW_UNREACHABLE, message)
        self.notes.append(f"Page {self._pages:,} and the next were not found, which was taken for the end.")
        return None

    def _is_counted(self) -> bool:
        """Tells whether the page that is being fetched is among those that the API has counted."""
        return bool(self._page_count and self._pages <= self._page_count.value and not self._skips_some)

    def _goes_on(self, page: Page, has_more: bool | None) -> bool:
        self._learn_total(page)
        # Under other names, the number may be that of the last page counted from 0, or of this page's records.
        counts = [each.value for each in self._signs.page_counts if each.name == "totalpages"]
        if has_more is None and self._paging.type == "page" and any(counts):
            has_more = self._pages < max(counts)
        if has_more is None:
            has_more = bool(self._latest)
        if not has_more or (self._declared_total is not None and self._count >= self._declared_total):
            return False
        if not self._latest and self._paging.type == "offset":
            raise unreadable(self._name, "says that there are more records, but sends none")
        return True

    def _learn_total(self, page: Page) -> None:
        path = self._paging.total
        if path and (total := as_count(value_at(page.document, path))) is not None:
            self._declared_total = total
        elif path and self._declared_total is None and self._count:
            raise LoadError(Code.RAW_SCHEMA, f"The reply for {self._what} has no number under `total: {path}`.")

    def _is_proven_whole(self, pages_read: int) -> bool:
        # A declared total that the first page meets may be a path to that page's own count.
        if self._declared_total is not None and self._pages > 1:
            return self._count >= self._declared_total
        if self._total and self._total.counts_all:
            return bool(self._count >= self._total.value)
        return any(0 < each.value <= pages_read for each in self._signs.page_counts if each.name == "totalpages")

    def _page_zero(self, first_records: list[Any]) -> tuple[list[Any], Rows]:
        """Returns the records and rows of page 0, if any. Only asking for it tells where an API starts counting."""
        what = f"page 0 of {self._name}"
        either = "Declare `paginate.start: 0` if the API counts pages from 0, and `paginate.start: 1` if not."
        try:
            page = self._client.find(self._at(0), what, _NO_SUCH_PAGE)
            records, rows = self._replies.read(page, what) if page else ([], [])
        except LoadError as error:
            if is_transient(error.code):
                self.notes.append(Doubt(f"No answer came for {what}, which may exist. {either}", "paginate.start", "1"))
            return [], []
        if not records or _identities(records) & _identities(first_records) or _digest(repr(records)) in self._received:
            return [], []
        message = f"{self._name} has a page 0, whose {plural(len(records), 'record')} landed after all others. {either}"
        self.notes.append(Doubt(message, "paginate.start"))
        return records, rows


class _LinkedPages(Pages):
    """Pages of which each holds the cursor or the link of the next."""

    def rows(self) -> Generator[Rows, None, None]:
        request = self._first
        while True:
            page = self._client.get(self._ask(request), self._what)
            yield self._take(page)
            has_more = self._has_more(page)
            pointer = None if has_more is False else self._pointer(page)
            if pointer is None:
                break
            # A cursor that is a whole address is followed as one.
            if self._paging.type == "next_link" or re.match("https?://", str(pointer)):
                request = replace(self._first, url=followed(page.url, pointer), is_followed=True)
            else:
                request = self._at(pointer)
        self._check_last(page, has_more)

    def _pointer(self, page: Page) -> Any:
        """Returns the next cursor or link. A cursor for a body may be any JSON, such as Elasticsearch's `sort`."""
        path = self._paging.next
        if path is None:
            return self._signs.next_cursor() if self._paging.type == "cursor" else self._signs.next_link()
        value = value_at(page.document, path)
        if isinstance(value, dict | list) and value:
            if self._paging.type == "cursor" and self._first.is_in_body(self._param, self._paging.place):
                return value
            raise LoadError(Code.CFG_INVALID, f"`next: {path}` leads to an object or a list. Name a value in it.")
        return value if isinstance(value, str) and value else None

    def _check_last(self, page: Page, has_more: bool | None) -> None:
        """Raises or doubts if a page with no next link shows signs of more, so that a wrong `next` loses no records."""
        path, sign = self._paging.next, self._pointing_on(has_more)
        advice = "Name the field that holds the next cursor or link with `paginate.next`."
        is_absent = self._pages == 1 and has_more is None and (not path or value_at(page.document, path) is ABSENT)
        if has_more or (is_absent and sign and self._signs.pointers and self._paging.check_end):
            message = (
                f"No next page was found in the reply for {self._what}, but {sign or 'it says that there is one'}."
            )
            raise LoadError(Code.CFG_INVALID, f"{message} {advice}")
        sign = sign or self._shortfall(self._pages) or (self._misnamed(path) if is_absent and path else None)
        self._check_end(sign or (self._hint(has_more) if is_absent else None), advice)
        if is_absent and self._count and not sign and not self._signs.has_blank_pointer:
            self.notes.append("The reply names no next page, so it was taken for the only one. See `paginate.next`.")

    def _misnamed(self, path: str) -> str | None:
        """Describes the field that a `next` which leads nowhere may have meant."""
        filled = [each.path for each in self._signs.fields if each.value and isinstance(each.value, str)]
        by_name = {each.rpartition(".")[2].lower(): each for each in filled if not re.search("(?i)prev|sync", each)}
        close = get_close_matches(path.rpartition(".")[2].lower(), by_name, n=1, cutoff=0.8)
        return f"the reply has '{by_name[close[0]]}' and no '{path}'" if close else None


class _Ids:
    """Counts the records that a later page sends again, as one does that was edited while the pages were read."""

    def __init__(self, contract: Contract | None) -> None:
        key = [contract.columns[name].sources[:1] for name in contract.key] if contract else []
        self._names = {normalize(name) for (name,) in key} if key and all(key) else {"id"}
        self._seen: set[int] | None = set()
        self.repeats = 0

    def add(self, records: list[Any]) -> None:
        if self._seen is None or not records:
            return
        objects = [record for record in records if isinstance(record, dict)]
        fields = sorted(name for record in objects[:1] for name in record if normalize(name) in self._names)
        ids = {hash(repr([record.get(name) for name in fields])) for record in objects}
        if len(fields) < len(self._names) or len(ids) < len(records):
            # These fields do not tell one record from another.
            self._seen, self.repeats = None, 0
        else:
            self.repeats += len(ids & self._seen)
            self._seen |= ids


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()


def _is_new(text: str, seen: set[bytes]) -> bool:
    digest = _digest(text)
    is_new = digest not in seen
    seen.add(digest)
    return is_new


def _id_of(record: Any) -> str | None:
    return record["id"] if isinstance(record, dict) and isinstance(record.get("id"), str) else None


def _identities(records: list[Any]) -> set[str]:
    return {_id_of(record) or repr(record) for record in records}


def _shared(earlier: list[Any], later: list[Any]) -> int:
    """Counts the records of a page that the page before it had too."""
    if by_id := {key: record for record in earlier if (key := _id_of(record))}:
        return sum(by_id.get(_id_of(record) or "", ABSENT) == record for record in later)
    # Without an `id`, equal records may be distinct. They count only at the seam of pages with no others alike.
    seam = earlier[earlier.index(later[0]) :] if later and later[0] in earlier else []
    is_repeated = seam and seam == later[: len(seam)]
    return len(seam) if is_repeated and all(len(_identities(each)) == len(each) for each in (earlier, later)) else 0
