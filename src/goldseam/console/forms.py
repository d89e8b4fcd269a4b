"""What becomes of a form after it is sent: a repeat is recognised, and a refused one is shown again with its values."""

import hashlib
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlencode, urlsplit

from markupsafe import Markup, escape

from goldseam.console.access import remember

REPEAT_WINDOW = timedelta(seconds=10)
"""How long after its reply a form that arrives again is a second tap. The Back button can bring one back later."""

_MOST_REFUSALS = 200
_CONTROL = re.compile(r"<input\b[^>]*>|<(select|textarea)\b.*?</\1>", re.S)


def own_path(text: str) -> str:
    """Returns an address if it is a path of this console, else nothing. Browsers read `//x` and `/\\x` as a host."""
    return text if re.fullmatch(r"/(?!/)[\w\-./%?=&+~#]*", text, re.ASCII) else ""


def with_query(address: str, **added: str) -> str:
    parts = urlsplit(address)
    return parts._replace(query="&".join(filter(None, (parts.query, urlencode(added))))).geturl()


def form_id(verb: str, label: str, fields: Mapping[str, object]) -> str:
    """Returns a name for a form that is the same each time that its page is drawn."""
    named = f"{label} {urlencode(sorted(fields.items()))}"
    return f"{verb}-{hashlib.sha256(named.encode()).hexdigest()[:10]}"


@dataclass
class _Submission:
    result: Future[str]
    answered_at: datetime | None = None


class Submissions:
    """The actions under way or just done, so that one which is sent twice is carried out once."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._recent: dict[object, _Submission] = {}

    def once(self, key: object, act: Callable[[], str], *, keep: bool) -> str:
        """Calls `act`, or waits for the call with the same key. With `keep`, its result also serves later repeats."""
        own, now = _Submission(Future()), self._clock()
        with self._lock:
            self._recent = {
                known: each
                for known, each in self._recent.items()
                if each.answered_at is None or abs(now - each.answered_at) < REPEAT_WINDOW
            }
            first = self._recent.setdefault(key, own)
        if first is own:
            try:
                own.result.set_result(act())
            except BaseException as error:
                own.result.set_exception(error)
            with self._lock:
                own.answered_at = self._clock()
                if not keep or own.result.exception():
                    del self._recent[key]
        return first.result.result()


@dataclass(frozen=True)
class Refusal:
    title: str
    reason: str
    values: Mapping[str, str]
    confirmation: str = ""
    """For a question, the value of `confirmed` that answers it."""

    def refill(self, inputs: str) -> Markup:
        """Returns a template's inputs with the values that were sent in them."""
        return Markup(_CONTROL.sub(lambda found: self._refilled(found[0]), inputs))

    def _refilled(self, control: str) -> str:
        # Patterns will do: the markup is the templates' own, and every quote or bracket in a value is escaped.
        kind, sent = _attribute(control, "type"), str(escape(self.values.get(_attribute(control, "name"), "")))
        if control.startswith("<textarea"):
            return f"{control.partition('>')[0]}>{sent}</textarea>"
        if control.startswith("<select"):
            return re.sub(r"(<option\b[^>]*>)([^<]*)", lambda o: _flag(o[1], "selected", sent, o[2]) + o[2], control)
        if kind in ("checkbox", "radio"):
            return _flag(control, "checked", sent, "on")
        return control if kind == "hidden" else re.sub(r'\svalue="[^"]*"', "", control)[:-1] + f' value="{sent}">'


def _attribute(tag: str, name: str) -> str:
    found = re.search(rf'\s{name}="([^"]*)"', tag.partition(">")[0])
    return found[1] if found else ""


def _flag(tag: str, flag: str, sent: str, default_value: str) -> str:
    """Returns an option or a checkbox that has its flag only if its value was sent."""
    value = _attribute(tag, "value") if ' value="' in tag else default_value.strip()
    bare = re.sub(rf'("[^"]*")|\s{flag}\b', lambda found: found[1] or "", tag)
    return f"{bare[:-1]} {flag}>" if value == sent else bare


_FORGOTTEN = Refusal("A form was refused", "The console has since forgotten why, as it does when it restarts.", {})


class Refusals:
    """The latest refused forms. The address that leads back to one holds only a random key, never what was typed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, Refusal | None] = {}

    def keep(self, refusal: Refusal) -> str:
        with self._lock:
            remember(self._kept, key := secrets.token_hex(12), refusal, _MOST_REFUSALS)
        return key

    def get(self, key: str) -> Refusal | None:
        return self._kept.get(key, _FORGOTTEN) if key else None

    def settle(self, key: str) -> None:
        """Stops showing a refusal, since its form has now gone through."""
        with self._lock:
            if key in self._kept:
                self._kept[key] = None
