"""Gives the errors that a source's own code raises their codes, by exception class and HTTP status.

A library's classes are known by their names, so that none has to be installed or imported for this.
"""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.error import HTTPError, URLError

from goldseam.codes import Code, LoadError
from goldseam.config.secrets import MASK
from goldseam.http import is_busy
from goldseam.sources.database import errors as database_errors

# By top package and class. A subclass counts as its nearest listed base, and None leaves it UNEXPECTED.
_BY_CLASS = {
    "builtins.FileNotFoundError": Code.RAW_EMPTY,
    **dict.fromkeys(("builtins.PermissionError", "ftplib.error_perm"), Code.RAW_DENIED),
    **dict.fromkeys(
        (
            *("builtins.ConnectionError", "builtins.TimeoutError", "socket.gaierror", "socket.herror", "ssl.SSLError"),
            *("http.IncompleteRead", "http.BadStatusLine", "ftplib.error_temp", "httpx.TransportError"),
            *("requests.ConnectionError", "requests.Timeout", "requests.ChunkedEncodingError", "requests.RetryError"),
            *("urllib3.MaxRetryError", "urllib3.TimeoutError", "urllib3.ProtocolError"),
        ),
        Code.RAW_UNREACHABLE,
    ),
    "dlt.ConfigFieldMissingException": Code.CFG_INVALID,
    **dict.fromkeys(("httpx.UnsupportedProtocol", "httpx.LocalProtocolError")),
}
_NO_ROUTE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_WHAT_HAPPENED = {
    Code.CFG_INVALID: "lacks a setting, which the event log names",
    Code.RAW_EMPTY: "did not find a file",
    Code.RAW_DENIED: "was refused",
    Code.RAW_UNREACHABLE: "got no answer",
    Code.RAW_SCHEMA: "reads a table or column that is not there",
    Code.RAW_UNREADABLE: "met data that cannot be read",
}
_LONGEST_CHAIN = 10
_QUERY_VALUE = re.compile(r"(?<=[?&])([\w.%-]+=)[^&\s'\"]+")


@contextmanager
def coded(name: str) -> Iterator[None]:
    """Turns the errors of the source called `name` into `LoadError`s. Its own defects pass, and end as UNEXPECTED."""
    try:
        yield
    except SystemExit as error:
        raise RuntimeError(f"{name} called sys.exit, so its rows may be incomplete.") from error
    except LoadError as error:
        if error.code != Code.NONE:
            raise
        message = f"{name} raised a LoadError with the code NONE, which names no failure: {error.message}"
        raise LoadError(Code.UNEXPECTED, message, error.detail) from error
    except Exception as error:
        for cause in _causes(error):
            if isinstance(cause, LoadError) and cause.code != Code.NONE:
                raise LoadError(cause.code, cause.message, cause.detail) from error
            if found := _diagnosed(cause):
                # The error may quote an address with a key that the config has never seen.
                detail = _QUERY_VALUE.sub(rf"\1{MASK}", "".join(traceback.format_exception(error)))
                raise LoadError(found[0], f"{name} {found[1]} ({type(cause).__name__}).", detail) from error
        raise


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Yields an error and those that it was raised from, since a client library often wraps another's."""
    for _ in range(_LONGEST_CHAIN):
        yield error
        inner = error.reason if isinstance(error, URLError) else error.__cause__
        if not isinstance(inner, BaseException):
            return
        error = inner


def _diagnosed(error: BaseException) -> tuple[Code, str] | None:
    """Returns an error's code, with what happened."""
    reply = error if isinstance(error, HTTPError) else getattr(error, "response", None)
    status = getattr(reply, "code" if reply is error else "status_code", None)
    if isinstance(status, int) and status >= 400:
        is_transient = is_busy(status, getattr(reply, "headers", None) or {})
        return Code.RAW_UNREACHABLE if is_transient else Code.RAW_DENIED, f"got the HTTP status {status}"
    code = _code_of(error)
    return (code, _WHAT_HAPPENED[code]) if code in _WHAT_HAPPENED else None


def _code_of(error: BaseException) -> Code | None:
    bases = type(error).__mro__
    for base in bases:
        if (name := f"{base.__module__.partition('.')[0]}.{base.__name__}") in _BY_CLASS:
            return _BY_CLASS[name]
    if isinstance(error, OSError):
        return Code.RAW_UNREACHABLE if error.errno in _NO_ROUTE else None
    # PEP 249 gives every driver's errors the same names. SQLAlchemy's own have no `Error`, and wrap the driver's.
    names = {base.__name__ for base in bases}
    if "Error" not in names or names.isdisjoint(("DatabaseError", "InterfaceError")):
        return None
    was_answered = getattr(error, "sqlstate", None) or hasattr(error, "sqlite_errorcode")
    connected = bool(was_answered) or names.isdisjoint(("OperationalError", "InterfaceError"))
    code = database_errors.failure(error, "The database", connected=connected).code
    # A faulty query is a defect of the source's code.
    return None if code is Code.CFG_INVALID else code
