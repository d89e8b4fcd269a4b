"""Posting JSON, and what each HTTP answer means for a delivery."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from goldseam.alerts.channels.base import Attempt, DeliveryError, is_loopback

Json = dict[str, Any]

_LONGEST_WAIT_SECONDS = 24 * 3600.0
_WORTH_RETRYING = (408, 425, 429)
_MEANINGS = {
    400: "the message or the key was refused",
    401: "the credentials were refused",
    403: "the credentials were refused",
    404: "the URL is wrong or was revoked",
    410: "the URL was revoked or its channel archived",
    413: "the message is too large",
    429: "too many messages",
}


def encode(payload: Json) -> bytes:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


def post(url: str, payload: Json, attempt: Attempt, headers: Mapping[str, str] | None = None) -> None:
    import httpx

    def watch_connection(event: str, info: Mapping[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            attempt.watch(info["return_value"].get_extra_info("socket"))

    try:
        target = httpx.URL(url.strip())
    except (httpx.InvalidURL, ValueError):
        target = httpx.URL()
    if target.scheme not in ("http", "https") or not target.host:
        raise DeliveryError("the channel's url is not an http:// or https:// address", permanent=True)
    client = httpx.Client(
        headers={"Content-Type": "application/json", "User-Agent": "goldseam"},
        timeout=attempt.timeout_seconds,
        follow_redirects=False,
        verify=httpx.create_ssl_context(),
        trust_env=not is_loopback(target.host),  # A proxy cannot reach this machine's loopback.
    )
    extensions = {"trace": watch_connection}
    # Streamed and left unread: the status says all, and a body could be endless.
    with (
        client,
        client.stream("POST", target, content=encode(payload), headers=headers, extensions=extensions) as reply,
    ):
        if not reply.is_success:
            raise refusal(reply.status_code, reply.headers.get("Retry-After", ""))


def refusal(status: int, retry_after: str = "") -> DeliveryError:
    meaning = "a redirect, which is not followed" if 300 <= status < 400 else _MEANINGS.get(status)
    reason = f"answered HTTP {status}: {meaning}" if meaning else f"answered HTTP {status}"
    return DeliveryError(reason, status < 500 and status not in _WORTH_RETRYING, _seconds(retry_after.strip()))


def _seconds(retry_after: str) -> float | None:
    """The header holds either seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return min(float(retry_after), _LONGEST_WAIT_SECONDS)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    wait = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    return min(max(wait.total_seconds(), 0.0), _LONGEST_WAIT_SECONDS)
