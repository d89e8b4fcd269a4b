"""Fetches one JSON document from an API: signs, follows redirects, waits when told to, and names failures."""

import codecs
import re
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import httpx

from goldseam.codes import Code, LoadError
from goldseam.config.durations import format_duration
from goldseam.formats.base import unreadable
from goldseam.formats.encodings import evident_encoding, guess_code_page, is_utf8
from goldseam.formats.values.json import parse_json
from goldseam.http import asked_wait, is_busy
from goldseam.sources.base import SourceContext
from goldseam.sources.rest.auth import Credentials
from goldseam.sources.rest.config import RestConnection, RestEntity
from goldseam.sources.rest.transport import Reply, send
from goldseam.sources.rest.urls import followed, may_sign, shown

MAX_WAITS = 5
MAX_REDIRECTS = 10

_CHARSET = re.compile(r"charset=\"?([\w-]+)", re.IGNORECASE)
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Page:
    url: httpx.URL
    headers: httpx.Headers
    document: Any = None
    text: str = ""
    guessed_encoding: str | None = None


class Client:
    """The requests of one batch, signed with the connection's credentials."""

    def __init__(
        self,
        http: httpx.Client,
        context: SourceContext,
        connection: RestConnection,
        entity: RestEntity,
        first: httpx.URL,
    ) -> None:
        self._credentials = Credentials(connection, first, self._post, self._refusal)
        self._send = partial(send, http, connection.timeout)
        self._report = context.report
        self._redact = context.spec.redact
        self._declared_encoding = entity.read.encoding
        self._max_wait = connection.max_wait
        self._task_timeout = context.spec.attempts.timeout or timedelta.max
        self._began = time.monotonic()

    def get(self, url: httpx.URL, what: str) -> Page:
        """Fetches the page that messages call `what`."""
        return self._page(self._following_redirects(url), what)

    def find(self, url: httpx.URL, what: str, missing: Container[int]) -> Page | None:
        """Fetches a page that may not exist. Returns None if the status is one of `missing`."""
        reply = self._following_redirects(url)
        is_missing = reply.status in missing and asked_wait(reply.status, reply.headers) is None
        return None if is_missing else self._page(reply, what)

    def _following_redirects(self, url: httpx.URL) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._signed_get(url)
            if reply.status == 401 and may_sign(self._credentials.home, url) and self._credentials.renew():
                reply = self._signed_get(url)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            url = followed(url, reply.headers["location"])
        raise LoadError(Code.RAW_UNREACHABLE, f"{shown(url)} redirected more than {MAX_REDIRECTS} times.")

    def _signed_get(self, url: httpx.URL) -> Reply:
        return self._with_waits(lambda: self._send(*self._credentials.sign(url), None))

    def _post(self, url: httpx.URL, headers: httpx.Headers, form: dict[str, str]) -> Reply:
        return self._with_waits(lambda: self._send(url, headers, form))

    def _with_waits(self, request: Callable[[], Reply]) -> Reply:
        """Waits out a rate limit here, since a retry of the task would start again from the first page."""
        reply = request()
        for waits in range(MAX_WAITS):
            delay = asked_wait(reply.status, reply.headers)
            if delay is None and reply.status != 429:
                break
            delay = delay or timedelta(seconds=2**waits / 4)
            # A task that is stopped at its timeout is not tried again, and would not say why it was slow.
            if delay > min(self._max_wait, self._task_timeout - timedelta(seconds=time.monotonic() - self._began)):
                break
            self._report(f"waiting {format_duration(delay)} for {shown(reply.url)}")
            time.sleep(delay.total_seconds())
            reply = request()
        return reply

    def _refusal(self, reply: Reply, who: str) -> LoadError:
        delay = asked_wait(reply.status, reply.headers)
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        wish = f", and asks for a pause of {format_duration(delay)}" if delay else ""
        code = Code.RAW_UNREACHABLE if is_busy(reply.status, reply.headers) else Code.RAW_DENIED
        return LoadError(code, f"{who} answered {status}{wish}.", self._excerpt(reply))

    def _page(self, reply: Reply, what: str) -> Page:
        if reply.status >= 300:
            foreign = not may_sign(self._credentials.home, reply.url)
            aside = " (another origin than the connection's, so it got no credentials)" if foreign else ""
            raise self._refusal(reply, f"Asked for {what}, {shown(reply.url)}{aside}")
        if reply.status == httpx.codes.ACCEPTED and not reply.body.strip():
            raise LoadError(Code.RAW_UNREACHABLE, f"Asked for {what}, the API answered 202 Accepted: it is not ready.")
        if not reply.body.strip():
            return Page(reply.url, reply.headers)
        encoding, is_guess = _encoding(reply, self._declared_encoding)
        try:
            text = reply.body.decode(encoding)
            return Page(reply.url, reply.headers, parse_json(text), text, encoding if is_guess else None)
        except (ValueError, LookupError) as cause:
            is_markup = reply.body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
            fault = "is HTML or XML, not JSON; perhaps a sign-in page" if is_markup else f"is not valid JSON: {cause}"
            raise unreadable(f"The reply from {shown(reply.url)} for {what}", fault, self._excerpt(reply)) from cause

    def _excerpt(self, reply: Reply) -> str:
        # Masked before it is cut, since half a secret would no longer be known for one.
        return self._credentials.redact(self._redact(reply.body[:20_000].decode(errors="replace")))[:1000]


def _encoding(reply: Reply, in_yaml: str | None) -> tuple[str, bool]:
    """Returns a reply's encoding, and whether that is a guess. A declared one counts only for what is not UTF-8."""
    is_plain = is_utf8(reply.body)
    declared = None if is_plain else in_yaml
    if not is_plain and not declared and (charset := _CHARSET.search(reply.headers.get("content-type", ""))):
        with suppress(LookupError):
            declared = codecs.lookup(charset[1]).name
    if evident := evident_encoding(reply.body[:4096], declared):
        return evident, False
    guess = None if is_plain else guess_code_page(reply.body, [reply.body])
    return guess or "utf-8", guess is not None
