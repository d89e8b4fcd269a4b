"""Makes one HTTP exchange, bounded in time and size."""

from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

import httpx

from goldseam.codes import Code, LoadError
from goldseam.config.durations import format_duration
from goldseam.formats.base import unreadable
from goldseam.http import TimedCall
from goldseam.sources.rest.request import Request
from goldseam.sources.rest.urls import shown

MAX_REPLY_BYTES = 128 * 2**20

_HEADERS = {"Accept-Encoding": "gzip", "User-Agent": "goldseam"}


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes
    authorization: str | None
    """The header that its request was signed with."""


def send(http: httpx.Client, timeout: timedelta, asked: Request, headers: httpx.Headers) -> Reply:
    """Sends a request, and returns the whole reply within the time limit."""
    url, seconds = asked.url, timeout.total_seconds()
    merged = httpx.Headers({**_HEADERS, "Accept": asked.accept})
    merged.update(headers)
    content = None
    if asked.body is not None:
        merged["Content-Type"], content = asked.encoded(merged.get("Content-Type"))
    # Built by hand, so that the client adds no cookies: they would pass between the ports of a host.
    request = httpx.Request(
        asked.method,
        url.copy_with(userinfo=b""),
        headers=merged,
        content=content,
        extensions={"timeout": httpx.Timeout(seconds).as_dict()},
    )
    try:
        return TimedCall(lambda: _exchange(http, request), seconds).result()
    except (TimeoutError, httpx.TimeoutException) as cause:
        message = f"{shown(url)} did not answer within {format_duration(timeout)}."
        raise LoadError(Code.RAW_UNREACHABLE, message) from cause
    except httpx.DecodingError as cause:
        raise unreadable(shown(url), "sent a reply whose compression is broken") from cause
    except httpx.LocalProtocolError:
        raise LoadError(Code.CFG_INVALID, "A name or value in `headers` or `auth` is not valid in HTTP.") from None
    except (httpx.TransportError, httpx.InvalidURL, UnicodeError) as cause:
        reason = str(cause) if isinstance(cause, httpx.NetworkError) else "the reply broke off or was not HTTP"
        raise LoadError(Code.RAW_UNREACHABLE, f"{shown(url)} did not answer: {reason}.") from cause


def _exchange(http: httpx.Client, request: httpx.Request) -> Reply:
    body = bytearray()
    with closing(http.send(request, stream=True)) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                limit = f"more than {MAX_REPLY_BYTES / 2**20:g} MB, which is the limit"
                raise unreadable(shown(request.url), f"sent a reply of {limit}. Ask for smaller pages with `paginate`")
    return Reply(request.url, response.status_code, response.headers, bytes(body), request.headers.get("Authorization"))
