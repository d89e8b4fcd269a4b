"""Builds a batch's first URL, and tells which others belong to the same API."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode

import httpx

from goldseam.codes import Code, LoadError
from goldseam.sources.rest.placeholders import Values


def web_address(text: str, key: str) -> httpx.URL:
    if url := _resolved(httpx.URL(), text):
        return url
    raise LoadError(Code.CFG_INVALID, f"`{key}` is not a web address such as https://api.example.com/v1.")


def first_address(base: str, path: str, params: Mapping[str, str], values: Values) -> httpx.URL:
    """Joins the base URL, the entity's path and all parameters. Those that need a cursor wait for one."""
    home = web_address(base, "url")
    base, _, base_query = base.strip().partition("?")
    path, _, path_query = path.partition("?")
    is_whole, path = re.match("https?://", path), values.in_path(values.dated(path))
    if not is_whole:
        path = f"{values.dated(base).rstrip('/')}/{path.lstrip('/')}" if path else values.dated(base)
    url = web_address(path, "path")
    inherited = base_query if may_sign(home, url) else ""
    written = parse_qsl(values.dated(f"{inherited}&{path_query}"), keep_blank_values=True)
    pairs = [pair for pair in written if pair[0] not in params] + [(k, values.dated(v)) for k, v in params.items()]
    filled = [(name, text) for name, value in pairs if (text := values.in_text(value)) is not None]
    return url.copy_with(query=urlencode(filled, quote_via=quote).encode() or None)


def followed(origin: httpx.URL, link: str) -> httpx.URL:
    """Returns the address that a redirect or a next link leads to."""
    if url := _resolved(origin, link):
        return url
    raise LoadError(Code.RAW_UNREADABLE, f"{shown(origin)} points on to something that is not a web address.")


def _resolved(origin: httpx.URL, text: str) -> httpx.URL | None:
    try:
        url = origin.join(text.strip())
        return url if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16 else None
    except (httpx.InvalidURL, ValueError):
        return None


def may_sign(home: httpx.URL, url: httpx.URL) -> bool:
    """Tells whether credentials for `home` may go to `url`: the same origin, or its upgrade to HTTPS."""
    upgraded = (home.scheme, url.scheme) == ("http", "https") and home.port is None
    return (home.host, home.port) == (url.host, url.port) and (home.scheme == url.scheme or upgraded)


def with_params(url: httpx.URL, params: Mapping[str, str | None]) -> httpx.URL:
    """Sets parameters, or drops those given as None. The others keep their exact spelling, which may be signed."""
    if not params:
        return url
    kept = [pair for pair in url.query.decode().split("&") if pair and unquote_plus(pair.split("=")[0]) not in params]
    added = [urlencode({name: value}, quote_via=quote) for name, value in params.items() if value is not None]
    return url.copy_with(query="&".join(kept + added).encode() or None)


def shown(url: httpx.URL) -> str:
    """Returns only the host, for messages: a user name, a path or a query may hold a secret or a row's value."""
    return url.netloc.decode()
