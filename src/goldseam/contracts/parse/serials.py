"""Parses times that are sent as counts: epochs, Excel's serial numbers and .NET's `/Date(…)/`."""

from datetime import date
from decimal import Decimal

import pyarrow as pa

from goldseam.config.contract import Column
from goldseam.config.time_formats import EPOCHS, SERIALS
from goldseam.contracts.parse.steps import AMBIGUOUS, Steps, first_of
from goldseam.engines.dialect import Dialect

DOTNET = r"\\?/Date\((-?\d{1,15})(?:([+-])([01]\d)([0-5]\d))?\)\\?/"

Cases = list[tuple[str, str]]
"""Conditions, each with the `Y-M-D H:M:S[.f][Z]` of the values that meet it."""

_COUNT = r"-?(?:\d{1,19}(?:\.\d{1,9}0*)?|\d\.\d{1,17}[eE]\+?(?:0?[89]|1\d))"
# Neither 45.384 nor 45,384, which are more likely grouped digits than a morning in 1900.
_SERIAL = r"\d{4,7}(?:[.,]\d+)?|\d{1,3}(?:\.(?:\d\d?|\d{4,}))?"
_FIRST_SECOND, _END_SECOND = -62_135_596_800, 253_402_300_800
_DAY = 86_400
_USUAL_SECONDS = 10**10
"""From 1653 to 2286. A count that lies further out is likely of a smaller unit."""
_LONG = pa.int64()


def counted_time(sql: Dialect, steps: Steps, text: str, name: str, column: Column) -> tuple[Cases, Cases]:
    """Returns the cases of a named format, and those that apply only where no other format fits."""
    if name in EPOCHS:
        return _epoch(sql, steps, text, EPOCHS[name], column)
    return _serial(sql, steps, text, SERIALS[name]) if name in SERIALS else _dotnet(sql, steps, text, column), []


def _epoch(sql: Dialect, steps: Steps, text: str, per_second: int, column: Column) -> tuple[Cases, Cases]:
    count = steps.let(first_of([(sql.matches(text, _COUNT), sql.try_cast(text, pa.decimal128(29, 9)))]))
    exact = f"({count} * {sql.literal(Decimal(10**6) / per_second)})"
    fits = f"{count} >= {_FIRST_SECOND * per_second} AND {count} < {_END_SECOND * per_second}"
    fits += "" if column.round else f" AND {exact} = floor({exact})"
    iso = steps.let(_of_instant(sql, first_of([(fits, sql.try_cast(f"floor({exact})", _LONG))]), column))
    # A present time in a larger unit falls just after the start of 1970.
    is_near = f"(abs({count}) >= {10**8} AND abs({count}) < {_USUAL_SECONDS * per_second // 1000})"
    # The last day of 9999 stands for "never".
    is_far = f"(abs({count}) >= {_USUAL_SECONDS * per_second} AND {count} < {(_END_SECOND - _DAY) * per_second})"
    unsure = [(is_near, iso if column.min else AMBIGUOUS), (is_far, iso if column.max else AMBIGUOUS)]
    return (
        [(f"{iso} IS NOT NULL AND NOT {is_near} AND NOT {is_far}", iso)],
        [(f"{iso} IS NOT NULL AND {condition}", value) for condition, value in unsure],
    )


def _serial(sql: Dialect, steps: Steps, text: str, day_zero: date) -> Cases:
    number = sql.try_cast(f"replace({text}, ',', '.')", pa.float64())
    days = steps.let(first_of([(sql.matches(text, _SERIAL), number)]))
    if day_zero.year < 1900:
        # Excel counts a 29 February 1900 that never was, and its day 0 is a time with no date.
        days = first_of([(f"{days} >= 61", days), (f"{days} >= 1 AND {days} < 60", f"{days} + 1")])
    # Excel keeps milliseconds. The digits beyond them are a double's noise.
    millis = f"{sql.try_cast(f'round({days} * {_DAY * 1000})', _LONG)} + {(day_zero - date(1970, 1, 1)).days * _DAY}000"
    iso = steps.let(_utc_clock(sql, _as_micros(steps.let(millis))))
    return [(f"{iso} IS NOT NULL", iso)]


def _dotnet(sql: Dialect, steps: Steps, text: str, column: Column) -> Cases:
    def part(template: str) -> str:
        return sql.try_cast(sql.substitute(text, f"^{DOTNET}$", template), _LONG)

    millis = steps.let(first_of([(sql.matches(text, DOTNET), part(r"\1"))]))
    iso = _of_instant(sql, _as_micros(millis), column)
    if column.kind == "date":
        # The count is in UTC. The offset only says which day that was for the sender.
        local = steps.let(f"{millis} + 60000 * (60 * " + part(r"\2\3") + " + " + part(r"\2\4") + ")")
        iso = first_of([(f"{local} IS NOT NULL", _utc_clock(sql, _as_micros(local)))], iso)
    iso = steps.let(iso)
    return [(f"{iso} IS NOT NULL", iso)]


def _as_micros(millis: str) -> str:
    return first_of([(f"{millis} >= {_FIRST_SECOND}000 AND {millis} < {_END_SECOND}000", f"{millis} * 1000")])


def _utc_clock(sql: Dialect, micros: str) -> str:
    return sql.wall_clock(sql.from_epoch(micros), "UTC")


def _of_instant(sql: Dialect, micros: str, column: Column) -> str:
    """Writes a moment as a clock in the column's zone showed it for a date, and in UTC otherwise."""
    if column.kind == "date":
        return sql.wall_clock(sql.from_epoch(micros), column.timezone or "UTC")
    return f"{_utc_clock(sql, micros)} || 'Z'"
