"""Finds the keys that would read a column's rejected values, by trying guesses on them and on values that passed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from goldseam.config import locales
from goldseam.config.contract import NUMBERS, TIMES, Column, Contract
from goldseam.contracts import guesses, time_guesses
from goldseam.contracts.check import Checked
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.times import are_rivals
from goldseam.contracts.rules import ROW
from goldseam.contracts.texts import with_variants
from goldseam.contracts.verdict import Hint
from goldseam.engines.base import Engine, Relation

_ROWS = 1_000
"""How many rejected rows are tried, and how many others."""
_COLUMNS = 5
_NOT_SPELLING = {"null_values", "round"}
"""They give up something that the source sent, so its owner is the one to ask."""

Keys = Mapping[str, object]


def hints(engine: Engine, contract: Contract, landed: Landed, written_in: str, checked: Checked) -> list[Hint]:
    """Returns a hint for each of the columns with the most unread values, if some keys would read any."""
    unread = {
        name: sum(checked.counts.broken.get(rule, 0) for rule in _rules(column.sent_for or name))
        for name, column in contract.columns.items()
    }
    worst = sorted(filter(unread.__getitem__, unread), key=lambda name: -unread[name])[:_COLUMNS]
    found = (_Trial(engine, contract, landed, written_in, name).hint(checked, unread[name]) for name in worst)
    return list(filter(None, found))


def _rules(name: str) -> tuple[str, str]:
    return f"{name}.type", f"{name}.ambiguous"


class _Trial:
    def __init__(self, engine: Engine, contract: Contract, landed: Landed, written_in: str, name: str) -> None:
        self._engine, self._contract, self._landed, self._written_in = engine, contract, landed, written_in
        self._name, self._shown = name, contract.columns[name].sent_for or name
        self._column = contract.columns[name].model_copy(update={"sent_for": None})

    def hint(self, checked: Checked, unread: int) -> Hint | None:
        sql, column = self._engine.dialect, self._column
        rejects = f"(SELECT * FROM {checked.rejects} AS r WHERE {self._is_unread(self._shown)})"
        rejects = f"(SELECT * FROM {rejects} AS r ORDER BY {sql.names(ROW)} LIMIT {_ROWS})"
        same_row = " AND ".join(f"b.{name} = r.{name}" for name in ROW)
        rejected = (
            f"(SELECT b.* FROM {checked.suspects or self._landed.rows} AS b SEMI JOIN {rejects} AS r ON {same_row})"
        )
        counts = self._counted_texts(rejected)
        if not any(_candidates(column, texts := sorted(filter(None, counts)), ())):
            return None
        if not column.sql and texts == guesses.null_words(texts):
            # Words for null read themselves and nothing else, which takes no trial.
            share = sum(counts[text] for text in texts) / sum(counts.values())
            return self._hint([*_candidates(column, texts, ())], share, unread)
        others = f"SELECT b.* FROM {self._landed.rows} AS b ANTI JOIN {rejects} AS r ON {same_row} LIMIT {_ROWS}"
        names = sql.names(self._landed.schema.names)
        rows = self._engine.stage(f"SELECT {names} FROM {rejected} AS r UNION ALL SELECT {names} FROM ({others}) AS o")
        sampled = sorted(filter(None, self._counted_texts(rows)))
        candidates = [*{json.dumps(keys): keys for keys in _candidates(column, texts, sampled) if keys}.values()]
        best, share = self._best(rows, candidates) if candidates else ([], 0)
        self._engine.drop(rows)
        return self._hint(best, share, unread) if best else None

    def _hint(self, best: Sequence[Keys], share: float, unread: int) -> Hint:
        spelling = best[0].keys() - _NOT_SPELLING
        is_undeclared = bool(spelling) and not any(getattr(self._column, key) for key in spelling)
        return Hint(self._shown, [*map(_as_yaml, best)], round(share * unread), share == 1, is_undeclared)

    def _counted_texts(self, rows: Relation) -> dict[str, int]:
        """Counts the rows with each text. One that is null, or too long to be a value, counts as empty."""
        kept = {key: getattr(self._column, key) for key in ("sql", "own_source", "null_values")}
        texts = self._read(rows, {"_text": Column(type="string").model_copy(update=kept)})
        text = f"CASE WHEN length(_text) <= {guesses.LONGEST} THEN _text ELSE '' END"
        return dict(self._engine.rows(f"SELECT {text}, count(*) FROM {texts} AS t GROUP BY 1"))

    def _best(self, rows: Relation, candidates: Sequence[Keys]) -> tuple[list[Keys], float]:
        """Returns the first keys that read the most and change no other value, any rival of theirs, and their share."""
        variants = {f"_try{at}": self._column.model_copy(update=keys) for at, keys in enumerate(candidates)}
        was_unread, pairs = self._is_unread("_was"), list(combinations(variants, 2))
        tests = {
            "unread": was_unread,
            **{f"gains{each}": f"{was_unread} AND NOT {self._is_unread(each)}" for each in variants},
            **{f"harms{each}": f"_was IS NOT NULL AND _was IS DISTINCT FROM {each}" for each in variants},
            **{first + second: f"{first} <> {second}" for first, second in pairs},
        }
        counted = ", ".join(f"count(CASE WHEN {test} THEN 1 END)" for test in tests.values())
        [found] = self._engine.rows(
            f"SELECT {counted} FROM {self._read(rows, {'_was': self._column, **variants})} AS t"
        )
        counts, keys = dict(zip(tests, found, strict=True)), dict(zip(variants, candidates, strict=True))
        gains = {each: counts[f"gains{each}"] for each in variants if not counts[f"harms{each}"]}
        if not (most := max(gains.values(), default=0)):
            return [], 0
        first, *equals = (each for each in gains if gains[each] == most)
        return [keys[first], *[keys[each] for each in equals if counts[first + each]][:1]], most / counts["unread"]

    def _read(self, rows: Relation, variants: Mapping[str, Column]) -> Relation:
        landed = replace(self._landed, rows=rows)
        return with_variants(self._engine, self._contract, landed, self._written_in, self._name, variants)

    def _is_unread(self, name: str) -> str:
        return f"({' OR '.join(self._engine.dialect.lists('_reasons', rule) for rule in _rules(name))})"


def _candidates(column: Column, rejected: Sequence[str], others: Sequence[str]) -> Iterator[Keys]:
    """Yields the keys to try, without those that the column has already. The simplest come first."""
    nulls = guesses.null_words(rejected)
    values = [text for text in rejected if text not in nulls]
    with_nulls = {"null_values": (*(column.null_values or ()), *nulls)} if nulls else {}
    spellings = [{}, *_spellings(column, values, [text for text in others if text not in nulls])] if values else [{}]
    for keys in spellings:
        changed = {key: tuple(value) if isinstance(value, list) else value for key, value in keys.items()}
        yield {
            key: value for key, value in changed.items() if key != "type" and value != getattr(column, key)
        } | with_nulls


def _spellings(column: Column, values: Sequence[str], others: Sequence[str]) -> Iterator[Keys]:
    if column.kind == "boolean":
        words = {value.lower() for value in values}
        known = {name: len(words & {*true, *false}) for name, (true, false) in locales.BOOLEANS.items()}
        # One letter says too little of a language.
        if any(len(word) > 1 or word == "j" for word in words) and any(known.values()):
            yield {"locale": max(known, key=known.__getitem__)}
    elif column.kind in NUMBERS:
        for guess in guesses.numbers([*values, *others], european=False):
            point = "," if guess.keys.get("thousands_separator") == "." else guess.keys.get("decimal_separator", ".")
            group = guess.keys.get("thousands_separator", column.thousands_separator and "")
            marks = {"decimal_separator": point, "thousands_separator": group}
            # A symbol beside the declared ones is another currency.
            symbols = {"symbols": guess.keys["symbols"]} if "symbols" in guess.keys and not column.symbols else {}
            yield from (symbols, symbols | marks)
    elif column.kind in TIMES:
        found = [*time_guesses.times([*values, *others]), *time_guesses.counted_times(values)]
        for guess in found:
            keys = guess.keys | ({"timezone": column.timezone} if column.timezone else {})
            formats = keys.get("formats")
            new = [each for each in formats if each not in column.formats] if isinstance(formats, list) else []
            if not any(are_rivals(ours, theirs) for ours in column.formats for theirs in new):
                yield keys | {"formats": (*column.formats, *new)}
            yield keys


def _as_yaml(keys: Keys) -> str:
    return ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
