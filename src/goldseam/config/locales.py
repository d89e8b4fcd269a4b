"""How a locale spells numbers, dates and booleans. Babel has the data, which is the Unicode CLDR's."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from babel import Locale

# Babel leaves out the CLDR's words for yes and no.
BOOLEANS = {
    language: (tuple(true.split()), tuple(false.split()))
    for language, (true, false) in {
        "de": ("ja j wahr", "nein n falsch"),
        "fr": ("oui o vrai", "non n faux"),
        "es": ("sí si s verdadero", "no n falso"),
        "it": ("sì si s vero", "no n falso"),
        "pt": ("sim s verdadeiro", "não nao n falso"),
        "nl": ("ja j waar", "nee n onwaar"),
        "sv": ("ja j sant", "nej n falskt"),
        "da": ("ja j sand", "nej n falsk"),
        "nb": ("ja j sann", "nei n usann"),
        "no": ("ja j sann", "nei n usann"),
        "fi": ("kyllä k tosi", "ei e epätosi"),
        "pl": ("tak t prawda", "nie n fałsz"),
        "cs": ("ano a pravda", "ne n nepravda"),
        "sk": ("áno ano pravda", "nie n nepravda"),
        "hu": ("igen i igaz", "nem n hamis"),
        "ro": ("da adevărat", "nu fals"),
        "hr": ("da", "ne"),
        "tr": ("evet doğru", "hayır hayir yanlış yanliş"),
        "el": ("ναι", "όχι οχι"),
        "ru": ("да истина", "нет ложь"),
        "uk": ("так", "ні"),
        "ja": ("はい", "いいえ"),
        "zh": ("是", "否"),
    }.items()
}
# Windows writes these, and the CLDR does not.
_OTHER_MONTHS = {"de": {"mrz": 3, "maerz": 3}}
_GROUPING = {",": ",", ".": ".", "\xa0": " ", "\u202f": " ", "'": "'", "’": "'"}


@cache
def _locale(name: str) -> "Locale":
    from babel import Locale

    return Locale.parse(name.replace("-", "_"))


def known_locale(name: str) -> str:
    from babel import UnknownLocaleError

    try:
        _locale(name)
    except (UnknownLocaleError, ValueError):
        raise ValueError(f"'{name}' is not a locale; use a code such as de, fr or pt_BR") from None
    return name


def separators(name: str) -> tuple[str, str]:
    """Returns the decimal and the thousands separator."""
    symbols = _locale(name).number_symbols["latn"]
    return symbols["decimal"], _GROUPING.get(symbols["group"], "")


def boolean_words(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the words for true and for false. There are none for a language that `BOOLEANS` lacks."""
    return BOOLEANS.get(_locale(name).language, ((), ()))


def is_currency(code: str) -> bool:
    """Tells whether a text is a currency's ISO code, such as `EUR`."""
    return len(code) == 3 and code.isupper() and code in _locale("en").currencies


def is_day_first(name: str) -> bool | None:
    """Tells how `03/04/2026` is read. None if the locale does not say, as `en` with no country does not."""
    locale = _locale(name)
    day, month, year = map(locale.date_formats["short"].pattern.find, "dMy")
    if year < day or (month < day and not locale.territory):
        return None
    return bool(day < month)


@cache
def months(name: str) -> Mapping[str, int]:
    """Returns each month's number by its names and abbreviations, in lower case and with no final dot.

    English names count too, unless they could be short for another month.
    """
    locale = _locale(name)
    own = _names(_locale(locale.language).months) | _names(locale.months) | _OTHER_MONTHS.get(locale.language, {})
    meanings = defaultdict[str, set[int]](set)
    for word, month in own.items():
        for short in (word[:3], word[:4], _unaccented(word), _unaccented(word)[:3]) if word.isalpha() else ():
            meanings[short].add(month)
    for word, month in _names(_locale("en").months).items():
        meanings[word].add(month)
    return {word: min(found) for word, found in meanings.items() if len(found) == 1} | own


@cache
def weekdays(name: str) -> tuple[str, ...]:
    return tuple(_names(_locale(name).days) | _names(_locale("en").days))


def _names(forms: Mapping[Any, Any]) -> dict[str, int]:
    spellings = (forms[use][width] for use in ("format", "stand-alone") for width in ("wide", "abbreviated"))
    return {word.lower().rstrip("."): number for each in spellings for number, word in each.items()}


def _unaccented(word: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
