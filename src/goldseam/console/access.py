"""The console's access control: host names, tokens and their rate limit, sessions, and forgery checks."""

import hashlib
import hmac
import ipaddress
import math
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar
from urllib.parse import urlsplit

from goldseam.codes import LoadError, UsageError
from goldseam.config.project import ProjectConfig
from goldseam.config.settings import ConsoleToken
from goldseam.http import is_loopback
from goldseam.state import sessions
from goldseam.state.sessions import Session
from goldseam.workspace import Workspace, current_user

T = TypeVar("T")
V = TypeVar("V")

SESSION_COOKIE = "goldseam_session"
SESSION_LIFE = timedelta(days=30)
MOST_GUESSES = 10
WINDOW = timedelta(minutes=10)

_MOST_KEPT = 10_000


class TooManyGuessesError(Exception):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"No token from your address is checked for the next {math.ceil(self.seconds / 60)}m.")


class GuessLimit:
    """A limit on wrong tokens for each address. Only different ones count, so resending an old one is harmless."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wrong: dict[str, dict[str, datetime]] = {}

    def check(self, address: str, offered: str, now: datetime, verify: Callable[[], T | None]) -> T | None:
        """Returns what `verify` finds, and raises `TooManyGuessesError` instead of asking it once past the limit."""
        place = _network_of(address)
        with self._lock:
            wrong = {each: at for each, at in self._wrong.get(place, {}).items() if abs(now - at) < WINDOW}
            if len(wrong) >= MOST_GUESSES:
                raise TooManyGuessesError(min(wrong.values()) + WINDOW - now)
            found = verify()
            if found is None:
                remember(self._wrong, place, {_digest(offered): now} | wrong)
            return found


class Sessions:
    """The sign-ins in force. They are in the state store, so that signing out holds for every console and for good.

    While the store is out of reach, this process goes by what it has seen: its runbook is needed then.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._seen: dict[str, None] = {}
        self._unrecorded: dict[str, None] = {}

    def begin(self, cookie: str, now: datetime) -> None:
        digest = _digest(cookie)
        try:
            with self._workspace.store.writing() as connection:
                sessions.begin(connection, Session(digest, now + SESSION_LIFE), now)
        except LoadError:
            with self._lock:
                remember(self._unrecorded, digest, None)

    def __contains__(self, cookie: str) -> bool:
        if (digest := _digest(cookie)) in self._unrecorded:
            return True
        with suppress(LoadError), self._workspace.store.reading() as connection:
            is_stored = sessions.exists(connection, digest)
            with self._lock:
                self._seen.pop(digest, None)
                if is_stored:
                    remember(self._seen, digest, None)
        with self._lock:
            return digest in self._seen

    def end(self, cookie: str) -> None:
        """Ends a sign-in. Raises if the store cannot take that, since the cookie would go on working."""
        if (digest := _digest(cookie)) not in self._unrecorded:
            with self._workspace.store.writing() as connection:
                sessions.end(connection, digest)
        with self._lock:
            self._seen.pop(digest, None)
            self._unrecorded.pop(digest, None)


def remember(kept: dict[T, V], key: T, value: V, most: int = _MOST_KEPT) -> None:
    """Stores a value in a bounded dict, from which the least recently used goes first."""
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > most:
        del kept[next(iter(kept))]


def _network_of(address: str) -> str:
    """Returns an IPv4 address as it is, and an IPv6 address's /64, all of which one subscriber has."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


@dataclass(frozen=True)
class User:
    name: str
    may_operate: bool
    form_token: str | None
    """What its forms must send back. None for a bearer header, which no other site can make a browser send."""
    signed_in: bool = False


class AccessControl:
    """The rules for who may use the console. Without tokens it is open, on loopback only; with them, all need one."""

    def __init__(
        self, config: ProjectConfig, bound_to: str, signed_in: Sessions, before: "AccessControl | None" = None
    ) -> None:
        declared = config.settings.console_tokens
        self.bound_to, self.sessions = bound_to, signed_in
        self._secret: bytes = before._secret if before else secrets.token_bytes(32)
        self._guesses: GuessLimit = before._guesses if before else GuessLimit()
        self._public = urlsplit(config.settings.console_url or "")
        self._unset = config.unset_under("console_tokens")
        # A variable that is not set stays in the config as written, where anybody could read it.
        self.tokens: Mapping[str, ConsoleToken] = {
            name: each
            for name, each in declared.items()
            if each.token.strip() and not config.unset_under("console_tokens", name)
        }
        self.is_open = not declared and is_loopback(bound_to)

    def require_usable_token(self) -> None:
        if self.is_open or self.tokens:
            return
        if self._unset:
            raise UsageError(f"No console token can be used: set {', '.join(self._unset)} in the environment or .env.")
        raise UsageError(
            f"The console needs a token that is not blank to listen on {self.bound_to or 'every address'}. "
            'Add to goldseam.yml: console_tokens: {on-call: {token: "${ON_CALL_TOKEN}", access: operate}}'
        )

    def answers_to(self, host_header: str) -> bool:
        """Tells whether a host name is the console's. Another site could point its own here to read the pages."""
        name = _host_name(host_header)
        if self.is_open or not name:
            return is_loopback(name)
        own = {self.bound_to.lower(), socket.gethostname().lower(), self._public.hostname}
        return is_loopback(name) or name in own or _is_ip_address(name)

    def is_https(self, host_header: str) -> bool:
        """Tells whether `console_url` says that this host is HTTPS, as it is behind a proxy that ends TLS."""
        return self._public.scheme == "https" and self._public.hostname == _host_name(host_header)

    def is_same_origin(self, headers: Mapping[str, str]) -> bool:
        if (site := headers.get("sec-fetch-site")) is not None:
            return site in ("same-origin", "none")
        if (origin := headers.get("origin")) is None:
            return True
        hosts = [host.lower() for host in (headers.get("host"), self._public.netloc) if host]
        return any(origin.lower() in (f"http://{host}", f"https://{host}") for host in hosts)

    def user(self, address: str, authorization: str | None, session: str | None, now: datetime) -> User | None:
        """Returns the user of a bearer token or a session, if it is valid. Raises `TooManyGuessesError`."""
        if self.is_open:
            return User(current_user(), True, self.anonymous_form_token)
        scheme, _, offered = (authorization or "").partition(" ")
        if scheme.lower() == "bearer":
            name = self.holder_of(address, offered, now)
            return None if name is None else User(name, self._may_operate(name), None)
        # A cookie that no console gave out is never compared with a token, so it is no guess and needs no limit.
        if not session or session not in self.sessions:
            return None
        name = next((name for name in self.tokens if self._is_session_of(name, session, now)), None)
        if name is None:
            return None
        return User(name, self._may_operate(name), self._signed(name, f"form {session}"), signed_in=True)

    def holder_of(self, address: str, offered: str, now: datetime) -> str | None:
        holders = (name for name, each in self.tokens.items() if is_same(offered.strip(), each.token.strip()))
        return self._guesses.check(address, offered, now, lambda: next(holders, None))

    def new_session(self, name: str, now: datetime) -> str:
        """Records a sign-in and returns its cookie, signed with the token so that it ends when that changes."""
        claim = f"{int((now + SESSION_LIFE).timestamp())}.{secrets.token_hex(16)}"
        self.sessions.begin(cookie := f"{claim}.{self._signed(name, f'session {claim}')}", now)
        return cookie

    @property
    def anonymous_form_token(self) -> str:
        return hmac.new(self._secret, b"form", "sha256").hexdigest()

    def _is_session_of(self, name: str, session: str, now: datetime) -> bool:
        claim, _, signature = session.rpartition(".")
        is_genuine = is_same(signature, self._signed(name, f"session {claim}"))
        return is_genuine and now.timestamp() < int(claim.partition(".")[0])

    def _signed(self, name: str, text: str) -> str:
        return hmac.new(_bytes(self.tokens[name].token), _bytes(f"{name}\0{text}"), "sha256").hexdigest()

    def _may_operate(self, name: str) -> bool:
        return self.tokens[name].access == "operate"


def is_same(offered: str, secret: str) -> bool:
    """Compares by digests, so that the time taken tells neither the secret's content nor its length."""
    return hmac.compare_digest(_digest(offered), _digest(secret))


def _is_ip_address(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) is not None
    return False


def _host_name(header: str) -> str:
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == header and "@" not in header else ""


def _digest(text: str) -> str:
    return hashlib.sha256(_bytes(text)).hexdigest()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
