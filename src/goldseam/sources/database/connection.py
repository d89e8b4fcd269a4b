"""Opens a read-only connection from a URL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, exc, make_url

from goldseam.codes import Code, LoadError, missing_extra
from goldseam.sources.database.errors import failure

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
    # SQLAlchemy's own choice is mysqlclient, which the `mysql` extra does not bring.
    if url.drivername in ("mysql", "mariadb") and not find_spec("MySQLdb"):
        return url.set(drivername=f"{url.drivername}+pymysql")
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
    """Returns what messages call the database. It holds no credentials."""
    if url.get_backend_name() == "sqlite":
        return f"The SQLite file {Path(url.database or '').name}"
    place = f" at {url.host}{f':{url.port}' if url.port else ''}" if url.host else ""
    return f"The database{f' {url.database}' if url.database else ''}{place}"


@contextmanager
def read_only_connection(url: URL) -> Iterator[Connection]:
    """Connects, and gives the driver's errors their codes."""
    connected = False
    try:
        with _engine(url).connect() as connection:
            begin_reading(connection)
            connected = True
            yield connection
    except exc.DBAPIError as error:
        raise failure(error.orig or error, database_name(url), connected=connected) from error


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
        if url.drivername == "mysql+pymysql":
            raise missing_extra("mysql", "Reading MySQL") from cause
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
