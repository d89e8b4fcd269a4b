"""Sends events through the official client's HTTP transport.

`OpenLineageClient` itself is passed over: it takes more settings from files and variables that the YAML does not name.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import requests
from openlineage.client.event_v2 import RunEvent
from openlineage.client.transport.http import HttpConfig, HttpTransport

from goldseam.codes import Code, LoadError
from goldseam.config.settings import OpenLineage

# Once more at once mends a dropped keep-alive. With a pause, a server that is down would hold up the run's end.
_RETRY = {"total": 1, "backoff_factor": 0, "respect_retry_after_header": False, "raise_on_status": False}


@contextmanager
def connected(settings: OpenLineage) -> Iterator[Callable[[RunEvent], None]]:
    seconds = settings.timeout.total_seconds()
    options = {
        "url": settings.url.rstrip("/") + "/",
        "endpoint": settings.endpoint.lstrip("/"),
        "timeout": seconds,
        "retry": _RETRY,
        "auth": {"type": "api_key", "apiKey": settings.api_key} if settings.api_key else {},
    }
    transport = HttpTransport(HttpConfig.from_dict(options))
    # Followed, a redirect would turn the POST into a GET, and a sign-in page would pass for a delivery.
    transport.session.max_redirects = 0

    def emit(event: RunEvent) -> None:
        try:
            transport.emit(event)
        except requests.RequestException as error:
            raise LoadError(Code.OPS_NOTIFY, _why_not_sent(error, seconds)) from None

    with closing(transport):
        yield emit


def _why_not_sent(error: requests.RequestException, seconds: float) -> str:
    """Describes a failed request, with neither the server's address nor its reply."""
    if error.response is not None:
        return f"The server answered HTTP {error.response.status_code}."
    if isinstance(error, requests.exceptions.SSLError):
        return "The TLS connection failed; check the server's certificate."
    return f"The server could not be reached, or gave no answer within {seconds:g} s."
