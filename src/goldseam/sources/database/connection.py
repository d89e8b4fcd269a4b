"""Opens a read-only connection from a URL, and gives a driver's errors their codes."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, exc, make_url

from goldseam.codes.errors import LoadError, missing_extra
from goldseam.codes.registry import Code

_CONNECT_SECONDS = "30"
_PLAIN_SCHEMES = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_PACKAGES = {"MySQLdb": "mysqlclient", "psycopg2": "psycopg2-binary", "mysql": "mysql-connector-python"}
# SQL Server has no such statement. Nothing is ever committed on any database.
_READ_ONLY = dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY")


def database_url(text: str, root: Path) -> URL:
    try:
        url = make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        url = None
    # With a bare @ in the password, its second half would be taken for the host, and shown.
    if url is None or "@" in (url.host or ""):
        raise LoadError(
            Code.CFG_INVALID,
            "The connection's `url` is not a database URL. Write it like postgresql://USER:PASSWORD@HOST/DATABASE or "
            "sqlite:///FILE, with an @ in the password as %40.",
        )
    url = url.set(drivername=_PLAIN_SCHEMES.get(url.drivername, url.drivername))
    if url.get_backend_name() == "sqlite":
        return url.set(database=str(root / _sqlite_path(url)), query={})
    if url.drivername == "postgresql+psycopg":
        defaults = {"connect_timeout": _CONNECT_SECONDS, "application_name": "goldseam"}
        return url.set(query={**defaults, **url.query, "client_encoding": "utf8"})
    return url


def _sqlite_path(url: URL) -> Path:
    if url.host or url.database in (None, "", ":memory:"):
        raise LoadError(Code.CFG_INVALID, "A SQLite `url` names a file after three slashes: sqlite:///data/shop.db")
    name = url.database or ""
    return Path(unquote(name.removeprefix("file:")) if "uri" in url.query else name).expanduser()


def database_name(url: URL) -> str:
    """What messages call the database. It holds no credentials."""
    if url.get_backend_name() == "sqlite":
        return f"The SQLite file {Path(url.database or '').name}"
    place = f" at {url.host}{f':{url.port}' if url.port else ''}" if url.host else ""
    return f"The database{f' {url.database}' if url.database else ''}{place}"


@contextmanager
def read_only_connection(url: URL) -> Iterator[Connection]:
    with _engine(url).connect() as connection:
        begin_reading(connection)
        yield connection


def begin_reading(connection: Connection) -> None:
    if statement := _READ_ONLY.get(connection.dialect.name):
        connection.exec_driver_sql(statement)


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(Path(url.database or ""))
    try:
        engine = create_engine(url, poolclass=NullPool, hide_parameters=True)
    except exc.NoSuchModuleError:
        message = f"SQLAlchemy knows no database '{url.drivername}'. Check the `url`, or install its dialect's package."
        raise LoadError(Code.CFG_INVALID, message) from None
    except ImportError as cause:
        if url.drivername == "postgresql+psycopg":
            raise missing_extra("postgres", "Reading PostgreSQL") from cause
        module = (cause.name or url.get_driver_name()).partition(".")[0]
        message = f"{url.drivername} needs a driver. Install it with: pip install {_PACKAGES.get(module, module)}"
        raise LoadError(Code.CFG_INVALID, message, str(cause)) from cause
    except (exc.ArgumentError, ValueError, TypeError) as cause:
        message = f"The connection's `url` has an option that {url.drivername} does not take."
        raise LoadError(Code.CFG_INVALID, message, str(cause)) from cause
    if engine.dialect.is_async:
        raise LoadError(Code.CFG_INVALID, f"{url.drivername} is an asyncio driver. Name a blocking one in the `url`.")
    return engine


def _sqlite_engine(file: Path) -> Engine:
    if not file.is_file():
        raise LoadError(Code.RAW_UNREACHABLE, f"The SQLite file {file} does not exist.")
    location = f"{file.resolve().as_uri()}?mode=ro"
    return create_engine("sqlite://", creator=lambda: sqlite3.connect(location, uri=True), poolclass=NullPool)


_BY_SQLSTATE = {
    Code.RAW_DENIED: ("28", "42501", "3D000"),
    Code.RAW_SCHEMA: ("42P01", "42703", "3F000", "42S02", "42S22"),
    Code.RAW_UNREACHABLE: ("08", "40", "53", "55P03", "57", "58", "HYT"),
    Code.RAW_UNREADABLE: ("22021", "22P05", "XX"),
    Code.CFG_INVALID: ("42", "0A", "21", "22", "25", "2F", "38", "39", "54", "55", "P0"),
}
# For drivers that give no SQLSTATE, and for a connection that failed before the server could send one.
_BY_WORDING = {
    Code.RAW_DENIED: r"authentication failed|no password supplied|pg_hba\.conf|(role|database) \".*\" does not exist"
    r"|permission (was )?denied|not permitted to log in|access denied|command denied|login failed|unknown database"
    r"|unable to open database file|ORA-0(1017|1031|1045)|ORA-2800[01]",
    Code.RAW_SCHEMA: r"no such (table|column)|unknown column|table .* doesn't exist|invalid (object|column) name"
    r"|ORA-00(942|904)",
    Code.RAW_UNREADABLE: r"not a database|disk image is malformed|could not decode",
    Code.RAW_UNREACHABLE: r"is locked|disk I/O error|connection.* (closed|lost|reset)"
    r"|(closed|lost|terminating).* connection|gone away|timed? ?out|deadlock|SSL SYSCALL",
    Code.CFG_INVALID: r"invalid (connection option|\w+ value|integer value)",
}
_ABOUT_STATEMENT = re.compile(
    "syntax error|SQL syntax|is locked|no such function|ambiguous column|not a database|incomplete input"
)
_WHAT_HAPPENED = {
    Code.RAW_DENIED: "refused access",
    Code.RAW_SCHEMA: "lacks a table or column that is read",
    Code.RAW_UNREACHABLE: "did not answer",
    Code.RAW_UNREADABLE: "holds data that cannot be read",
    Code.CFG_INVALID: "could not run the query",
}


def failure(error: BaseException, database: str, *, connected: bool) -> LoadError:
    text = str(error)
    sqlstate = _sqlstate(error)
    by_state = (code for code, prefixes in _BY_SQLSTATE.items() if sqlstate.startswith(prefixes))
    by_wording = (code for code, pattern in _BY_WORDING.items() if re.search(pattern, text, re.IGNORECASE))
    code = next(by_state, None) or next(by_wording, None) or (Code.CFG_INVALID if connected else Code.RAW_UNREACHABLE)
    if not connected or _names_only(code, sqlstate, error):
        reason = f": {text.strip().partition(chr(10))[0].rstrip('.')[:300]}."
    else:
        reason = f"{f' (SQLSTATE {sqlstate})' if sqlstate else ''}. Its own words are in the event log."
    return LoadError(code, f"{database} {_WHAT_HAPPENED[code]}{reason}", text)


def _sqlstate(error: BaseException) -> str:
    if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return str(state)
    # ODBC gives it as the first argument. Its 42000 also stands for a missing privilege, so the wording decides.
    first = str(error.args[0]) if error.args else ""
    found = re.fullmatch(r"(?!42000)([0-9A-Z]{5})", first) or re.search(r"SQLSTATE: ([0-9A-Z]{5})", str(error))
    return found[1] if found else ""


def _names_only(code: Code, sqlstate: str, error: BaseException) -> bool:
    """Whether the error is about the statement or the server. One about data may quote a row's value."""
    if sqlstate:
        return sqlstate.startswith(("42", "0A", "25", "28", "3D", "3F", "08", "40", "53", "55", "57"))
    return code in (Code.RAW_DENIED, Code.RAW_SCHEMA) or bool(_ABOUT_STATEMENT.search(str(error)))
