"""Spark's spelling of the SQL primitives."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pyarrow as pa

from goldseam.engines.dialect import LONGEST_REPEAT_HOURS, WHITE_SPACE, Dialect
from goldseam.engines.dialects.regex import java_template, to_java
from goldseam.engines.types import TIMESTAMP

TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "STRING",
    pa.binary(): "BINARY",
    pa.date32(): "DATE",
    TIMESTAMP: "TIMESTAMP",
}
_MOST_DIGITS = 38
# These are Java's. They are possessive, since a group that can give back overflows the stack on a long text.
_JSON_STRING_OR_NUMBER = r'"((?:[^"\\]++|\\.)*+)"|(-?\d[\d.eE+-]*+)'
_UTF8_IN_HEX = (
    "^(?:[0-7].|(?:C[2-9A-F]|D.|E0[AB].|ED[89].|E[1-9ABCEF][89AB].|(?:F0[9AB]|F[1-3][89AB]|F48).[89AB].)[89AB].)*+$"
)
_STRICT_JSON = "map('allowSingleQuotes', 'false')"


class SparkDialect(Dialect):
    sqlglot = "spark"
    zoneless = "timestamp_ntz"

    def name(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        escaped = re.sub(r"['\\]", r"\\\g<0>", value)
        return "'" + re.sub(r"[\x00-\x1f]", lambda match: f"\\u{ord(match[0]):04x}", escaped) + "'"

    def literal(self, value: object) -> str:
        if isinstance(value, Decimal) and len(f"{value:f}".strip("-").replace(".", "")) > _MOST_DIGITS:
            return self.cast(self.text(str(value)), pa.float64())
        return super().literal(value)

    def type(self, arrow_type: pa.DataType) -> str:
        if pa.types.is_decimal(arrow_type):
            return f"DECIMAL({arrow_type.precision},{arrow_type.scale})"
        if pa.types.is_map(arrow_type):
            return f"MAP<{self.type(arrow_type.key_type)}, {self.type(arrow_type.item_type)}>"
        if pa.types.is_list(arrow_type):
            return f"ARRAY<{self.type(arrow_type.value_type)}>"
        if pa.types.is_struct(arrow_type):
            return f"STRUCT<{', '.join(f'{self.name(field.name)}: {self.type(field.type)}' for field in arrow_type)}>"
        return TYPES[arrow_type]

    def matches(self, text: str, pattern: str) -> str:
        return self.finds(text, rf"\A(?:{to_java(pattern)})\z")

    def finds(self, text: str, java_pattern: str) -> str:
        return f"regexp_like({text}, {self.text(java_pattern)})"

    def substitute(self, text: str, pattern: str, replacement: str) -> str:
        return self._replace(text, to_java(pattern), java_template(replacement))

    def _replace(self, text: str, java_pattern: str, template: str) -> str:
        return f"regexp_replace({text}, {self.text(java_pattern)}, {self.text(template)})"

    def trimmed(self, text: str) -> str:
        return f"btrim({text}, {self.text(WHITE_SPACE)})"

    def as_text(self, value: str, arrow_type: pa.DataType) -> str:
        if pa.types.is_string(arrow_type):
            return value
        if pa.types.is_nested(arrow_type):
            return self._json(value, arrow_type, 0)
        if pa.types.is_floating(arrow_type):
            return self._shortest_digits(value, arrow_type)
        text = self.cast(value, pa.string())
        if pa.types.is_binary(arrow_type):
            return f"CASE WHEN {self.finds(f'hex({value})', _UTF8_IN_HEX)} THEN {text} ELSE lower(hex({value})) END"
        return f"concat({text}, '+00')" if arrow_type == TIMESTAMP else text

    def row_id(self) -> str:
        return "monotonically_increasing_id()"

    def sha256(self, text: str) -> str:
        return f"sha2({text}, 256)"

    def _shortest_digits(self, value: str, kind: pa.DataType) -> str:
        """Prints a float as Python and DuckDB do. Java turns to `1.0E7` sooner, and may give a digit too many."""
        *shorter, longest = (
            f"format_string('%.{places}e', {value})"
            for places in (range(14, 17) if kind == pa.float64() else range(5, 9))
        )
        exact = " ".join(f"WHEN {self.cast(text, kind)} = {value} THEN {text}" for text in shorter)
        scientific = f"CASE {exact} ELSE {longest} END"
        positional = f"CAST(CAST({scientific} AS DECIMAL(38,20)) AS STRING)"
        text, size = self.cast(value, pa.string()), f"abs({value})"
        without_zeros = self._replace(positional, r"(?<=\d)0+\z", ""), self._replace(scientific, r"\.?0*e", "e")
        return (
            f"CASE WHEN {value} IS NULL OR {size} = 0 OR ({size} >= 1e-3 AND {size} < 1e7) THEN {text} "
            f"WHEN {size} >= {self.cast(self.text('inf'), kind)} THEN replace(lower({text}), 'infinity', 'inf') "
            f"WHEN {size} >= {self.cast('1e-4', kind)} AND {size} < 1e16 THEN {without_zeros[0]} "
            f"ELSE {without_zeros[1]} END"
        )

    def _json(self, value: str, kind: pa.DataType, depth: int) -> str:
        """Builds JSON piece by piece, since `to_json` has its own spelling of times, numbers and bytes."""
        item = f"_item{depth}"

        def member(text: str, of_kind: pa.DataType) -> str:
            return f"coalesce({self._json(text, of_kind, depth + 1)}, 'null')"

        if pa.types.is_list(kind):
            return f"concat('[', array_join(transform({value}, {item} -> {member(item, kind.value_type)}), ','), ']')"
        if pa.types.is_map(kind):
            key = member(self.as_text(f"{item}.key", kind.key_type), pa.string())
            pair = f"concat({key}, ':', {member(f'{item}.value', kind.item_type)})"
            return f"concat('{{', array_join(transform(map_entries({value}), {item} -> {pair}), ','), '}}')"
        if pa.types.is_struct(kind):
            keys = (self.text(json.dumps(field.name, ensure_ascii=False) + ":") for field in kind)
            values = (member(f"{value}.{self.name(field.name)}", field.type) for field in kind)
            pairs = ", ',', ".join(f"{key}, {each}" for key, each in zip(keys, values, strict=True))
            return f"CASE WHEN {value} IS NOT NULL THEN concat('{{', {pairs}, '}}') END"
        text = self.as_text(value, kind)
        if pa.types.is_floating(kind):
            return f"replace(replace({text}, 'nan', 'NaN'), 'inf', 'Infinity')"
        if pa.types.is_decimal(kind) and kind.scale and kind.precision <= 15:
            return self._replace(text, r"(?<=\d)0+\z", "")
        if pa.types.is_string(kind) or pa.types.is_binary(kind) or pa.types.is_temporal(kind):
            return self._replace(f"to_json(array({text}))", r"\A\[|\]\z", "")
        return text

    def json_text(self, document: str, path: Sequence[str]) -> str:
        # Spark reads a fraction through a double. Quoted first, its digits stay as they were sent.
        quoted = self._replace(document, _JSON_STRING_OR_NUMBER, '"$1$2"')
        found = self._under(document, path)
        return f"CASE WHEN left({found}, 1) NOT IN ('[', '{{') THEN {self._under(quoted, path)} ELSE {found} END"

    def is_json_number(self, document: str, path: Sequence[str]) -> str:
        without_numbers = self._replace(document, _JSON_STRING_OR_NUMBER, '"$1"')
        return f"({self._under(without_numbers, path)} = '')"

    def _under(self, document: str, path: Sequence[str]) -> str:
        for key in path:
            members = f"from_json({document}, 'MAP<STRING, STRING>', {_STRICT_JSON})"
            found = f"try_element_at({members}, {self.text(key)})"
            # A number is a list's index or an object's key, whichever is there.
            item = f"get(from_json({document}, 'ARRAY<STRING>', {_STRICT_JSON}), {key})"
            document = f"coalesce({item}, {found})" if re.fullmatch("0|[1-9][0-9]{0,8}", key) else found
        return document

    def instant(self, local_text: str, zone: str) -> str:
        local = self.try_cast(local_text, TIMESTAMP)
        return local if zone == "UTC" else f"to_utc_timestamp({local}, {self.text(zone)})"

    def instant_with_offset(self, text: str) -> str:
        return self.try_cast(text, TIMESTAMP)

    def is_near_clock_change(self, local_text: str, instant: str, zone: str) -> str:
        local, hours = (
            self.instant(local_text, "UTC"),
            [f"{sign} INTERVAL {LONGEST_REPEAT_HOURS} HOUR" for sign in "+-"],
        )
        moved = (f"from_utc_timestamp({instant} {hour}, {self.text(zone)}) <> {local} {hour}" for hour in hours)
        return f"({' OR '.join(moved)})"

    def from_epoch(self, microseconds: str) -> str:
        return f"timestamp_micros({microseconds})"

    def wall_clock(self, instant: str, zone: str) -> str:
        return self.cast(instant if zone == "UTC" else f"from_utc_timestamp({instant}, {self.text(zone)})", pa.string())

    def struct(self, fields: Mapping[str, str]) -> str:
        return f"struct({', '.join(f'{value} AS {name}' for name, value in fields.items())})"

    def array(self, items: Sequence[str]) -> str:
        return f"array({', '.join(items)})"

    def item(self, array: str, place: int) -> str:
        return f"{array}[{place}]"

    def transform(self, array: str, name: str, value: str) -> str:
        return f"transform({array}, {name} -> {value})"

    def last_not_null(self, value: str, window: str) -> str:
        return f"last_value({value}, TRUE) OVER {window}"
