"""Turns a reply's bytes into a page: a JSON document, or the rows that a format's reader finds."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from io import StringIO
from typing import Any

import httpx
import pyarrow as pa

from goldseam.codes import LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.content import Content
from goldseam.formats.encodings import evident_encoding, guess_code_page, is_utf8
from goldseam.formats.json.nesting import Nesting
from goldseam.formats.json.reader import LineReader, objects_in_a_row
from goldseam.formats.registry import format_by_extension
from goldseam.formats.values.json import parse_json
from goldseam.sources.base import SourceContext
from goldseam.sources.rest.request import Request
from goldseam.sources.rest.transport import Reply
from goldseam.sources.rest.urls import shown

_CHARSET = re.compile(r"charset=\"?([\w-]+)", re.IGNORECASE)
_BY_CONTENT_TYPE = {
    "csv": r"[/-]csv$|comma-separated",
    "tsv": r"tab-separated",
    "jsonl": r"ndjson|jsonl|json-seq",
    "parquet": r"parquet",
    "excel": r"spreadsheet",
}
_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_START = rb"(\xef\xbb\xbf)?\s*"
_MARKUP = re.compile(_START + rb"<")
_WEB_PAGE = re.compile(_START + rb"<(!doctype html|html|\?xml)", re.IGNORECASE)
_JSON = re.compile(_START + rb'(\{\s*["}]|\[\s*[\[\]{])')


@dataclass(frozen=True)
class Page:
    url: httpx.URL
    headers: httpx.Headers
    is_of_post: bool
    status: int
    is_blank: bool = False
    """Whether it has no body, and no 204 to say that this is meant."""
    may_be_blank: bool = False
    """Whether its format is one in which no bytes are no rows, as in CSV."""
    document: Any = None
    text: str = ""
    are_lines: bool = False
    """Whether `document` lists the values of JSON Lines."""
    batches: list[pa.RecordBatch] | None = None
    """The rows of a reply that a format's reader has read."""
    outer_batches: list[pa.RecordBatch] | None = None
    """The records that those rows are inside of, if they are."""
    skipped_line: bytes | None = None
    """The last line that `read.skip_rows` took off a table with no header."""
    notes: tuple[Note, ...] = ()


class Decoder:
    """Reads the replies of one batch. Without a declared format, each is JSON unless it shows another."""

    def __init__(self, context: SourceContext, options: FormatOptions, excerpt: Callable[[Reply], str]) -> None:
        self._context = context
        self._options = options
        self._excerpt = excerpt
        self._first: dict[str, bool] = {}

    def page(self, request: Request, reply: Reply, what: str) -> Page:
        kind, is_packed = self._options.declared_format or _format_shown(reply), reply.body.startswith((_ZIP, _GZIP))
        may_be_blank = kind not in (None, "json", "xml")
        page = Page(reply.url, reply.headers, request.method == "POST", reply.status, may_be_blank=may_be_blank)
        if not reply.body.strip():
            return replace(page, is_blank=reply.status != httpx.codes.NO_CONTENT)
        subject = f"The reply from {shown(reply.url)} for {what}"
        is_json = kind in (None, "json", "jsonl") and not is_packed
        if self._first.setdefault("is_json", is_json) != is_json:
            raise unreadable(subject, "is in another format than the first", self._excerpt(reply))
        if is_json:
            return self._json(page, reply, subject, are_lines=kind == "jsonl")
        if kind != "xml" and (_WEB_PAGE.match(reply.body) or _JSON.match(reply.body)):
            fault = f"is HTML, XML or JSON, not {kind}; perhaps a sign-in page or an error"
            raise unreadable(subject, fault, self._excerpt(reply))
        read = self._options.read
        if read.header is False and read.skip_rows and not is_packed and (kind in ("csv", "tsv") or read.widths):
            page = replace(page, skipped_line=reply.body.split(b"\n", read.skip_rows)[: read.skip_rows][-1].strip())
        return self._table(page, reply, kind or (None if reply.body.startswith(_ZIP) else "json"))

    def _json(self, page: Page, reply: Reply, subject: str, *, are_lines: bool) -> Page:
        encoding, notes = _encoding(reply, self._options.read.encoding)
        try:
            text = reply.body.decode(encoding)
            document, are_lines = _parsed(text, subject, are_lines=are_lines)
        except (ValueError, LookupError) as cause:
            fault = f"is not valid JSON: {cause}. If it is meant to be another format, declare `format`"
            if _MARKUP.match(reply.body):
                fault = "is HTML or XML, not JSON; perhaps a sign-in page. For XML, declare `format: xml`"
            raise unreadable(subject, fault, self._excerpt(reply)) from cause
        return replace(page, document=document, text=text, are_lines=are_lines, notes=notes)

    def _table(self, page: Page, reply: Reply, kind: str | None) -> Page:
        options = replace(self._options, format=kind)
        name = f"The reply for {options.table}" if kind else f"{options.table}.zip"
        if not (options.read.encoding or is_utf8(reply.body)):
            options = replace(options, read=options.read.model_copy(update={"encoding": _charset(reply)}))
        content = self._read_content(name, reply.body, options)
        page = replace(page, batches=content.batches, notes=content.notes)
        if outer := Nesting(options.records, {}).outer:
            around = self._read_content(name, reply.body, replace(options, records=outer, parent={}, expected=()))
            page = replace(page, outer_batches=around.batches)
        return replace(page, document=self._envelope(name, reply, options)) if kind == "xml" else page

    def _read_content(self, name: str, content: bytes, options: FormatOptions) -> Content:
        assert self._context.read_content is not None
        return self._context.read_content(name, content, options)

    def _envelope(self, name: str, reply: Reply, options: FormatOptions) -> Any:
        """Returns the root element of an XML reply as JSON, for what it says about paging. None if it is too long."""
        try:
            root = self._read_content(name, reply.body, replace(options, records="$", parent={}, expected=()))
        except LoadError:
            return None
        fields = {key: text for batch in root.batches for row in batch.to_pylist() for key, text in row.items()}
        for key, text in fields.items():
            with suppress(ValueError):
                fields[key] = parse_json(text) if text and text[0] in "[{" else text
        return fields


def _parsed(text: str, subject: str, *, are_lines: bool) -> tuple[Any, bool]:
    """Returns a reply's document, or else the list of its lines' values, and whether it is the latter."""
    try:
        document = parse_json(text)
    except ValueError:
        if objects := objects_in_a_row(text):
            return objects, True
        if not are_lines:
            raise
        lines = LineReader(subject)
        values = list(lines.values(StringIO(text, newline=None)))
        if not lines.any_whole:
            raise
        return values, True
    return ([document], True) if are_lines and isinstance(document, dict) else (document, False)


def _format_shown(reply: Reply) -> str | None:
    """Returns the format that a reply's content type or address names. Many APIs send JSON under a wrong one."""
    content_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
    named = next((kind for kind, pattern in _BY_CONTENT_TYPE.items() if re.search(pattern, content_type)), None)
    if named is None and not reply.url.path.lower().endswith((".txt", ".dat", ".xml")):
        named = format_by_extension(reply.url.path)
    return None if named != "jsonl" and _JSON.match(reply.body) else named


def _charset(reply: Reply) -> str | None:
    if charset := _CHARSET.search(reply.headers.get("content-type", "")):
        with suppress(LookupError):
            return codecs.lookup(charset[1]).name
    return None


def _encoding(reply: Reply, in_yaml: str | None) -> tuple[str, tuple[Note, ...]]:
    """Returns a reply's encoding, with a doubt if that is a guess. A declared one counts only for what is not UTF-8."""
    is_plain = is_utf8(reply.body)
    if evident := evident_encoding(reply.body[:4096], None if is_plain else in_yaml or _charset(reply)):
        return evident, ()
    if is_plain or not (guess := guess_code_page(reply.body, [reply.body])):
        return "utf-8", ()
    advice = f"Check its accented letters, then declare `read: {{encoding: {guess}}}` or the right one."
    message = f"A reply is not UTF-8 and names no charset, so it was read as {guess}. {advice}"
    return guess, (Doubt(message, "read.encoding", guess),)
