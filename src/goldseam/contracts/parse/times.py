"""Parses text to dates and timestamps, exactly or not at all, by regular expressions built from their formats.

Engines' own parsers disagree, and are lenient: one reads `08` as the year 8. This way they all read the same.

Plain ISO is cast at once. Any other spelling is first rewritten as `Y-M-D H:M:S[.f][offset]`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby, product
from zoneinfo import ZoneInfo

import pyarrow as pa

from goldseam.config import locales
from goldseam.config.contract import Column
from goldseam.config.time_formats import EPOCHS, NAMED_FORMATS, SERIALS
from goldseam.contracts.parse.serials import counted_time
from goldseam.contracts.parse.steps import AMBIGUOUS, Parsed, Steps, first_of
from goldseam.engines.dialect import LONGEST_REPEAT_HOURS, Dialect

YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
OFFSET = r"Z|UTC|GMT|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?"

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MONTH_NAME = f"(?i:{'|'.join(f'{month[:3]}(?:{month[3:]})?' for month in _MONTHS)}|Sept)"
_WEEKDAY = "(?i:(?:mon|tues?|wed(?:nes)?|thur?s?|fri|sat(?:ur)?|sun)(?:day)?)"
# `~` marks the zero that may be left out where a separator shows the number's end.
_FIELDS = {
    "Y": YEAR,
    "y": r"\d\d",
    "m": "0~[1-9]|1[0-2]",
    "b": _MONTH_NAME,
    "d": r"0~[1-9]|[12]\d|3[01]",
    "H": r"0~\d|1\d|2[0-3]",
    "I": "0~[1-9]|1[0-2]",
    "M": r"0~\d|[1-5]\d",
    "S": r"0~\d|[1-5]\d",
    "f": r"\d{1,9}",
    "p": "(?i:[ap]m)",
    "z": OFFSET,
    "Z": OFFSET,
}
_ALIASES = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%B": "%b", "%e": "%d"}
# Each fits as many of the other fields as it can.
_SAMPLES = {"Y": "1010", "b": "Oct", "p": "AM", "z": "Z", "Z": "Z", "a": "Mon", "A": "Mon", "%": "%"}
_NUMERIC = {f"%{letter}" for letter in "YymdHIMSf"}


@cache
def abbreviations(zone: str) -> dict[str, str]:
    """Returns the offset of each name that a zone has had since 1970. One that has had several is left to the zone."""
    offsets = defaultdict[str, set[str]](set)
    for year, month in product(range(1970, 2038), (1, 4, 7, 10)):
        name, offset = f"{datetime(year, month, 15, tzinfo=ZoneInfo(zone)):%Z %z}".split()
        offsets[name].add(offset)
    names = sorted(name for name in offsets if name.isalpha() and name not in ("UTC", "GMT"))
    return {name: offsets[name].pop() if len(offsets[name]) == 1 else "" for name in names}


def expanded(strftime: str) -> str:
    return re.sub(r"%[-#]?(.)", lambda match: _ALIASES.get(f"%{match[1]}", f"%{match[1]}"), strftime)


def _any_of(names: Iterable[str]) -> str:
    return f"(?i:{'|'.join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))})"


def are_rivals(first: str, second: str) -> bool:
    """Tells whether one text may fit both formats, as it does `%d/%m/%Y` and `%m/%d/%Y`."""
    if (pair := {first, second}).intersection(NAMED_FORMATS):
        # Epochs are told apart by their size.
        are_digits = (each in (*EPOCHS, *SERIALS) or re.fullmatch("(%[YymdHMS])+", each) for each in pair)
        return all(are_digits) and not pair <= EPOCHS.keys()

    def fits(written: str, read: str) -> bool:
        sample = re.sub(r"%(.)", lambda match: _SAMPLES.get(match[1], "10"), expanded(written))
        return re.fullmatch(Format.of(read).pattern, sample) is not None

    return fits(first, second) or fits(second, first)


class _Sql(str):
    """A piece that is SQL, where the others are parts of a replacement template."""


@dataclass(frozen=True)
class Format:
    pattern: str
    fields: str
    """The directives' letters, in the order of their groups."""
    zone: str = "UTC"
    """The zone whose abbreviations `%Z` reads."""
    locale: str | None = None

    @classmethod
    def of(cls, strftime: str, zone: str = "UTC", locale: str | None = None) -> "Format":
        tokens = re.findall(r"%.?|[^%]", expanded(strftime), re.S)
        pattern, fields = "", ""
        for index, token in enumerate(tokens):
            if token in ("%a", "%A"):
                pattern += rf"{_any_of(locales.weekdays(locale))}\.?" if locale else _WEEKDAY
            elif token == "%b" and locale and "b" not in fields:
                pattern += rf"({_any_of(locales.months(locale))})\.?"
                fields += "b"
            elif token == "%%" or not token.startswith("%"):
                pattern += "[ \xa0\u202f]+" if token == " " else re.escape(token[-1])
            elif token[1:] not in _FIELDS or token[1] in fields:
                raise ValueError(f"'{strftime}' repeats or cannot use {token}; valid: %{' %'.join(_FIELDS)} %B %a %A")
            else:
                touches_digits = {*tokens[max(index - 1, 0) : index], *tokens[index + 1 : index + 2]} & _NUMERIC
                choices = [_FIELDS[token[1]].replace("~", "" if touches_digits else "?")]
                pattern += f"({'|'.join([*choices, *(abbreviations(zone) if token == '%Z' else ())])})"
                fields += token[1]
        if ("I" in fields) != ("p" in fields) or any({*pair} <= {*fields} for pair in ("Yy", "mb", "HI", "zZ")):
            raise ValueError(f"'{strftime}' must give each part once, and %I together with %p")
        return cls(pattern, fields, zone, locale)

    @classmethod
    def declared(cls, strftime: str, zone: str = "UTC", locale: str | None = None) -> "Format":
        found = cls.of(strftime, zone, locale)
        if "%" not in strftime:
            valid = f'strftime codes, such as "%d/%m/%Y", or one of {", ".join(NAMED_FORMATS)}'
            raise ValueError(f"'{strftime}' has no year; write it with {valid}")
        if not {*"Yy"} & {*found.fields}:
            raise ValueError(f"'{strftime}' has no year; write it with strftime codes, such as \"%d/%m/%Y\"")
        if "d" in found.fields and not {*"mb"} & {*found.fields}:
            raise ValueError(f"'{strftime}' has a day but no month; %m is the month and %M the minute")
        for part, within in (("M", "HI"), ("S", "M"), ("f", "S")):
            if part in found.fields and not {*within} & {*found.fields}:
                raise ValueError(f"'{strftime}' has %{part} but no %{within[0]}; %m is the month and %M the minute")
        if strftime != strftime.strip():
            raise ValueError(f"'{strftime}' starts or ends with a space, which no trimmed value does")
        return found

    def matches(self, sql: Dialect, text: str) -> str:
        return sql.matches(text, self.pattern)

    def iso(self, sql: Dialect, text: str) -> str:
        """Rewrites a value as `Y-M-D H:M:S[.f]`, with the offset as it was written."""
        offset = [self._group(letter) for letter in "zZ" if letter in self.fields]
        if "Z" in self.fields and (names := abbreviations(self.zone)):
            written = self._field(sql, text, "Z")
            offsets = " ".join(f"WHEN {sql.text(name)} THEN {sql.text(meant)}" for name, meant in names.items())
            offset = [_Sql(f"CASE {written} {offsets} ELSE {written} END")]
        return self._join(sql, text, [*self._date(sql, text), " ", *self._clock(sql, text), *offset])

    def iso_date(self, sql: Dialect, text: str) -> str:
        return self._join(sql, text, self._date(sql, text))

    def iso_clock(self, sql: Dialect, text: str) -> str:
        return self._join(sql, text, self._clock(sql, text))

    def _group(self, letter: str, default: str = "") -> str:
        return rf"\{self.fields.index(letter) + 1}" if letter in self.fields else default

    def _field(self, sql: Dialect, text: str, letter: str) -> str:
        return self._join(sql, text, [self._group(letter)])

    def _date(self, sql: Dialect, text: str) -> list[str]:
        year, month = [self._group("Y")], self._group("m", "1")
        if "y" in self.fields:
            year = [_Sql(f"CASE WHEN {self._field(sql, text, 'y')} < '69' THEN '20' ELSE '19' END"), self._group("y")]
        if "b" in self.fields and self.locale:
            # Engines differ on a final sigma.
            names = {name.replace("ς", "σ"): n for name, n in locales.months(self.locale).items()}
            numbers = " ".join(f"WHEN {sql.text(name)} THEN '{n}'" for name, n in names.items())
            month = _Sql(f"CASE replace(lower({self._field(sql, text, 'b')}), 'ς', 'σ') {numbers} END")
        elif "b" in self.fields:
            numbers = " ".join(f"WHEN '{name[:3].lower()}' THEN '{n}'" for n, name in enumerate(_MONTHS, start=1))
            month = _Sql(f"CASE lower(substr({self._field(sql, text, 'b')}, 1, 3)) {numbers} END")
        return [*year, "-", month, "-", self._group("d", "1")]

    def _clock(self, sql: Dialect, text: str) -> list[str]:
        hour = self._group("H", "00")
        if "I" in self.fields:
            half = f"CASE lower({self._field(sql, text, 'p')}) WHEN 'pm' THEN 12 ELSE 0 END"
            hour = _Sql(sql.cast(f"{sql.try_cast(self._field(sql, text, 'I'), pa.int32())} % 12 + {half}", pa.string()))
        fraction = [".", self._group("f")] if "f" in self.fields else []
        return [hour, ":", self._group("M", "00"), ":", self._group("S", "00"), *fraction]

    def _join(self, sql: Dialect, text: str, pieces: list[str]) -> str:
        parts: list[str] = []
        for is_sql, run in groupby(pieces, lambda piece: isinstance(piece, _Sql)):
            if is_sql:
                parts += run
            elif "\\" in (template := "".join(run)):
                parts.append(sql.substitute(text, f"^{self.pattern}$", template))
            else:
                parts.append(sql.text(template))
        return f"({' || '.join(parts)})"


# `\pL` is slow to compile.
_LETTER = r"[A-Za-z\x{c0}-\x{ffff}]"
_ISO_DATE = rf"{YEAR}-\d\d-\d\d"
_ISO_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_CLOCK_AT_END = rf"(?:T|,? +)\d{{1,2}}:\d\d[\d:.,]* ?(?i:[ap]m)? ?(?:{OFFSET})?$"
_WEEKDAY_AT_START = "^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +"

# These are matched once every separator has become one space.
_DAY_FIRST, _MONTH_FIRST = Format.of("%d %m %Y"), Format.of("%m %d %Y")
_DATES = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d")
_CLOCKS = [*map(Format.of, ("%H %M", "%H %M %S", "%H %M %S %f", "%I %M%p", "%I %M %S%p"))]
_TWO_DIGIT_YEAR = rf"\d\d? (?:\d\d?|{_LETTER}{{3,12}}) \d\d"


def plain_time(column: Column) -> str:
    return _ISO_DATE if column.kind == "date" else f"{_ISO_DATE}[ T]{_ISO_CLOCK}"


def parse_time(sql: Dialect, steps: Steps, text: str, column: Column) -> Parsed:
    zone = column.timezone or "UTC"
    if column.formats:
        odd = text
        iso = _declared(sql, steps, text, column)
    else:
        odd = steps.let(f"CASE WHEN {sql.matches(text, plain_time(column))} THEN NULL ELSE {text} END")
        iso = _any_spelling(sql, steps, odd, column.locale)
    ambiguous = f"{iso} = {AMBIGUOUS}"
    if column.kind == "date":
        is_midnight = "TRUE" if column.round else sql.matches(iso, rf"\S+ [0:.]+(?:{OFFSET})?")
        day = first_of([(f"{odd} IS NULL", text), (is_midnight, sql.substitute(iso, " .*", ""))])
        return Parsed(sql.try_cast(day, pa.date32()), ambiguous)
    fits = "TRUE" if column.round else "NOT " + sql.matches(iso, r".*\.\d{6}0*[1-9].*")
    cut = steps.let(first_of([(f"{odd} IS NULL", text), (fits, sql.substitute(iso, r"(\.\d{6})\d+", r"\1"))]))
    has_offset = f"({odd} IS NOT NULL AND {sql.matches(cut, rf'.*:[0-9.]+(?:{OFFSET})')})"
    in_utc = sql.substitute(sql.substitute(cut, "(?:Z|UTC|GMT)$", "+00:00"), r"([+-]\d\d)(\d\d)$", r"\1:\2")
    value = first_of([(has_offset, sql.instant_with_offset(in_utc))], sql.instant(cut, zone))
    if zone == "UTC":
        return Parsed(value, ambiguous)
    # When clocks go forward an hour does not exist, and when they go back one comes twice.
    moment = steps.let(value)
    shown, local = sql.wall_clock(moment, zone), sql.instant(cut, "UTC")
    exists = f"{shown} = {sql.wall_clock(local, 'UTC')}"

    def rival(there: str, back: str) -> str:
        """Tests whether an earlier or later offset gives the same time on the clock at another moment."""
        hours = f"INTERVAL {LONGEST_REPEAT_HOURS} HOUR"
        other = f"({sql.instant(sql.wall_clock(f'({local} {there} {hours})', 'UTC'), zone)} {back} {hours})"
        return f"({other} <> {moment} AND {sql.wall_clock(other, zone)} = {shown})"

    twice = steps.let(f"NOT {has_offset} AND coalesce({rival('-', '+')} OR {rival('+', '-')}, FALSE)")
    return Parsed(
        f"CASE WHEN {has_offset} OR ({exists} AND NOT {twice}) THEN {moment} END", f"({ambiguous} OR {twice})"
    )


def _declared(sql: Dialect, steps: Steps, text: str, column: Column) -> str:
    cases, last = [], []
    for pattern in column.formats:
        if pattern in NAMED_FORMATS:
            sure, unsure = counted_time(sql, steps, text, pattern, column)
            cases += sure
            last += unsure
        else:
            each = Format.declared(pattern, column.timezone or "UTC", column.locale)
            cases.append((each.matches(sql, text), each.iso(sql, text)))
    if SERIALS.keys() & column.formats:
        # A cell with a date's format holds the same kind of number, but lands as ISO.
        clock = f"CASE WHEN length({text}) = 10 THEN '00:00:00' ELSE substr({text}, 12) END"
        last.append(
            (sql.matches(text, f"{_ISO_DATE}(?:[ T]{_ISO_CLOCK})?"), f"substr({text}, 1, 10) || ' ' || {clock}")
        )
    return steps.let(first_of([*cases, *last]))


def _without_weekday(sql: Dialect, text: str, locale: str | None) -> str:
    if not locale:
        return sql.substitute(text, _WEEKDAY_AT_START, "")
    # A whole date must follow, since `mar` is both a Tuesday and March.
    date = rf"\d\d?[-/. ]+(?:{_LETTER}|\d\d?[-/. ])|\d{{4}}[-/. ]|{_LETTER}"
    return sql.substitute(text, rf"^{_any_of(locales.weekdays(locale))}\.?,? +({date})", r"\1")


def _any_spelling(sql: Dialect, steps: Steps, text: str, locale: str | None) -> str:
    is_iso = sql.matches(text, f"{_ISO_DATE}[ T]{_ISO_CLOCK}(?:{OFFSET})?")
    other = steps.let(f"CASE WHEN {is_iso} THEN NULL ELSE {_without_weekday(sql, text, locale)} END")
    before_clock = steps.let(sql.substitute(other, _CLOCK_AT_END, ""))
    after_day = f"substr({other}, length({before_clock}) + 1)"
    day = steps.let(sql.substitute(before_clock, rf"(\d)(?:st|nd|rd|th)?[-/., ]+|({_LETTER})[-/., ]+", r"\1\2 "))
    bare_clock = sql.substitute(after_day, f"^[T, ]+| |(?:{OFFSET})$", "")
    clock = steps.let(sql.substitute(bare_clock, "[:.,]", " "))
    offset = sql.substitute(after_day, f"^.*?({OFFSET})?$", r"\1")
    same_both_ways = " = ".join(
        sql.try_cast(each.iso_date(sql, day), pa.date32()) for each in (_DAY_FIRST, _MONTH_FIRST)
    )
    two_orders = f"{_DAY_FIRST.matches(sql, day)} AND {_MONTH_FIRST.matches(sql, day)} AND NOT ({same_both_ways})"
    dates = [Format.of(each, locale=locale) for each in (*_DATES, *["%d de %b de %Y"] * bool(locale))]
    if (is_day_first := locales.is_day_first(locale) if locale else None) is None:
        dates += [_DAY_FIRST, _MONTH_FIRST]
    else:
        dates, two_orders = [*dates, _DAY_FIRST if is_day_first else _MONTH_FIRST], "FALSE"
    iso_date = first_of([(each.matches(sql, day), each.iso_date(sql, day)) for each in dates])
    clocks = [(each.matches(sql, clock), each.iso_clock(sql, clock)) for each in _CLOCKS]
    iso_clock = first_of([(f"{clock} = ''", "'00:00:00'"), *clocks])
    cases = [
        (f"{other} IS NULL", f"substr({text}, 1, 10) || ' ' || substr({text}, 12)"),
        (f"({two_orders}) OR {sql.matches(day, _TWO_DIGIT_YEAR)}", AMBIGUOUS),
    ]
    return steps.let(first_of(cases, f"{iso_date} || ' ' || {iso_clock} || {offset}"))
