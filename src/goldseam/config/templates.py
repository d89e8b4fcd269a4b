"""Fills in and checks `{date}` and `{date:FORMAT}` in paths, queries and parameters."""

import re
from datetime import date

DATE = re.compile(r"\{date(?::([^{}]+))?\}")

_LIKE_DATE = re.compile(
    r"(?<!\$)\{\s*(?:\w*_)?(?:dat[ae]\w*|today|day|month|year|ds|yyyy[-\w]*)\s*(?::[^{}]*)?\}", re.I
)
_STRFTIME_CODES = set("aAbBcCdDeFgGhHIjklmMpRsSTuUVwWxXyYzZf%")


def has_date(text: str) -> bool:
    return DATE.search(text) is not None


def fill_date(text: str, day: date) -> str:
    return DATE.sub(lambda match: day.strftime(match[1]) if match[1] else day.isoformat(), text)


def date_format_fault(text: str) -> str | None:
    """Returns a message if a `{date:FORMAT}` has no valid `strftime` codes, and so gives every date the same name."""
    for match in DATE.finditer(text):
        codes = set(re.findall(r"%[-#]?(.?)", match[1] or "%Y"))
        if not codes or not codes <= _STRFTIME_CODES:
            return f"{match[0]} is not a date's form; write it with strftime codes, such as {{date:%Y/%m/%d}}"
    return None


def misspelt_date(text: str) -> str | None:
    """Returns the first braces that are taken as they stand, but were probably meant to be `{date}`."""
    found = _LIKE_DATE.search(DATE.sub("date", text))
    return found[0] if found else None
