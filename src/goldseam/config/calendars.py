"""The `holidays` key: the public holidays of countries and their subdivisions, and single dates."""

import calendar
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from goldseam.config.base import Fault, Texts

if TYPE_CHECKING:
    from holidays import HolidayBase

_ESTIMATED = re.compile(r" \(estimated\)|, estimated")
_FORMS = "write a country such as US, a subdivision such as DE-BY, or a date such as 2026-12-24"


@dataclass(frozen=True)
class Calendar:
    """The days that are holidays for a feed. An empty one is false, and never loads the `holidays` package."""

    regions: frozenset[str] = frozenset()
    dates: frozenset[date] = frozenset()

    @classmethod
    def of(cls, entries: Iterable[str]) -> "Calendar":
        """Returns the calendar of these regions and dates. Raises `ValueError` for one that is neither."""
        found = [_entry(each) for each in entries]
        regions = frozenset(each for each in found if isinstance(each, str))
        return cls(regions, frozenset(each for each in found if isinstance(each, date)))

    def __bool__(self) -> bool:
        return bool(self.regions or self.dates)

    def __or__(self, other: "Calendar") -> "Calendar":
        return Calendar(self.regions | other.regions, self.dates | other.dates)

    def name(self, day: date) -> str | None:
        """Returns the name of the holiday on a day, which is the same each year. None for an ordinary day."""
        return _of_year(self, day.year).get(day) if self else None

    def between(self, first: date, last: date) -> dict[date, str]:
        """Returns the holidays from one day to another, both included, in order and with their names."""
        years = range(first.year, last.year + 1) if self else ()
        return {day: name for year in years for day, name in _of_year(self, year).items() if first <= day <= last}


NO_HOLIDAYS = Calendar()


@lru_cache(maxsize=1024)
def _of_year(holidays: Calendar, year: int) -> Mapping[date, str]:
    names = {day: f"{day.day} {calendar.month_name[day.month]}" for day in holidays.dates if day.year == year}
    for region in sorted(holidays.regions, reverse=True):
        # Until a lunar holiday's date is announced, its name says so.
        names |= {day: _ESTIMATED.sub("", name) for day, name in _public_holidays(region, year).items()}
    return dict(sorted(names.items()))


def _public_holidays(region: str, year: int | None = None) -> "HolidayBase":
    import holidays

    country, _, subdivision = region.partition("-")
    # Without a language that the country has, names would follow the machine's locale.
    known = holidays.country_holidays(country)
    language = "en_US" if "en_US" in known.supported_languages else known.default_language
    return holidays.country_holidays(country, subdiv=subdivision or None, years=year, language=language)


@cache
def _entry(text: str) -> str | date:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        try:
            return date.fromisoformat(text)
        except ValueError:
            raise ValueError(f"'{text}' is not a date of the calendar") from None
    if not (match := re.fullmatch(r"([A-Za-z]{2,3})(?:-(\w[\w ]*))?", text)):
        raise ValueError(f"'{text}' is not a holiday calendar; {_FORMS}")
    country, subdivision = match[1].upper(), match[2]
    try:
        known = {each.upper(): each for each in _public_holidays(country).subdivisions}
    except (NotImplementedError, TypeError):  # The package takes its own constants, such as `MON`, for countries.
        raise ValueError(f"no holidays are known for the country '{match[1]}'; {_FORMS}") from None
    if subdivision and subdivision.upper() not in known:
        choice = f"use one of {', '.join(known.values())}" if known else f"write {country} alone"
        raise ValueError(f"{country} has no subdivision '{subdivision}'; {choice}")
    return f"{country}-{known[subdivision.upper()]}" if subdivision else country


def _known(entries: tuple[str, ...]) -> tuple[str, ...]:
    faults: list[tuple[tuple[str | int, ...], str]] = []
    for index, text in enumerate(entries):
        try:
            _entry(text)
        except ValueError as error:
            faults.append(((index,) if len(entries) > 1 else (), str(error)))
    if faults:
        raise Fault(faults)
    return entries


Holidays = Annotated[Texts, AfterValidator(_known)]
