"""Fetches one page from an API: signs, follows redirects, waits when told to, and names failures."""

import threading
import time
from collections.abc import Callable, Container
from dataclasses import replace
from datetime import timedelta
from functools import partial

import httpx

from goldseam.codes import Code, LoadError
from goldseam.config.durations import format_duration
from goldseam.formats.base import FormatOptions
from goldseam.http import asked_wait, is_busy
from goldseam.sources.base import SourceContext
from goldseam.sources.rest.auth import Credentials
from goldseam.sources.rest.config import RestConnection
from goldseam.sources.rest.decoding import Decoder, Page
from goldseam.sources.rest.request import FORM, Request
from goldseam.sources.rest.transport import Reply, send
from goldseam.sources.rest.urls import followed, may_sign, shown

MAX_WAITS = 5
MAX_REDIRECTS = 10

_REDIRECTS = (301, 302, 303, 307, 308)
_BAD_REQUESTS = (400, 405, 406, 413, 414, 415, 422)


class NotFound(LoadError):
    """The API has no such resource, or no longer."""


def not_ready(what: str) -> LoadError:
    return LoadError(Code.RAW_UNREACHABLE, f"Asked for {what}, the API answered 202 Accepted: it is not ready.")


class Client:
    """The requests of one batch, signed with the connection's credentials. Threads share its token and its pauses."""

    def __init__(
        self,
        http: httpx.Client,
        context: SourceContext,
        connection: RestConnection,
        options: FormatOptions,
        first: httpx.URL,
    ) -> None:
        self.is_stopping = False
        """Set when no reply is wanted any more, so that no thread waits again."""
        self._credentials = Credentials(connection, first, self._post, self._refusal)
        self._decoder = Decoder(context, options, self._excerpt)
        self._send = partial(send, http, connection.timeout)
        self._report = context.report
        self._redact = context.spec.redact
        self._max_wait = connection.max_wait
        self._task_timeout = context.spec.attempts.timeout or timedelta.max
        self._began = time.monotonic()
        self._turn = threading.RLock()
        """Held to sign a request, and all through a rate limit. So nothing is sent while one thread waits."""

    def get(self, request: Request, what: str) -> Page:
        """Fetches the page that messages call `what`."""
        return self._page(request, self._following_redirects(request), what)

    def find(self, request: Request, what: str, missing: Container[int]) -> Page | None:
        """Fetches a page that may not exist. Returns None if the status is one of `missing`."""
        reply = self._following_redirects(request)
        is_missing = reply.status in missing and asked_wait(reply.status, reply.headers) is None
        return None if is_missing else self._page(request, reply, what)

    def _following_redirects(self, request: Request) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            is_home = may_sign(self._credentials.home, request.url)
            if request.is_followed and request.body is not None and not is_home:
                message = f"The API points on to {shown(request.url)}, but a `body` goes only to the connection's host."
                raise LoadError(Code.RAW_DENIED, message)
            reply = self._signed(request)
            if reply.status == 401 and is_home and self._renew(reply):
                reply = self._signed(request)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            url = followed(request.url, reply.headers["location"])
            request = replace(request, url=url, is_followed=True)
            # These lead to a result. After any other, a GET without the body would ask for other records.
            if reply.status == 303 or (reply.status == 302 and not may_sign(self._credentials.home, url)):
                request = replace(request, method="GET", body=None)
        raise LoadError(Code.RAW_UNREACHABLE, f"{shown(request.url)} redirected more than {MAX_REDIRECTS} times.")

    def _renew(self, refused: Reply) -> bool:
        with self._turn:
            return self._credentials.renew(refused)

    def _signed(self, request: Request) -> Reply:
        def exchange() -> Reply:
            with self._turn:
                url, headers = self._credentials.sign(request.url, is_first=not request.is_followed)
            return self._send(replace(request, url=url), headers)

        return self._with_waits(exchange)

    def _post(self, url: httpx.URL, headers: httpx.Headers, form: dict[str, str]) -> Reply:
        headers["Content-Type"] = FORM
        return self._with_waits(lambda: self._send(Request(url, "POST", form), headers))

    def _with_waits(self, exchange: Callable[[], Reply]) -> Reply:
        """Waits out a rate limit here, since a retry of the task would start again from the first page."""
        reply = exchange()
        if self._delay(reply, 0) is None:
            return reply
        refused_at = time.monotonic()
        with self._turn:
            # Another thread's wait counts toward this one.
            waited = int((time.monotonic() - refused_at) * 4) / 4
            for waits in range(MAX_WAITS):
                if (delay := self._delay(reply, waits)) is None:
                    break
                self._report(f"waiting {format_duration(delay)} for {shown(reply.url)}")
                time.sleep(max(delay.total_seconds() - waited, 0))
                reply, waited = exchange(), 0
        return reply

    def _delay(self, reply: Reply, waits: int) -> timedelta | None:
        """Returns how long to wait before asking again, or None if that is of no use."""
        delay = asked_wait(reply.status, reply.headers)
        if (delay is None and reply.status != 429) or self.is_stopping:
            return None
        delay = delay or timedelta(seconds=2**waits / 4)
        # A task that is stopped at its timeout is not tried again, and would not say why it was slow.
        left = self._task_timeout - timedelta(seconds=time.monotonic() - self._began)
        return delay if delay <= min(self._max_wait, left) else None

    def _refusal(self, reply: Reply, who: str, advice: str = "") -> LoadError:
        delay = asked_wait(reply.status, reply.headers)
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        wish = f", and asks for a pause of {format_duration(delay)}" if delay else ""
        code = Code.RAW_UNREACHABLE if is_busy(reply.status, reply.headers) else Code.RAW_DENIED
        kind = NotFound if reply.status in (404, 410) else LoadError
        return kind(code, f"{who} answered {status}{wish}.{advice}", self._excerpt(reply))

    def _page(self, request: Request, reply: Reply, what: str) -> Page:
        if reply.status >= 300:
            foreign = not may_sign(self._credentials.home, reply.url)
            aside = " (another origin than the connection's, so it got no credentials)" if foreign else ""
            advice = (
                " It refused the request itself, so check `path`, `params`, `method` and `body`."
                " `goldseam show` with `--events` has its reply."
            ) * (reply.status in _BAD_REQUESTS)
            raise self._refusal(reply, f"Asked for {what}, {shown(reply.url)}{aside}", advice)
        if reply.status == httpx.codes.ACCEPTED and not reply.body.strip():
            raise not_ready(what)
        return self._decoder.page(request, reply, what)

    def _excerpt(self, reply: Reply) -> str:
        # Masked before it is cut, since half a secret would no longer be known for one.
        return self._credentials.redact(self._redact(reply.body[:20_000].decode(errors="replace")))[:1000]
