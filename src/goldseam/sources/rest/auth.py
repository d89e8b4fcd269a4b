"""An API's credentials: signs requests with them, and keeps them from every other host."""

import base64
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

import httpx

from goldseam.codes import Code, LoadError
from goldseam.config.secrets import Redactor, is_secret
from goldseam.formats.values.json import parse_json
from goldseam.sources.rest.config import Auth, RestConnection
from goldseam.sources.rest.transport import Reply
from goldseam.sources.rest.urls import may_sign, shown, web_address, with_params

Post = Callable[[httpx.URL, httpx.Headers, dict[str, str]], Reply]
Refusal = Callable[[Reply, str], LoadError]

_RENEW_AFTER = 0.9
"""The share of a token's life after which it is replaced."""


class Credentials:
    def __init__(self, connection: RestConnection, first: httpx.URL, post: Post, refusal: Refusal) -> None:
        self.home = web_address(connection.url, "url")
        auth = connection.auth
        self._headers = dict(connection.headers)
        self._params = {name: value for name, value in first.params.items() if is_secret(("params", name))}
        self._tokens = _Tokens(auth, post, refusal) if auth and auth.type == "oauth" else None
        if self.home.userinfo:
            self._headers["Authorization"] = _basic(self.home.username, self.home.password)
        if auth:
            self._add(auth)

    def _add(self, auth: Auth) -> None:
        if auth.type == "bearer":
            self._headers["Authorization"] = f"Bearer {(auth.token or '').strip().removeprefix('Bearer ')}"
        elif auth.type == "basic":
            self._headers["Authorization"] = _basic(auth.username or "", auth.password or "")
        elif auth.type == "api_key":
            place = self._params if auth.param else self._headers
            place[auth.param or auth.header or "X-API-Key"] = (auth.key or "").strip()

    def sign(self, url: httpx.URL, *, is_first: bool) -> tuple[httpx.URL, httpx.Headers]:
        """Returns the address and headers to send. Another origin gets no credentials, even if a link echoes them."""
        if not may_sign(self.home, url):
            own = set(self._params.values()) - {""} if not is_first else set()
            echoed = [name for name, value in url.params.multi_items() if value in own]
            return with_params(url, dict.fromkeys(echoed)), httpx.Headers()
        headers = httpx.Headers(encoding="utf-8")
        for name, value in self._headers.items():
            headers[name] = value.strip()
        if self._tokens:
            headers["Authorization"] = f"Bearer {self._tokens.current()}"
        return with_params(url, {name: key for name, key in self._params.items() if name not in url.params}), headers

    def renew(self, refused: Reply) -> bool:
        """Drops a token that was refused, and says whether another can be had."""
        if self._tokens:
            self._tokens.drop(refused.authorization)
        return self._tokens is not None

    def redact(self, text: str) -> str:
        """Masks credentials, also those that the config does not hold: issued tokens and encoded passwords."""
        words = [value.strip().rpartition(" ")[2] for value in self._headers.values()]
        return Redactor([*words, *self._params.values(), *(self._tokens.secrets if self._tokens else ())])(text)


class _Tokens:
    """OAuth 2 access tokens, by the client-credentials grant."""

    def __init__(self, auth: Auth, post: Post, refusal: Refusal) -> None:
        self._auth = auth
        self._url = web_address(auth.token_url or "", "token_url")
        self._post = post
        self._refusal = refusal
        self._basic = _basic(quote_plus(auth.client_id or ""), quote_plus(auth.client_secret or ""))
        self._secret_in_form = False
        self._token = ""
        self._renew_at = 0.0
        self.secrets = [auth.client_secret or "", self._basic.removeprefix("Basic ")]

    def current(self) -> str:
        if not self._token or time.monotonic() >= self._renew_at:
            asked_at = time.monotonic()
            grant = self._grant()
            self._token = grant["access_token"]
            self._renew_at = asked_at + _lifetime(grant) * _RENEW_AFTER
            self.secrets.append(self._token)
        return self._token

    def drop(self, authorization: str | None) -> None:
        """Forgets the token, unless another thread has replaced it since that header was sent."""
        if authorization == f"Bearer {self._token}":
            self._token = ""

    def _grant(self) -> dict[str, Any]:
        reply = self._ask()
        # Issuers should take the client's secret as basic auth, but some only look in the form.
        if reply.status in (400, 401, 403) and not self._secret_in_form:
            self._secret_in_form = True
            reply = self._ask()
        issuer = f"The token endpoint at {shown(self._url)}"
        if reply.status >= 300:
            raise self._refusal(reply, issuer)
        try:
            grant = parse_json(reply.body)
        except ValueError:
            raise LoadError(Code.RAW_UNREADABLE, f"{issuer} did not answer in JSON.") from None
        if not isinstance(grant, dict) or not isinstance(grant.get("access_token"), str):
            raise LoadError(Code.RAW_DENIED, f"{issuer} gave no access_token.")
        return grant

    def _ask(self) -> Reply:
        auth = self._auth
        form = {"grant_type": "client_credentials", "scope": " ".join(auth.scope), "audience": auth.audience}
        if self._secret_in_form:
            form |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
        headers = httpx.Headers({} if self._secret_in_form else {"Authorization": self._basic})
        return self._post(self._url, headers, {name: value for name, value in form.items() if value})


def _lifetime(grant: dict[str, Any]) -> float:
    try:
        return float(grant["expires_in"])
    except (KeyError, TypeError, ValueError):
        return float("inf")


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
