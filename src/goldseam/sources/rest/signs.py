"""Finds what a reply says about further pages: links, cursors, flags and counts, in its body and its headers.

APIs spell these in many ways, so a field is known by its name without case or punctuation. Only what stands around the
records is searched, never a record itself.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goldseam.formats.json.paths import value_at
from goldseam.formats.values.json import parse_json
from goldseam.sources.rest.decoding import Page

_LEVELS = 5
_MOST_KEYS = 200
"""An object with more is a look-up table, not part of an envelope."""

_THINGS = "(page|record|result|item|row|entry|entrie|element|hit|object|feature|doc|document)s?"
_NEXT = re.compile(
    rf"(odata)?next({_THINGS}|batch|continuation|paging|start|max)*"
    "(url|uri|link|href|path|cursor|token|offset|marker|key|id|num|number|index|params|position|range)?"
    "|continue|continuation(token)?|lastevaluatedkey"
)
_INSIDE_NEXT = re.compile(".*(href|url|uri|link|path|cursor|token|after|offset|page|continue)")
# These may also stand on the last page, or echo the request.
_MAYBE_NEXT = re.compile("(end|after)?cursor|after|marker|pagetoken|offset")
_LINK = re.compile(".*(href|url|uri|link|path)")
_MORE = re.compile(rf"(has|is)?more({_THINGS}|data)?(available|incollection)?|hasnext(page)?")
_LAST = re.compile("(is)?last(page)?|endofstream")
_CUT = re.compile("(is)?truncated|incompleteresults|exceededtransferlimit|timedout")
_PAGE_COUNT = re.compile("(total|num|nb|numberof)?(pages|pagecount)|lastpage|pagestotal")
_TOTAL = re.compile(
    rf"total({_THINGS})?(count|size)?|(odata)?count|(num|nb)(found|{_THINGS})|{_THINGS}(count|total)|numbermatched"
)
_PAGE_SIZE = re.compile(rf"limit|({_THINGS})?perpage|pagesize|pagelimit|maxresults|top")
# An order has a `total`, and a task is `done`. These count only in an object that is about paging.
_EVERYDAY = re.compile("total|totalsize|count|next|done|last|more|pages|after|offset|limit|top|truncated|marker")
_ABOUT_PAGING = re.compile(
    ".*(meta|pag(e|ing|ination)|links|cursor|header|additionaldata).*|attr|(result|search)?info(rmation)?"
)
_WRAPPED_LISTS = {"data", "records", "results", "result", "rows", "value"}
_HEADER_PREFIX = re.compile("^(x-)?((wp|ms|pagination|paging)-)?")

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINK_VALUE = re.compile(rf"(?:<([^>]*)>|([^\s,;<]+))((?:\s*;(?:{_QUOTED}|[^;,])*)*)")
_LINK_PARAM = re.compile(rf";\s*([^\s=;]+)\s*=\s*({_QUOTED}|[^;]*)")


class Found(NamedTuple):
    path: str
    """Dotted, or a header's name."""
    name: str
    """The last step, without case or punctuation."""
    value: Any

    @property
    def is_link(self) -> bool:
        return bool(_LINK.fullmatch(self.name) or re.match("https?://", str(self.value)))

    @property
    def counts_all(self) -> bool:
        """Tells a number of all records from a mere `count`, which may be this page's."""
        return bool(re.search("total|odata|found|hits|matched", self.name))


@dataclass
class Signs:
    """What one reply says. Each list has the fields that say so, those of the `Link` header first."""

    fields: list[Found] = field(default_factory=list)
    """Everything that stands around the records."""
    pointers: list[Found] = field(default_factory=list)
    maybe_pointers: list[Found] = field(default_factory=list)
    has_blank_pointer: bool = False
    flags: list[Found] = field(default_factory=list)
    """Each value is whether more pages follow."""
    cuts: list[Found] = field(default_factory=list)
    """Flags such as `done: false`, whose opposite does not prove that paging is over."""
    totals: list[Found] = field(default_factory=list)
    page_counts: list[Found] = field(default_factory=list)
    page_sizes: list[Found] = field(default_factory=list)

    @property
    def has_more(self) -> bool | None:
        return any(flag.value for flag in self.flags) if self.flags else None

    @property
    def total(self) -> Found | None:
        return max(self.totals, key=lambda each: (each.counts_all, each.value), default=None)

    @property
    def page_count(self) -> Found | None:
        return max(self.page_counts, key=lambda each: each.value, default=None)

    def next_link(self) -> str | None:
        plain = (each for each in self.pointers if each.name in ("next", "nextpage"))
        return _first_text(*(each for each in self.pointers if each.is_link), *plain)

    def next_cursor(self) -> str | None:
        ends = [each for each in self.maybe_pointers if each.name == "endcursor"]
        named = [each for each in self.pointers if re.search("cursor|token|after", each.name)]
        plain = [each for each in self.pointers if each.name == "next"]
        whole = [each for each in self.pointers if re.match("https?://", str(each.value))]
        return _first_text(*named, *ends, *plain, *whole, *(each for each in self.pointers if not each.is_link))

    def add(self, found: Found, list_name: str = "") -> None:
        name, value, flag = found.name, found.value, as_flag(found.value)
        if _NEXT.fullmatch(name):
            self._add_pointer(found)
        elif _MORE.fullmatch(name) and flag is not None:
            self.flags.append(found._replace(value=flag))
        elif _LAST.fullmatch(name) and isinstance(value, bool):
            self.flags.append(found._replace(value=not value))
        elif (name == "done" and flag is False) or (_CUT.fullmatch(name) and flag):
            self.cuts.append(found)
        elif (number := as_count(value)) is None:
            if _MAYBE_NEXT.fullmatch(name) and isinstance(value, str) and value:
                self.maybe_pointers.append(found)
        elif _PAGE_COUNT.fullmatch(name):
            self.page_counts.append(found._replace(value=number))
        elif _TOTAL.fullmatch(name) or name in (f"total{list_name}", f"{list_name}count"):
            self.totals.append(found._replace(value=number))
        elif _PAGE_SIZE.fullmatch(name):
            self.page_sizes.append(found._replace(value=number))
        elif name != "offset" and _MAYBE_NEXT.fullmatch(name) and number:
            self.maybe_pointers.append(found)

    def _add_pointer(self, found: Found) -> None:
        pointers = [found]
        if isinstance(found.value, dict):
            inside = [Found(f"{found.path}.{key}", plain_name(key), value) for key, value in found.value.items()]
            pointers = [each for each in inside if _INSIDE_NEXT.fullmatch(each.name)] or pointers
        pointers = [each for each in pointers if each.value and each.value not in ("0", "-1", "null")]
        self.pointers += pointers
        self.has_blank_pointer |= not pointers


def signs_of(page: Page, records_path: str | None) -> Signs:
    """Returns what a reply says about paging. With no `records_path`, its body is all records, and says nothing."""
    signs = Signs()
    steps = [step for step in re.split(r"[.\[\]]", records_path or "") if step not in ("", "$", "*")]
    signs.fields = [*_header_fields(page), *(_body_fields(page.document, steps) if steps else ())]
    for found in signs.fields:
        signs.add(found, plain_name(steps[-1]) if steps else "")
    asked = [Found(name, plain_name(name), as_count(value)) for name, value in page.url.params.items()]
    # A `count` that was asked for is the size of a page, and comes back as such.
    signs.totals = [
        each for each in signs.totals if ("count", each.value) not in (one[1:] for one in asked) or each.counts_all
    ]
    signs.page_sizes += [each for each in asked if each.value and _PAGE_SIZE.fullmatch(each.name)]
    return signs


def as_flag(value: Any) -> bool | None:
    if not isinstance(value, str | bool):
        return None
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def as_count(value: Any) -> int | None:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else None


def _body_fields(document: Any, steps: list[str]) -> Iterator[Found]:
    """Yields the fields of each object on the way to the records, and of the objects beside them."""
    paths = [".".join(steps[:depth]) for depth in range(len(steps) + 1)]
    way = [value_at(document, path) for path in paths]
    for path, node in zip(paths[:-1], way, strict=False):
        if isinstance(node, dict):
            # A reply may be one record, whose own list is read.
            is_record = not node.keys().isdisjoint(("id", "currency")) and steps[-1] not in _WRAPPED_LISTS
            yield from _fields(node, path, way, is_about_paging=not is_record)
        elif isinstance(node, list) and path == paths[-2] and len(node) == 2:
            for index, item in enumerate(node):
                if isinstance(item, dict) and item is not way[-1]:
                    yield from _fields(item, f"{path}.{index}".lstrip("."), way, is_about_paging=True)


def _fields(
    node: dict[str, Any], path: str, way: list[Any], depth: int = 0, *, is_about_paging: bool
) -> Iterator[Found]:
    for key, value in node.items() if len(node) <= _MOST_KEYS else ():
        if isinstance(value, dict | list) and any(value is each for each in way):
            continue
        found = Found(f"{path}.{key}" if path else key, plain_name(key), value)
        is_everyday = not is_about_paging and _EVERYDAY.fullmatch(found.name)
        if isinstance(value, list):
            yield from _listed_links(found)
        elif not isinstance(value, dict):
            if not is_everyday or re.match(r"https?://|[/?]", str(value)):
                yield found
        elif _NEXT.fullmatch(found.name):
            yield from () if is_everyday else (found,)
        elif found.name == "total" and "value" in value and "relation" in value:  # Elasticsearch
            yield Found(f"{found.path}.value", found.name, value["value"])
        elif depth < _LEVELS and not _is_another_collection(found):
            # Facebook's `cursors.after` is also on the last page.
            is_paging = bool(_ABOUT_PAGING.fullmatch(found.name)) and not found.path.endswith("paging.cursors")
            inner = _fields(value, found.path, way, depth + 1, is_about_paging=is_paging)
            # In `stars: {totalCount: 9}`, something else is counted.
            counts_records = is_paging or found.name == "summary"
            yield from (each for each in inner if counts_records or not _TOTAL.fullmatch(each.name))


def _is_another_collection(found: Found) -> bool:
    lists = (value for value in found.value.values() if isinstance(value, list))
    return not _ABOUT_PAGING.fullmatch(found.name) and any(not each or isinstance(each[0], dict) for each in lists)


def _listed_links(found: Found) -> Iterator[Found]:
    """Yields the next link of a list such as `links: [{rel: next, href: …}]`."""
    for index, link in enumerate(found.value if found.name in ("link", "links") else ()):
        if isinstance(link, dict) and str(link.get("rel", link.get("relation"))).lower() == "next":
            key = "href" if "href" in link else "url"
            yield Found(f"{found.path}.{index}.{key}", "nextlink", link.get(key))


def _header_fields(page: Page) -> Iterator[Found]:
    for bracketed, bare, rest in _LINK_VALUE.findall(page.headers.get("link", "")):
        params = {name.lower(): value.strip("\"' ").lower() for name, value in reversed(_LINK_PARAM.findall(rest))}
        if "next" in re.split(r"[\s,]+", params.get("rel", "")):
            # Sentry always links on, and says in `results` whether anything is there.
            yield Found("Link", "nextlink", None if params.get("results") == "false" else bracketed or bare)
    for header, value in page.headers.items():
        if header == "content-range" and not value.startswith("bytes"):
            yield Found("Content-Range", "total", value.rpartition("/")[2])
        elif header == "x-pagination":
            with suppress(ValueError):
                if isinstance(fields := parse_json(value), dict):
                    yield from _fields(fields, "X-Pagination", [], is_about_paging=True)
        else:
            yield Found(header.title(), plain_name(_HEADER_PREFIX.sub("", header)), value)


def plain_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _first_text(*found: Found) -> str | None:
    return next((each.value for each in found if isinstance(each.value, str)), None)
