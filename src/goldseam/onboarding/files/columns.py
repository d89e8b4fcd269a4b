"""Drafts a contract's columns from a sample's values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from goldseam.codes.phrases import listed
from goldseam.contracts import guesses, time_guesses
from goldseam.contracts.guesses import Guess
from goldseam.engines.types import type_name
from goldseam.onboarding.files.sampling import Sample
from goldseam.onboarding.yaml_text import flow

__all__ = ["Guess", "guess_columns"]

_WIDER = {"int8": "int", "int16": "int", "float": "double"}
_NEARLY = 0.1
_NAMES_A_DAY = re.compile(
    r"(?:date|datum|dato|fecha|\bdt|\bdob| at| on)\b|^(?:due|day|shipped|delivered|created|updated)$"
)
_NAMES_A_MOMENT = re.compile(
    r"(?:time|timestamp|zeit|epoch|unix|utc|\b[tmun]s|created|updated|modified|seen|expires|start|\bend)\b"
)
_NAMES_AN_AMOUNT = re.compile(
    r"(?:amount|price|total|cost|balance|revenue|betrag|preis|saldo|umsatz|montant|importe?)\b"
)
_NAMES_NO_TIME = re.compile(
    r"\b(?:id|key|no|nr|num|number|code|ref|by|phone|tel|zip|count|qty|size|bytes|duration|elapsed|cpu"
    r"|uptime|runtime|offset|update|candidate|mandate)\b"
)
_NAMES_A_CODE = re.compile(r"(?:\bzip|zip ?code|post(?:al)? ?code|\bplz|phone|\bisbn|\bean|\bgtin|\bupc|\bssn)$")
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}")
_NEVER_TEXT = ("\\N", "NULL")

Trials = Sequence[tuple[Guess, int]]
"""Guesses, likeliest first, each with the number of rows that it rejects."""


def guess_columns(sample: Sample) -> list[Guess]:
    """Returns the keys and the comment of each of the header's columns."""
    return _stored_types(sample) if sample.is_typed else _guessed_types(sample)


def _stored_types(sample: Sample) -> list[Guess]:
    kinds = sample.schema.types[: len(sample.header)]
    return [
        Guess(comment="nested: lands as JSON text, and a dotted `from:` reads a part of it")
        if pa.types.is_nested(kind)
        else Guess({"type": "string" if pa.types.is_binary(kind) else _WIDER.get(str(kind), type_name(kind))})
        for kind in kinds
    ]


def _guessed_types(sample: Sample) -> list[Guess]:
    examples = [sample.examples(place) for place in range(len(sample.header))]
    nulls = [*map(guesses.null_words, examples)]
    values = [[each for each in column if each not in words] for column, words in zip(examples, nulls, strict=True)]
    european = _has_decimal_commas(sample, [value for column in values for value in column])
    rivals = [[*_rivals(sample, name, column, european)] for name, column in zip(sample.header, values, strict=True)]
    trials = [(at, guess.keys | {"null_values": nulls[at]}) for at, column in enumerate(rivals) for guess in column]
    rejects = iter(sample.rejects(trials))
    tried = [[(guess, next(rejects)) for guess in column] for column in rivals]
    chosen = [_chosen(column, shown, sample.count) for column, shown in zip(tried, values, strict=True)]
    return _with_nulls(chosen, nulls)


def _has_decimal_commas(sample: Sample, values: Sequence[str]) -> bool:
    """Tells which mark is likelier. Spreadsheets part fields by semicolons where the comma is taken by numbers."""
    numbers = [guesses.without_symbol(value)[0] for value in values]
    if any(re.fullmatch(r"[-+]?[\d. ]+,\d\d?", number) for number in numbers):
        return True
    return sample.delimiter == ";" and not any(re.fullmatch(r"[-+]?[\d,' ]+\.\d\d?", number) for number in numbers)


def _rivals(sample: Sample, name: str, values: Sequence[str], european: bool) -> Iterator[Guess]:
    """Yields the types that the values may have, likeliest first."""
    words = " ".join(re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])", name)).lower()
    numbers = [guesses.without_symbol(value)[0] for value in values]
    if not values:
        return
    yield from _counted_times(sample, words, values)
    if guesses.is_code(numbers) or all(map(_ADDRESS.fullmatch, values)):
        return
    if _NAMES_A_CODE.search(words) or (words.endswith("version") and any("." in value for value in values)):
        yield Guess(comment="a code, by its name: as a number it would lose zeros")
        return
    yield from guesses.booleans(values)
    if sum(any(map(str.isdigit, value)) for value in values) * 2 < len(values):
        return
    is_amount = _NAMES_AN_AMOUNT.search(words) or guesses.symbols_of(values)
    for guess in guesses.numbers(values, european=european):
        # The next file may have the cents that this one lacks.
        is_spelled = is_amount and guess.keys.keys() > {"type"}
        has_cents = guess.keys["type"] == "decimal(18,1)" or (is_spelled and guess.keys["type"] == "long")
        yield replace(guess, keys=guess.keys | {"type": "decimal(18,2)"}) if has_cents else guess
    for guess in time_guesses.times(values):
        yield _with_century(guess, words, values)


def _with_century(guess: Guess, words: str, values: Sequence[str]) -> Guess:
    """Marks years of two digits that could stand first, or that may lie in the last century."""
    if "%y" not in str(guess.keys.get("formats")):
        return guess
    if all(re.match(r"\d\d([-./])(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?!\d)", value) for value in values):
        return replace(guess, comment="AMBIGUOUS: guessed that the year is last, but it may be first")
    if re.search("birth|born|geburt|dob", words):
        return replace(guess, comment="AMBIGUOUS: the years 00 to 68 are read as 2000 to 2068")
    return guess


def _counted_times(sample: Sample, words: str, values: Sequence[str]) -> Iterator[Guess]:
    """Takes numbers for times only if their range fits, and the column's name or its other values say so too."""
    if _NAMES_NO_TIME.search(words) or _NAMES_AN_AMOUNT.search(words):
        return
    is_day, has_dates = _NAMES_A_DAY.search(words), any(re.match(r"\d{4}-\d\d-\d\d", value) for value in values)
    evidence = "the dates among them" if has_dates else "the name"
    for guess in time_guesses.counted_times(values, is_1904=sample.is_1904):
        is_serial = guess.keys["formats"] in (["excel"], ["excel_1904"])
        if is_day or has_dates or (not is_serial and _NAMES_A_MOMENT.search(words)):
            unit = "Excel's serial numbers" if is_serial else "counts since 1970"
            yield replace(guess, comment=f"guessed to be {unit}, from their range and {evidence}")
    if is_day and all(re.fullmatch(r"(?:19|20)\d{6}", value) for value in values):
        yield Guess({"type": "date", "formats": ["%Y%m%d"]}, "guessed to be dates, from their digits and the name")


def _chosen(tried: Trials, values: Sequence[str], rows: int) -> Guess:
    if fitting := [guess for guess, rejects in tried if not rejects]:
        best = fitting[0]
        if rival := next((guess for guess in fitting[1:] if guess.reading and best.reading), None):
            doubt = f"AMBIGUOUS: guessed {best.reading}, but this fits too: {rival.reading}"
            return replace(best, comment=f"{doubt}; {best.comment}" if "AMBIGUOUS" in best.comment else doubt)
        return best
    if not values:
        return Guess(comment="empty in the sample, so its type is unknown")
    if guesses.is_code(values):
        return Guess(comment="a code: as a number it would lose leading zeros or digits")
    if all(value.startswith(("{", "[")) for value in values):
        return Guess(comment="JSON text: a dotted `from:` reads a part of it")
    if len(symbols := guesses.symbols_of(values)) > 1:
        return Guess(comment=f"amounts in {listed(symbols)}: `symbols` would read them as numbers of one currency")
    nearest, rejects = min(tried, key=lambda trial: trial[1], default=(Guess(), rows))
    if rejects <= max(rows * _NEARLY, 1) and rejects < rows - 1:
        return Guess(comment=f"{flow(nearest.keys)} would reject {rejects:,} of {rows:,} rows")
    return Guess()


def _with_nulls(columns: Sequence[Guess], found: Sequence[Sequence[str]]) -> list[Guess]:
    """Gives every column the null words of the typed ones, since an exporter writes null in one way."""
    pairs = list(zip(columns, found, strict=True))
    shown = {word for guess, words in pairs for word in words if guess.keys["type"] != "string"}
    nulls = sorted(shown.union(word for words in found for word in words if word in _NEVER_TEXT))
    # NA is Namibia, and None is a choice on many forms.
    unsure = {word for word in nulls if word.isalpha()} - (shown & {"NULL"})
    drafted = []
    for guess, words in pairs:
        comment = guess.comment
        if guess.keys["type"] == "string" and (doubted := unsure.intersection(words)):
            comment = f"AMBIGUOUS: guessed that {min(doubted)} is null, but it may be text"
        # A later file's text may hold such a word as a value.
        own = [
            word for word in nulls if guess.keys["type"] != "string" or word in words or word not in unsure - {"NULL"}
        ]
        drafted.append(replace(guess, keys=guess.keys | ({"null_values": own} if own else {}), comment=comment))
    return drafted
