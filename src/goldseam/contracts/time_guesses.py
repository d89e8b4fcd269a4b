"""Guesses the formats, locale and zone of dates and times, as `guesses` does for other values."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime
from zoneinfo import ZoneInfo

from goldseam.config import locales
from goldseam.config.time_formats import EPOCHS, SERIALS
from goldseam.contracts.guesses import LONGEST, Guess
from goldseam.contracts.parse.serials import DOTNET

_LOCALES = "de de_AT fr es it nl pt sv da nb fi pl cs sk hr hu ro tr el ru uk id".split()  # noqa: SIM905
# One for each set of abbreviations. Where two share a name, the likelier comes first.
_ZONES = """
    America/New_York America/Chicago America/Denver America/Los_Angeles America/Anchorage Pacific/Honolulu
    America/Halifax America/St_Johns Europe/Berlin Europe/London Europe/Lisbon Europe/Athens Europe/Moscow
    Asia/Kolkata Europe/Dublin Asia/Jerusalem Asia/Shanghai Asia/Hong_Kong Asia/Tokyo Asia/Seoul Asia/Karachi
    Asia/Jakarta Australia/Sydney Australia/Adelaide Australia/Perth Pacific/Auckland Africa/Johannesburg
    Africa/Lagos Africa/Maputo Africa/Nairobi America/Havana
""".split()  # noqa: SIM905
_PLAUSIBLE = (date(1990, 1, 1), date(2060, 1, 1))
"""The days that a bare number must count to, to be taken for a time."""

_CLOCK = re.compile(
    r"(?:(?<![\d:+])|(?<=\d{4}:))\d\d?:\d\d(?:(:\d\d)([.,]\d+)?)?"
    r"(?:(\s?)((?i:[ap]m))\b)?(?:( ?)(?:(Z|UTC|GMT|[+-][\d:]+)|([A-Z]{3,4})))?"
)
_NUMERIC_DAYS = {
    r"\d\d?([-/])\d\d?\1\d\d": "ory",
    r"\d\d\.\d\d\.\d\d": "ory",
    r"\d\d?([-/.]|\. )\d\d?\1\d{4}": "orY",
    r"\d{4}([-/.])\d\d?\1\d\d?": "Ymd",
}
"""The letters of each shape's three numbers. `o` and `r` are the day and the month, in either order."""
_WITHOUT_FORMAT = re.compile(r"\d(?:st|nd|rd|th)\b.*\d{4}|^\d{8}[ T]\d\d?:")
"""Times that only the default spellings may read, such as `25th Dec 2026`."""
_WORD = r"[^\W\d_]+"
_JOINING = {"T", "de", "at", "um", "à", "kl", "den", "Uhr", "г", "r"}
_ORDERS = {"day first": "dm", "month first": "md"}


def times(values: Sequence[str]) -> Iterator[Guess]:
    """Yields the likeliest first. Formats are declared where the default spellings might not read the next file."""
    if any(re.fullmatch(DOTNET, value) for value in values):
        yield Guess({"type": "timestamp", "formats": ["dotnet"]})
        return
    short = [value for value in values if len(value) <= LONGEST]
    if not (values := [value for value in short if _format(value, "dm") or _WITHOUT_FORMAT.search(value)]):
        return
    clocks = [clock for value in values if (clock := _CLOCK.search(value))]
    keys: dict[str, object] = {"type": "timestamp" if clocks else "date"}
    notes = ["taken as UTC; set `timezone` if it is local time"] * any(not (each[6] or each[7]) for each in clocks)
    if any(re.search(r"\d{6}0*[1-9]", each[2] or "") for each in clocks):
        keys["round"] = True
        notes.append("digits past microseconds are cut")
    if names := {each[7] for each in clocks if each[7]}:
        if not (zones := _zones(names)):
            return
        keys["timezone"] = zones[0]
        notes = [f"AMBIGUOUS: guessed {zones[0]}, but {min(names)} is also of {zones[1]}"] if zones[1:] else []
    if languages := _languages(values):
        keys["locale"] = languages[0]
        notes[:0] = [
            f"AMBIGUOUS: guessed {languages[0]}, but these are other months in {each}" for each in languages[1:2]
        ]
    comment = "; ".join(sorted(notes, key=lambda note: not note.startswith("AMBIGUOUS")))
    declared = {
        reading: sorted({pattern for value in values if (pattern := _format(value, order, "locale" in keys))})
        for reading, order in _ORDERS.items()
    }
    has_rival = declared["day first"] != declared["month first"]
    found = [
        Guess(keys | {"formats": each}, comment, reading * has_rival) for reading, each in declared.items() if each
    ]
    # Declared even where this file has one reading: the next one may hold 03/04.
    yield from [*found[:1], *found[1:] * has_rival] if has_rival else [Guess(keys, comment), *found[:1]]


def counted_times(values: Sequence[str], *, is_1904: bool = False) -> Iterator[Guess]:
    """Yields the epoch or serial format under which every number among the values is a time of these decades."""
    counts = [float(value.replace(",", ".")) for value in values if re.fullmatch(r"\d{5,19}(?:[.,]\d+)?", value)]
    if not counts:
        return
    serial = "excel_1904" if is_1904 else "excel"
    units = {name: (date(1970, 1, 1), each * 86_400) for name, each in EPOCHS.items()} | {serial: (SERIALS[serial], 1)}
    for name, (start, per_day) in units.items():
        low, high = ((day - start).days * per_day for day in _PLAUSIBLE)
        if low <= min(counts) and max(counts) < high:
            is_day = name == serial and all(map(float.is_integer, counts)) and ":" not in "".join(values)
            keys: dict[str, object] = {"type": "date" if is_day else "timestamp", "formats": [name]}
            yield from (Guess(keys), Guess(keys | {"round": True}))


def _zones(names: Collection[str]) -> list[str]:
    """Returns a zone for each meaning that these abbreviations have together."""
    meanings: dict[object, str] = {}
    for zone in _ZONES:
        seasons = (datetime(2025, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7))
        offsets = {each.tzname(): each.utcoffset() for each in seasons}
        if offsets.keys() >= set(names):
            meanings.setdefault(tuple(offsets[name] for name in sorted(names)), zone)
    return list(meanings.values())


def _languages(values: Sequence[str]) -> list[str]:
    """Returns a locale for each meaning that the names of months and days have. English needs none."""
    named = (zip(re.findall("%[ab]", _format(value, "dm") or ""), _names(value), strict=False) for value in values)
    words = {(directive, word.lower()) for each in named for directive, word in each}
    days, months = ({word for directive, word in words if directive == wanted} for wanted in ("%a", "%b"))

    def meaning(locale: str) -> tuple[int, ...] | None:
        known: Mapping[str, int] = locales.months(locale)
        fits = months <= known.keys() and days <= {*locales.weekdays(locale)}
        return tuple(known[month] for month in sorted(months)) if fits else None

    if not words or meaning("en") is not None:
        return []
    meanings: dict[object, str] = {}
    for locale in _LOCALES:
        meanings.setdefault(meaning(locale), locale)
    return [locale for found, locale in meanings.items() if found is not None]


def _names(value: str) -> list[str]:
    return [word for word in re.findall(_WORD, _CLOCK.sub(" ", value)) if word not in _JOINING]


def _format(value: str, order: str, has_locale: bool = False) -> str | None:
    """Returns the format of a date with a day, a month and a year, and perhaps a weekday and a clock."""
    if "\0" in value:
        return None
    clock, names = _CLOCK.search(value), _names(value)
    rest = _CLOCK.sub("\0", value, count=1)
    digits = re.findall(r"\d+", rest)
    if len(digits) == 3 and len(names) < 2:
        day = re.sub(r"^\D+|\D+$", "", rest)
        letters = next((each for shape, each in _NUMERIC_DAYS.items() if re.fullmatch(shape, day)), "")
        of_digits, of_names = letters.replace("or", order), "a"
    else:
        sizes = "".join("Y" if len(each) == 4 else "d" if len(each) < 3 else "?" for each in digits)
        of_digits = {"dY": "dY", "Yd": "Yd", "dd": "dy"}.get(sizes, "") if len(names) in (1, 2) else ""
        of_names = "ab"[-len(names) :]
    if not of_digits or re.search(r"[^\w\s,./:\0-]|_|:(?!\0)", rest) or any(len(name) < 2 for name in names):
        return None
    numbers, words = iter(of_digits), iter(of_names)

    def directive(token: re.Match[str]) -> str:
        if token[1] in _JOINING:
            return token[0]
        # Under a locale, a name's final dot is part of it, and only some names have one.
        return f"%{next(words)}{'' if has_locale else token[2] or ''}" if token[1] else f"%{next(numbers)}"

    pattern = re.sub(rf"({_WORD})(\.(?=[ ,]))?|\d+", directive, rest).replace(
        "\0", _clock_format(clock) if clock else ""
    )
    return re.sub(r"\s+", " ", pattern).strip()


def _clock_format(clock: re.Match[str]) -> str:
    seconds, fraction, before_half, half, before_zone, offset, name = clock.groups()
    pieces = [
        "%I:%M" if half else "%H:%M",
        seconds and ":%S",
        fraction and f"{fraction[0]}%f",
        half and f"{before_half}%p",
        (offset or name) and f"{before_zone}{'%Z' if name else '%z'}",
    ]
    return "".join(filter(None, pieces))
