"""Finds the secrets in the config, and masks them in everything that is shown or stored."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, get_args
from urllib.parse import parse_qsl, quote, unquote

from pydantic import SecretStr

from goldseam.codes import UsageError
from goldseam.config.source_kinds import source_kind
from goldseam.config.yaml_tree import KeyPath

MASK = "***"

_SECRET_NAME = re.compile(r"password|passwd|pwd|secret|token(?!_url)|authorization|cookie|(^|[_-]|api)key$|^sig$", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/:@\s]*:(\S+)@")
# Shorter values would mask ordinary words and numbers.
_SHORTEST = 4


def is_secret(path: KeyPath) -> bool:
    """Tells whether the value at `path`, in any project file, is a secret as a whole."""
    names = [part for part in path if isinstance(part, str)]
    if not names or "contract" in names or "paginate" in names:
        return False
    if names == ["heartbeat_url"] or (names[0] == "channels" and names[-1] in ("url", "smtp", "routing_key")):
        return True
    holders = {"connection", "storage_options", "console_tokens", "params", "engine", "headers", "openlineage"}
    return bool(holders & set(names[:-1]) and _SECRET_NAME.search(names[-1]))


def secrets_in(tree: Any) -> Iterator[tuple[KeyPath, str]]:
    """Yields every secret in a file's tree: whole values, and the passwords and keys inside URLs."""
    return _secrets_below(tree, (), _declared_secrets(tree))


def _declared_secrets(tree: Any) -> set[str]:
    """Returns the keys that a load's kind of source declares as `SecretStr`, at any depth, whatever their names."""
    try:
        kind = source_kind(tree["connection"]["type"])
    except (TypeError, KeyError, UsageError):
        return set()
    keys, seen = set(), set()
    waiting: list[tuple[str, Any]] = [("", kind.connection), ("", kind.entity)]
    for key, annotation in waiting:
        if annotation is SecretStr:
            keys.add(key)
        elif hasattr(annotation, "model_fields") and annotation not in seen:
            seen.add(annotation)
            waiting += [(each.alias or name, each.annotation) for name, each in annotation.model_fields.items()]
        waiting += [(key, each) for each in get_args(annotation)]
    return keys


def _secrets_below(node: Any, path: KeyPath, declared: set[str]) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _secrets_below(value, (*path, key), declared)
    elif isinstance(node, str):
        own_keys = path[1:] if path[:1] == ("connection",) else path[2:] if path[:1] == ("entities",) else ()
        if is_secret(path) or declared.intersection(own_keys):
            yield path, node
        if "://" in node or path == ("openlineage", "endpoint"):
            yield from ((path, password) for password in _URL_PASSWORD.findall(node))
            query = parse_qsl(node.partition("?")[2])
            yield from ((path, value) for name, value in query if _SECRET_NAME.search(name))


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = {form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe=""))}
        self._secrets = sorted((form for form in forms if len(form) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
