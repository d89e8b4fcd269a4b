"""DuckDB's spelling of the SQL primitives."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from goldseam.engines.dialect import LONGEST_REPEAT_HOURS, WHITE_SPACE, Dialect

_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.date32(): "DATE",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}
_JSON_STRING_OR_NUMBER = r'"((?:[^"\\]|\\.)*)"|(-?\d[\d.eE+-]*)'


class DuckDbDialect(Dialect):
    sqlglot = "duckdb"
    zoneless = "TIMESTAMP"
    has_strptime = True

    def name(self, identifier: str) -> str:
        return '"' + identifier.replace('"', '""') + '"'

    def text(self, value: str) -> str:
        quoted = "'" + value.replace("'", "''") + "'"
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted

    def type(self, arrow_type: pa.DataType) -> str:
        if pa.types.is_decimal(arrow_type):
            return f"DECIMAL({arrow_type.precision},{arrow_type.scale})"
        if pa.types.is_map(arrow_type):
            return f"MAP({self.type(arrow_type.key_type)}, {self.type(arrow_type.item_type)})"
        if pa.types.is_list(arrow_type):
            return f"{self.type(arrow_type.value_type)}[]"
        if pa.types.is_struct(arrow_type):
            return f"STRUCT({', '.join(f'{self.name(field.name)} {self.type(field.type)}' for field in arrow_type)})"
        return _TYPES[arrow_type]

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_full_match({text}, {self.text(pattern)})"

    def substitute(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {self.text(pattern)}, {self.text(replacement)}, 'g')"

    def trimmed(self, text: str) -> str:
        # trim() copies every value. Looking at both ends first is several times quicker on clean data.
        clean = f"{text} >= '!' AND {text} < '~' AND ascii({text}[-1]) BETWEEN 33 AND 126"
        return f"CASE WHEN {clean} THEN {text} ELSE trim({text}, {self.text(WHITE_SPACE)}) END"

    def as_text(self, value: str, arrow_type: pa.DataType) -> str:
        if pa.types.is_string(arrow_type):
            return value
        if pa.types.is_binary(arrow_type):
            return f"coalesce(TRY(decode({value})), lower(hex({value})))"
        return f"CAST({f'to_json({value})' if pa.types.is_nested(arrow_type) else value} AS VARCHAR)"

    def json_text(self, document: str, path: Sequence[str]) -> str:
        steps = self._pointer(path)
        # DuckDB reads a fraction through a double. Quoted first, its digits stay as they were sent.
        quoted = self.substitute(document, _JSON_STRING_OR_NUMBER, r'"\1\2"')
        return (
            f"CASE WHEN NOT json_valid({document}) THEN NULL "
            f"WHEN json_type({document}, {steps}) = 'DOUBLE' THEN json_extract_string({quoted}, {steps}) "
            f"ELSE json_extract_string({document}, {steps}) END"
        )

    def is_json_number(self, document: str, path: Sequence[str]) -> str:
        is_number = f"json_type({document}, {self._pointer(path)}) IN ('DOUBLE', 'BIGINT', 'UBIGINT')"
        return f"CASE WHEN json_valid({document}) THEN {is_number} END"

    def _pointer(self, path: Sequence[str]) -> str:
        # As a JSON pointer, a number is a list's index or an object's key, whichever is there.
        return self.text("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))

    def instant(self, local_text: str, zone: str) -> str:
        local = f"TRY_CAST({local_text} AS TIMESTAMP)"
        # The plain cast to TIMESTAMPTZ goes through ICU, which is three times slower.
        return f"make_timestamptz(epoch_us({local}))" if zone == "UTC" else f"timezone({self.text(zone)}, {local})"

    def instant_with_offset(self, text: str) -> str:
        return f"TRY_CAST({text} AS TIMESTAMPTZ)"

    def is_near_clock_change(self, local_text: str, instant: str, zone: str) -> str:
        local, moment = f"epoch_us(TRY_CAST({local_text} AS TIMESTAMP))", f"epoch_us({instant})"
        # In whole numbers, since adding an interval goes through ICU.
        moved = (
            f"abs(epoch_us(timezone({self.text(zone)}, {self.from_epoch(f'{moment} {hour}')})) - ({local} {hour}))"
            for hour in (f"{sign} {LONGEST_REPEAT_HOURS * 3_600_000_000}" for sign in "+-")
        )
        return f"({' + '.join(moved)} > 0)"

    def strptime(self, text: str, strftime: str) -> str:
        return f"try_strptime({text}, {self.text(strftime)})"

    def from_epoch(self, microseconds: str) -> str:
        return f"make_timestamptz({microseconds})"

    def wall_clock(self, instant: str, zone: str) -> str:
        return f"CAST(timezone({self.text(zone)}, {instant}) AS VARCHAR)"

    def struct(self, fields: Mapping[str, str]) -> str:
        return f"struct_pack({', '.join(f'{name} := {value}' for name, value in fields.items())})"

    def array(self, items: Sequence[str]) -> str:
        return f"[{', '.join(items)}]"

    def item(self, array: str, place: int) -> str:
        return f"{array}[{place + 1}]"

    def transform(self, array: str, name: str, value: str) -> str:
        return f"list_transform({array}, lambda {name}: {value})"

    def last_not_null(self, value: str, window: str) -> str:
        return f"last_value({value} IGNORE NULLS) OVER {window}"

    def row_id(self) -> str:
        return "row_number() OVER ()"

    def sha256(self, text: str) -> str:
        return f"sha256({text})"
