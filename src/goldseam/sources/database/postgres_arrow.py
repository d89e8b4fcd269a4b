"""A PostgreSQL result as Arrow batches, straight from binary COPY through ADBC."""

from typing import Any

import adbc_driver_postgresql.dbapi as adbc
import pyarrow as pa
from psycopg.conninfo import make_conninfo
from sqlalchemy import Connection, exc

from goldseam.sources.database.reader import Batches
from goldseam.sources.database.statements import Statement, bound_values, execute, spelled

_DECLARED = {"int": "int8", "date": "date", "str": "unknown", "bytes": "bytea"}


def arrow_batches(connection: Connection, statement: Statement, session: str) -> Batches | None:
    """Streams a statement's result. Returns None if ADBC's own libpq cannot sign in the way that psycopg's did.

    COPY takes no parameters, and without COPY the driver holds the whole result in memory. So each value is bound to
    a setting of the transaction, and the query reads it from there.
    """
    values = bound_values(statement)
    types = _parameter_types(connection, statement) if values else []
    query = spelled(statement, lambda number: f"(current_setting('goldseam.p{number}')::{types[number - 1]})")
    _, options = connection.dialect.create_connect_args(connection.engine.url)
    try:
        native = adbc.connect(make_conninfo(**{key: value for key, value in options.items() if key != "context"}))
    except adbc.Error:
        return None
    # Its locks could otherwise hold up a waiting ALTER TABLE, behind which the second connection would wait for ever.
    connection.rollback()
    return _batches(native, session, query, values)


def _parameter_types(connection: Connection, statement: Statement) -> list[str]:
    """Returns the types that the server gives the bound values. Text takes that of whatever it is compared with."""
    declared = ", ".join(map(_declared_type, bound_values(statement)))
    execute(connection, (f"PREPARE goldseam({declared}) AS ", spelled(statement, "${}".format)))
    lookup = "SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements WHERE name = 'goldseam'"
    types = list(execute(connection, (lookup,)).scalars())
    execute(connection, ("DEALLOCATE goldseam",))
    return types


def _declared_type(value: Any) -> str:
    return _DECLARED.get(type(value).__name__) or ("timestamptz" if value.tzinfo else "timestamp")


def _batches(native: Any, session: str, query: str, values: list[Any]) -> Batches:
    try:
        with native, native.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute(session)
            cursor.fetchall()
            for number, value in enumerate(values, 1):
                text = rf"\x{value.hex()}" if isinstance(value, bytes) else str(value)
                cursor.execute("SELECT set_config($1, $2, true)", (f"goldseam.p{number}", text))
                cursor.fetchall()
            cursor.execute(query)
            reader = cursor.fetch_record_batch()
            # Only the driver's wrapper round that reader gives the SQLSTATE of an error in mid-stream.
            yield from getattr(getattr(cursor, "_results", None), "reader", reader)
    except (adbc.Error, pa.ArrowException, OSError) as error:
        raise exc.DBAPIError(None, None, error) from error
