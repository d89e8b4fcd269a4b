"""Drafts a table's contract from its sample: the columns, the key, and how rows are written."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.config.contract import Contract
from goldseam.config.names import column_names, normalize
from goldseam.onboarding.files.columns import Guess, guess_columns
from goldseam.onboarding.files.outline import Outline
from goldseam.onboarding.files.sampling import Sample
from goldseam.onboarding.yaml_text import comment, flow

_QUESTION = re.compile(r"(?i)q\d+(?:[_.]\w+)?|.*\?")
_KEY_WORDS = ("id", "key", "uuid", "guid", "code", "no", "nr", "number", "sku", "#")


@dataclass(frozen=True)
class DraftContract:
    outline: Outline
    sample: Sample
    columns: dict[str, Guess]
    key: int | None
    """The place in the header of the column that identifies a row."""

    def lines(self) -> Iterator[str]:
        yield self._writing()
        if self.key is not None and self.outline.keys.get("format") == "delta":
            yield "deletes: missing"
        share = self.sample.malformed / max(self.sample.malformed + self.sample.count, 1)
        if share > Contract.model_fields["max_reject_ratio"].default:
            why = "AMBIGUOUS: raised for the sample's malformed rows. Remove it once they are mended"
            yield f"max_reject_ratio: {math.ceil(share * 100) / 100}  {comment(why)}"
        nulls = [guess.keys.get("null_values") for guess in self.columns.values()]
        is_shared = len(nulls) > 1 and nulls[0] and all(each == nulls[0] for each in nulls)
        if is_shared:
            yield f"null_values: {flow(nulls[0])}"
        yield "columns:"
        for name, guess in self.columns.items():
            keys = {key: value for key, value in guess.keys.items() if not (is_shared and key == "null_values")}
            line = f"  {flow(name)}: {flow(keys if len(keys) > 1 else keys['type'])}"
            yield f"{line}  {comment(guess.comment)}" if guess.comment else line
        if self.sample.parts > 1 and not self.sample.from_folders:
            yield f"  # origin: {{type: string, from: _source_file}}  {comment('which file or sheet a row came from')}"

    def _writing(self) -> str:
        if self.key is not None:
            key = flow([column_names(self.sample.header)[self.key]])
            if self.outline.keys.get("mode"):
                why = "AMBIGUOUS: a later file's row takes the place of one with its key, and none is deleted"
                return f"key: {key}  {comment(f'{why}. For whole tables, use a {{date}} path and `deletes: missing`')}"
            return f"key: {key}  # guessed: it is filled and distinct in every row"
        if self.outline.keys.get("mode"):
            advice = "If each holds the whole table, write `replace`; if rows come again, declare a `key`"
            return f"write: append  {comment(f'AMBIGUOUS: each file is taken to add rows. {advice}')}"
        # Appending would add the same file's rows again on each new day.
        return "write: replace  # no key was evident. `key: [column]` merges files instead, and `append` keeps all"


def draft_contract(outline: Outline, sample: Sample) -> DraftContract:
    guesses = _guesses(sample)
    names, sent = column_names(sample.header), Counter(map(normalize, sample.header))
    columns: dict[str, Guess] = {}
    for place, (name, guess) in enumerate(zip(names, guesses, strict=True)):
        # The borders of a drawn table give columns with neither a name nor a value.
        if sample.header[place].strip() or not any(sample.header) or sample.examples(place):
            keys = {"from": f"{name}_1"} if sent[name] > 1 else {}
            own = _fields(sample, place, name, {*names, *columns}) or {name: replace(guess, keys=guess.keys | keys)}
            columns |= {name: _perhaps_absent(each) if place in sample.lacked else each for name, each in own.items()}
    return DraftContract(outline, sample, columns, _key(outline, sample, names, guesses))


def _guesses(sample: Sample) -> list[Guess]:
    guesses = guess_columns(sample)
    for place, title in enumerate(sample.header):
        if guesses[place].keys["type"] == "boolean" and not sample.is_typed and _QUESTION.fullmatch(title):
            guesses[place] = Guess(comment="a survey's question, which may have more answers than yes and no")
    # Folders give text, even to files that have types.
    places = [at for at in sample.from_folders if sample.is_typed and sample.schema.field(at).type == pa.string()]
    if places and sample.format != "delta":
        given = replace(sample.of({sample.header[at]: f"c{at}" for at in places}), is_typed=False)
        for place, guess in zip(places, guess_columns(given), strict=True):
            guesses[place] = guess
    return guesses


def _perhaps_absent(guess: Guess) -> Guess:
    return replace(guess, keys=guess.keys | {"may_be_absent": True}, comment=guess.comment or "not always sent")


def _fields(sample: Sample, place: int, name: str, taken: set[str]) -> dict[str, Guess]:
    """Returns a column for each field of a struct, under the field's own name where that is free."""
    kind = sample.schema.field(place).type
    paths = list(_leaves(kind)) if pa.types.is_struct(kind) else []
    if not paths or not all(re.fullmatch(r"[^\W_]\w*", step) for path in paths for step in path):
        return {}
    quoted = {
        ".".join((name, *path)): ".".join((f"c{place}", *map(sample.engine.dialect.name, path))) for path in paths
    }
    own = [normalize(path[-1]) for path in paths]
    are_free = len(set(own)) == len(own) and taken.isdisjoint(own)
    guesses = guess_columns(sample.of(quoted))
    return {
        leaf if are_free else normalize(source): replace(guess, keys=guess.keys | {"from": source})
        for leaf, source, guess in zip(own, quoted, guesses, strict=True)
    }


def _leaves(kind: pa.DataType) -> Iterator[tuple[str, ...]]:
    if not pa.types.is_struct(kind):
        yield ()
        return
    for field in kind:
        yield from ((field.name, *path) for path in _leaves(field.type))


def _key(outline: Outline, sample: Sample, names: Sequence[str], columns: Sequence[Guess]) -> int | None:
    """Finds a unique column that is named as this table's own key. A wrong key would merge distinct rows."""
    own = ("id", "uuid", f"{outline.name.removesuffix('s')}_id")
    if "parent" in outline.keys or (sample.from_folders and sample.format != "delta"):
        # What is distinct in a sample may be so only within each list or partition.
        return None
    for place, (name, guess) in enumerate(zip(names, columns, strict=True)):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|#", sample.header[place]) or [""]
        is_named = name in own or (place == 0 and words[-1].lower() in _KEY_WORDS)
        is_plain = guess.keys["type"] in ("string", "long", "int") and guess.keys.keys() <= {"type", "null_values"}
        if is_named and is_plain and sample.count > 1 and sample.is_unique(place):
            nulls = guess.keys.get("null_values")
            if not (isinstance(nulls, list) and set(nulls) & set(sample.examples(place))):
                return place
    return None
