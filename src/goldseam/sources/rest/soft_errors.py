"""Finds the errors that an API reports in the body of a reply whose HTTP status is a success."""

import re
from collections.abc import Set
from typing import Any

from goldseam.config.names import normalize
from goldseam.sources.rest.signs import plain_name

STATUS_KEYS = ("status", "Status", "stat", "result", "code", "errcode", "errorCode", "error_code", "statusCode")

_BUSY = ("408", "429", "500", "502", "503", "504")
_MESSAGE = re.compile("messages?|msg|detail|errors?|(err(or)?|status|fault)(messages?|msg|description|text|string)")
_BESIDE_A_MESSAGE = re.compile(
    "(err(or)?|status|http)?(code|status|type)|title|instance|path|time(stamp)?|success|ok|retry.*"
    "|(request|trace|correlation)id|doc.*url"
)
_ALL_IS_WELL = re.compile(
    r"(ok|success\w*|none|null|0)?\W*|no (more|data|record|result|row|item|error|\w+ found).*", re.I
)
_TROUBLE = re.compile(
    r"too many|rate.?limit|throttl|quota|exceeded|timed?.?out|unavailable|try again|unauthori[sz]ed|forbidden|denied"
    r"|expired|went wrong|\b(error|failed|failure|exception|invalid)\b",
    re.I,
)


def busy_field(reply: dict[str, Any]) -> str | None:
    """Returns the field that holds a status such as 429 or 504. A mere `code` needs a message beside it."""
    has_message = any(_MESSAGE.fullmatch(plain_name(key)) for key in reply)
    busy = (key for key in STATUS_KEYS if reply.get(key) in _BUSY)
    return next((key for key in busy if has_message or key not in ("code", "result")), None)


def trouble_field(reply: dict[str, Any]) -> str | None:
    """Returns the field whose name or words tell of an error, as `errorMessage` or `message: Timed out` does."""
    for key, value in reply.items():
        told = value[0] if isinstance(value, list) and value else value
        is_message = told and _MESSAGE.fullmatch(name := plain_name(key)) and not _ALL_IS_WELL.fullmatch(str(told))
        if is_message and (name.startswith("err") or (isinstance(told, str) and _TROUBLE.search(told))):
            return key
    return None


def is_only_a_message(reply: dict[str, Any], expected: Set[str]) -> bool:
    """Tells whether an object that would be one row is an error. `expected` are the fields that the contract reads."""
    messages = {key for key in reply if _MESSAGE.fullmatch(plain_name(key))}
    if not messages or not all(_BESIDE_A_MESSAGE.fullmatch(plain_name(key)) for key in reply.keys() - messages):
        return False
    if expected and expected.isdisjoint(map(normalize, reply)):
        return True
    return expected.isdisjoint(map(normalize, messages)) and bool(trouble_field(reply) or busy_field(reply))
