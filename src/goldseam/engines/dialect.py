"""The few pieces of SQL that differ between engines.

Contracts and write modes are written once, in the SQL that every engine shares, and ask a dialect for the rest.
Names and values reach SQL only through `name` and `literal`. Patterns are in RE2 syntax.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

WHITE_SPACE = " \t\n\r\x0b\x0c\xa0\u2002\u2003\u2007\u2009\u202f\u3000"
LONGEST_REPEAT_HOURS = 3
"""Clocks that go back by more than this, as where a country crosses the date line, are not noticed."""
_SORTED_DIGITS = 24


class Dialect(ABC):
    sqlglot: str
    """sqlglot's name for the dialect."""
    zoneless: str
    """What `typeof` calls a timestamp with no zone."""
    has_strptime = False
    """Whether `strptime` and GLOB may be used."""

    @abstractmethod
    def name(self, identifier: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> str: ...

    @abstractmethod
    def type(self, arrow_type: pa.DataType) -> str: ...

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Tests whether the whole text matches a pattern."""

    @abstractmethod
    def substitute(self, text: str, pattern: str, replacement: str) -> str:
        r"""Replaces every match; `\1` in the replacement is the first group."""

    @abstractmethod
    def trimmed(self, text: str) -> str:
        """Strips white space from a text's ends, no-break spaces included."""

    @abstractmethod
    def as_text(self, value: str, arrow_type: pa.DataType) -> str:
        """Casts to exact text: ISO for times (`…+00`), JSON for nested values, and UTF-8 or hex for bytes."""

    @abstractmethod
    def json_text(self, document: str, path: Sequence[str]) -> str:
        """Extracts the value under a path of keys from a JSON text, with a number's digits as written."""

    @abstractmethod
    def is_json_number(self, document: str, path: Sequence[str]) -> str:
        """Tests whether the value that `json_text` extracts is a number. It says nothing where that is null or ''."""

    @abstractmethod
    def instant(self, local_text: str, zone: str) -> str:
        """Parses an ISO date and time as wall-clock time in `zone`. An invalid one gives null."""

    @abstractmethod
    def instant_with_offset(self, text: str) -> str:
        """Parses an ISO date and time that ends in its offset from UTC. An invalid one gives null."""

    @abstractmethod
    def is_near_clock_change(self, local_text: str, instant: str, zone: str) -> str:
        """Tests whether the clocks of `zone` skipped a wall-clock time, or were moved in the hours around it."""

    def strptime(self, text: str, strftime: str) -> str:
        """Parses a time leniently, or gives null. With no `%z` in the format, it stands for a `local_text`."""
        raise NotImplementedError

    @abstractmethod
    def from_epoch(self, microseconds: str) -> str:
        """Gives the instant that lies so long after the start of 1970 in UTC."""

    @abstractmethod
    def wall_clock(self, instant: str, zone: str) -> str:
        """Formats an instant as `YYYY-MM-DD HH:MM:SS[.ffffff]`, as a clock in `zone` showed it."""

    @abstractmethod
    def struct(self, fields: Mapping[str, str]) -> str: ...

    @abstractmethod
    def array(self, items: Sequence[str]) -> str: ...

    @abstractmethod
    def item(self, array: str, place: int) -> str:
        """Takes an array's item, counted from 0."""

    @abstractmethod
    def transform(self, array: str, name: str, value: str) -> str:
        """Works out `value` for each of an array's items, which it calls `name`."""

    @abstractmethod
    def last_not_null(self, value: str, window: str) -> str:
        """Finds the last value that is not null in a window, which is given as what follows OVER."""

    @abstractmethod
    def row_id(self) -> str:
        """Gives each row of a query another number, with no sort. It holds once the rows are staged."""

    @abstractmethod
    def sha256(self, text: str) -> str:
        """Hashes a text's UTF-8, and gives lower-case hex."""

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        if isinstance(value, int | Decimal):
            return f"({Decimal(value):f})"
        if isinstance(value, datetime):
            return self.instant_with_offset(self.text(value.astimezone(UTC).isoformat(sep=" ")))
        if isinstance(value, date):
            return f"DATE '{value.isoformat()}'"
        return self.text(str(value))

    def cast(self, value: str, arrow_type: pa.DataType) -> str:
        return f"CAST({value} AS {self.type(arrow_type)})"

    def try_cast(self, value: str, arrow_type: pa.DataType) -> str:
        return f"TRY_CAST({value} AS {self.type(arrow_type)})"

    def names(self, identifiers: Iterable[str], of: str = "") -> str:
        return ", ".join(f"{of}{'.' if of else ''}{self.name(identifier)}" for identifier in identifiers)

    def is_in(self, value: str, choices: Iterable[object]) -> str:
        listed = ", ".join(map(self.literal, choices))
        return f"{value} IN ({listed})" if listed else "FALSE"

    def lists(self, names: str, name: str) -> str:
        """Tests whether a text of names between commas has this one. A null has none."""
        return f"(coalesce(instr(',' || {names} || ',', {self.text(f',{name},')}), 0) > 0)"

    def in_natural_order(self, text: str) -> str:
        """Returns a sort key by which `part-2` comes before `part-10`."""
        padded = self.substitute(text, "([0-9]+)", "0" * _SORTED_DIGITS + r"\1")
        return self.substitute(padded, f"0*([0-9]{{{_SORTED_DIGITS},}})", r"\1")

    def same(self, identifiers: Iterable[str], left: str, right: str) -> str:
        """Tests whether two rows agree on these columns, where null matches null."""
        return " AND ".join(
            f"({left}.{name} IS NOT DISTINCT FROM {right}.{name})" for name in map(self.name, identifiers)
        )
