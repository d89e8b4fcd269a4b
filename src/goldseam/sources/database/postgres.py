"""PostgreSQL: one projection decides every type, whether rows then come through SQLAlchemy or ADBC."""

import importlib.util
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa
from sqlalchemy import exc

from goldseam.engines.types import TIMESTAMP, type_name
from goldseam.formats.values.arrow import Unfit, is_moment
from goldseam.formats.values.origin import Origin
from goldseam.formats.values.python import typed_array
from goldseam.formats.values.text import within_years
from goldseam.sources.cursor_values import CursorValue
from goldseam.sources.database.connection import begin_reading
from goldseam.sources.database.reader import Batches, Chunks, Reader, ResultColumn
from goldseam.sources.database.statements import Bound, Statement, bound_values, execute, selecting

# The same text on every server. The time zone stays the server's, since the user's query may count on it.
_SESSION = (
    "SELECT set_config('DateStyle', 'ISO', true), set_config('IntervalStyle', 'iso_8601', true), "
    "set_config('extra_float_digits', '3', true), set_config('bytea_output', 'hex', true)"
)

_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": TIMESTAMP,
}
_TEXT_TYPES = ("text", "varchar", "bpchar")
_TYPE_NAMES = "SELECT oid::int8, CASE typcategory WHEN 'A' THEN 'array' ELSE typname END FROM pg_type WHERE oid = ANY("
_NO_SUCH_OPERATOR = "42883"
_NO_PRIVILEGE = "42501"
# Whether the policies let the account see every row of the tables that it has opened. A view has its owner's policies.
_POLICIES_PASS_ALL = """
SELECT bool_and(relkind <> 'v' AND (NOT row_security_active(c.oid) OR (
    SELECT coalesce(bool_or(polpermissive AND passes) AND bool_and(polpermissive OR passes), false)
    FROM pg_policy, coalesce(pg_get_expr(polqual, polrelid) = 'true', false) AS passes
    WHERE polrelid = c.oid AND polcmd IN ('r', '*')
        AND EXISTS (SELECT FROM unnest(polroles) AS r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
)))
FROM pg_locks JOIN pg_class AS c ON c.oid = relation
WHERE pid = pg_backend_pid() AND relnamespace <> 'pg_catalog'::regnamespace
"""


class PostgresReader(Reader):
    def may_hide_rows(self) -> bool:
        """Asks as pg_dump does: with `row_security` off, the server refuses any query that a policy would filter."""
        savepoint = self._connection.begin_nested()
        try:
            execute(self._connection, ("SET LOCAL row_security = off",))
            self._description()
            return False
        except exc.DBAPIError as error:
            if _NO_PRIVILEGE not in (getattr(error.orig, name, None) for name in ("sqlstate", "pgcode")):
                raise
        finally:
            savepoint.rollback()
        return not execute(self._connection, (_POLICIES_PASS_ALL,)).scalar()

    def _chunks(self) -> Chunks:
        native = self._native_batches()
        if native is None:
            yield from super()._chunks()
            return
        with closing(native):
            yield [()] * len(self._columns)
            yield from (batch.columns for batch in native)

    def _describe(self) -> list[ResultColumn]:
        try:
            described = self._description()
        except exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) != _NO_SUCH_OPERATOR or not bound_values(self._statement):
                raise
            # `{date}` is compared with a text column, so it has to be text too.
            self._connection.rollback()
            begin_reading(self._connection)
            self._statement = self._source_statement(typed_dates=False)
            described = self._description()
        execute(self._connection, (_SESSION,))
        oids = Bound("{" + ",".join(str(entry[1]) for entry in described) + "}")
        names: dict[int, str] = dict(execute(self._connection, (_TYPE_NAMES, oids, "::oid[])")).all())
        self._source_types = [names[entry[1]] for entry in described]
        return [ResultColumn(entry[0], _natural_type(names[entry[1]], entry)) for entry in described]

    def _reference(self, position: int) -> str:
        return f"c{position}"

    def _cursor_type(self, position: int, start: CursorValue) -> pa.DataType:
        source_type = self._source_types[position]
        if source_type == "numeric":
            return pa.int64()
        return pa.string() if source_type in _TEXT_TYPES else _TYPES.get(source_type, pa.null())

    def _selecting(self, columns: str) -> Statement:
        """Selects from the statement, with its columns named by position, since their own names may repeat."""
        return selecting(columns, self._statement, f"q({', '.join(map(self._reference, range(len(self._columns))))})")

    def _final_statement(self, *, native: bool = False) -> Statement:
        return self._selecting(", ".join(self._projected(position, native) for position in range(len(self._columns))))

    def _projected(self, position: int, native: bool) -> str:
        """Returns a column's SQL. The server spells what Arrow has no type for, so that no driver rounds it."""
        name, source_type, kind = self._reference(position), self._source_types[position], self._columns[position].type
        if source_type in _TEXT_TYPES:
            return name
        if source_type == "array":
            return f"to_json({name})::text"
        if source_type == "money":
            return f"{name}::numeric::text"
        if source_type == "timestamptz" and not (native and kind == TIMESTAMP):
            return f"({name} AT TIME ZONE 'UTC')::text || CASE WHEN isfinite({name}) THEN '+00' ELSE '' END"
        as_text = kind == pa.string() or pa.types.is_decimal(kind) or (is_moment(kind) and not native)
        return f"{name}::text" if as_text else name

    def _array(self, column: ResultColumn, values: Sequence[Any]) -> pa.Array:
        if isinstance(values, pa.Array):
            return _parsed(values, column.type)
        if pa.types.is_decimal(column.type) or is_moment(column.type):
            return _parsed(typed_array(values, pa.string()), column.type)
        return super()._array(column, values)

    def _origin(self, position: int, values: Sequence[Any], texts: pa.Array) -> Origin:
        source_type = self._source_types[position]
        if source_type in ("numeric", "money"):
            return Origin.of_numbers()
        return Origin.of_type(_TYPES.get(source_type, pa.string()))

    def _native_batches(self) -> Batches | None:
        if self._connection.dialect.driver != "psycopg" or not importlib.util.find_spec("adbc_driver_postgresql"):
            return None
        from goldseam.sources.database.postgres_arrow import arrow_batches

        batches = arrow_batches(self._connection, self._final_statement(native=True), _SESSION)
        if batches is None:
            self.notes.append("ADBC could not connect with this URL, so rows were read the slower way.")
        return batches


def _natural_type(source_type: str, entry: Sequence[Any]) -> pa.DataType:
    decimal = ResultColumn(entry[0], None, entry[4], entry[5]).decimal if source_type == "numeric" else None
    return decimal or _TYPES.get(source_type, pa.string())


def _parsed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        parsed = array.cast(kind)
        # ADBC hands infinity over as a date that is merely far away.
        if not is_moment(kind) or within_years(parsed):
            return parsed
    if is_moment(kind):
        raise Unfit("holds infinity or dates outside the years 1 to 9999")
    raise Unfit(f"holds NaN, which {type_name(kind)} cannot hold")
