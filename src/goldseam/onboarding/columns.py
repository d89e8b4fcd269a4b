"""Drafts a contract's columns from a sample's values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from goldseam.contracts.guesses import Guess, guesses, is_code
from goldseam.engines.types import type_name
from goldseam.onboarding.sampling import Sample
from goldseam.onboarding.yaml_text import flow

__all__ = ["Guess", "guess_columns"]

_WIDER = {"int8": "int", "int16": "int", "float": "double"}
_NEARLY = 0.1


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
    european = any(re.fullmatch(r"[-+]?[\d. ]+,\d\d?", example) for column in examples for example in column)
    rivals = [guesses(column, european=european) for column in examples]
    rejects = iter(sample.rejects([(place, guess.keys) for place, column in enumerate(rivals) for guess in column]))
    tried = [[(guess, next(rejects)) for guess in column] for column in rivals]
    return [_chosen(column, shown, sample.count) for column, shown in zip(tried, examples, strict=True)]


def _chosen(tried: Sequence[tuple[Guess, int]], examples: Sequence[str], rows: int) -> Guess:
    if fitting := [guess for guess, rejects in tried if not rejects]:
        best = fitting[0]
        if rival := next((guess for guess in fitting[1:] if guess.reading and best.reading), None):
            return replace(best, comment=f"AMBIGUOUS: guessed {best.reading}, but this fits too: {rival.reading}")
        return best
    if not examples:
        return Guess(comment="empty in the sample, so its type is unknown")
    if is_code(examples):
        return Guess(comment="a code: as a number it would lose leading zeros or digits")
    if all(example.startswith(("{", "[")) for example in examples):
        return Guess(comment="JSON text: a dotted `from:` reads a part of it")
    nearest, rejects = min(tried, key=lambda trial: trial[1], default=(Guess(), rows))
    if rejects <= max(rows * _NEARLY, 1) and rejects < rows - 1:
        return Guess(comment=f"{flow(nearest.keys)} would reject {rejects:,} of {rows:,} rows")
    return Guess()
