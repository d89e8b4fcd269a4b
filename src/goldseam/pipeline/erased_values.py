"""The list of erased values, as keyed hashes. The lake and the state store each have it, so either may be restored.

A value is hashed as a token: `text:` and its text, or `number:` and its plainest spelling.
"""

import hashlib
import json
import re
import secrets
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from itertools import accumulate
from urllib.parse import unquote

from goldseam.codes import Code, LoadError
from goldseam.config.secrets import MASK
from goldseam.lake.lake import Lake
from goldseam.lake.table import storage_errors
from goldseam.state.erasures import Erasure, Hashes, erasures, hashes
from goldseam.state.store import Store

FOLDER = "_goldseam/erasures"
DISTINCTIVE = 5
"""A shorter value is not looked for where it could as well be something else."""

_NUMBER = re.compile(r"(?:(-)|\+)?0*([0-9]+)(?:\.([0-9]*?)0*)?")
# Each match is one piece of a text, and a value is made of whole pieces. So 7 is not found in the field 7.50.
_FIELDS = re.compile(r"\w+(?:[.@+'-]\w+)*|.", re.S)
_WORDS = re.compile(r"[^\W_]+|.", re.S)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


class ErasedValues:
    """Tells whether a value is on the list. It is false if the list is empty."""

    def __init__(self, listed: Sequence[Hashes], erasure_key: str | None) -> None:
        self.listed, self._erasure_key = listed, erasure_key
        self.subjects = {each.subject for each in listed}
        self.keys = list(dict.fromkeys(_key_of(each, erasure_key) for each in reversed(listed)))
        """That of the newest erasure comes first. There are several only if `erasure_key` was set later."""
        self.digests = {digest for each in listed for digest in each.digests}
        self._lengths = sorted({length for each in listed for length in each.lengths})

    def __bool__(self) -> bool:
        return bool(self.digests)

    def of(self, subject: str) -> "ErasedValues":
        return ErasedValues([each for each in self.listed if each.subject == subject], self._erasure_key)

    def with_values(self, erasure_id: str, subject: str, values: Collection[str]) -> "ErasedValues":
        """Returns the list with the hashes of one more erasure at its end."""
        salt = self.listed[0].salt if self.listed else secrets.token_hex(16)
        new = Hashes(erasure_id, subject, salt, _check(salt, self._erasure_key))
        key, texts = _key_of(new, self._erasure_key), {text for value in values for text in _spellings(value)}
        digests = sorted({_digest(key, subject, token) for text in texts for token in _tokens(text)})
        new = replace(new, digests=digests, lengths=sorted({*map(len, texts)}))
        return ErasedValues([*self.listed, new], self._erasure_key)

    def digests_of(self, value: str) -> set[str]:
        """Returns the listed digests that stand for a value."""
        tokens = [token for text in _spellings(value) for token in _tokens(text)]
        found = (_digest(key, subject, token) for key in self.keys for subject in self.subjects for token in tokens)
        return self.digests.intersection(found)

    def versions_in(self, table: str) -> dict[str, str]:
        """Returns the digests of erased keys' other values, each with the last batch in which it is kept out."""
        found = ((each.until[table], digest) for each in self.listed for digest in each.versions.get(table, ()))
        return {digest: until for until, digest in sorted(found)}

    def in_row(self, text: str) -> set[str]:
        """Returns the digests of the values among the fields of a row's text, in CSV or JSON."""
        unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text).replace('""', '"')
        texts = {text, unescaped, unescaped.lower(), unescaped.upper()}
        found = {each[start:end] for each in texts for start, end in self._spans(each, _FIELDS, 1)}
        found.update(filter(_NUMBER.fullmatch, _FIELDS.findall(text)))
        return {digest for value in found for digest in self.digests_of(value)}

    def masked(self, text: str) -> str:
        """Returns a message or a name without the values in it, also those that a folder's name escapes."""
        plain = unquote(text)
        return masked if (masked := self._masked(plain)) != plain else text if plain == text else self._masked(text)

    def _masked(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in self._spans(text, _WORDS, DISTINCTIVE):
            if end > done and self.digests_of(text[start:end]):
                pieces += [text[done:start], MASK] if start >= done else []
                done = end
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str, pieces: re.Pattern[str], shortest: int) -> Iterator[tuple[int, int]]:
        edges = dict.fromkeys(accumulate(map(len, pieces.findall(text)), initial=0))
        lengths = [length for length in self._lengths if length >= shortest]
        return ((start, start + length) for start in edges for length in lengths if start + length in edges)


def _spellings(value: str) -> Iterable[str]:
    """An accented letter may be one character or two."""
    return [value] if value.isascii() else {value, *(unicodedata.normalize(form, value) for form in ("NFC", "NFD"))}


def _tokens(text: str) -> list[str]:
    if not (number := _NUMBER.fullmatch(text)):
        return [f"text:{text}"]
    sign, whole, fraction = number.groups("")
    return [
        f"text:{re.sub(r'^([0-9]+)[.]0$', lambda found: found[1], text)}",
        f"number:{sign}{whole}{'.' if fraction else ''}{fraction}",
    ]


def _digest(key: str, subject: str, token: str) -> str:
    return hashlib.sha256(f"{key}{subject}:{token}".encode(errors="replace")).hexdigest()


def _check(salt: str, erasure_key: str | None) -> str | None:
    return _digest(erasure_key, salt, "check")[:16] if erasure_key else None


def _key_of(listed: Hashes, erasure_key: str | None) -> str:
    if listed.key_check is None:
        return listed.salt
    if not erasure_key or _check(listed.salt, erasure_key) != listed.key_check:
        raise LoadError(
            Code.OPS_ERASURE,
            f"The erasure {listed.erasure_id} was made with an `erasure_key` that goldseam.yml no longer gives, so its "
            "values cannot be kept out. Set that key again.",
        )
    return _digest(erasure_key, listed.salt, "key")


def erase_again(subject: str) -> str:
    return f'goldseam erase {subject} --again --reason "finish earlier erasures"'


def read_list(lake: Lake, store: Store) -> list[Hashes]:
    """Returns the hashes of every erasure that the store or the lake knows, oldest first."""
    with store.reading() as connection:
        known = {each.erasure_id: each for each in hashes.find(connection)}
    known |= {name: _read(lake, name)[1] for name in _ids_in(lake) - known.keys()}
    return [known[name] for name in sorted(known)]


def save(lake: Lake, store: Store, erasure: Erasure, its: Hashes) -> None:
    with storage_errors("The list of erasures"):
        content = {"format": 1, "erasure": asdict(erasure), "hashes": asdict(its)}
        lake.folder.write(_path(erasure.erasure_id), json.dumps(content, default=datetime.isoformat).encode())
    with store.writing() as connection:
        erasures.save(connection, erasure)
        hashes.save(connection, its)


def reconcile(lake: Lake, store: Store) -> set[str]:
    """Gives the lake and the store each other's erasures. Returns the subjects of those that the lake lacked."""
    with store.reading() as connection:
        known = list(zip(erasures.find(connection), hashes.find(connection), strict=True))
    in_lake = _ids_in(lake)
    lacking = [(erasure, its) for erasure, its in known if erasure.erasure_id not in in_lake]
    # The lake is from before them, so they are to be done again.
    lacking = [(replace(erasure, finished_at=None), its) for erasure, its in lacking]
    unknown = [_read(lake, name) for name in in_lake - {erasure.erasure_id for erasure, _ in known}]
    for erasure, its in (*lacking, *unknown):
        save(lake, store, erasure, its)
    return {erasure.subject for erasure, _ in lacking}


def _path(erasure_id: str) -> str:
    return f"{FOLDER}/{erasure_id}.json"


def _ids_in(lake: Lake) -> set[str]:
    with storage_errors("The list of erasures"):
        names = [entry.path.rpartition("/")[2] for entry in lake.folder.walk(FOLDER)]
    return {name.removesuffix(".json") for name in names if name.endswith(".json") and not name.startswith(".")}


def _read(lake: Lake, erasure_id: str) -> tuple[Erasure, Hashes]:
    with storage_errors("The list of erasures"):
        content = lake.folder.read(_path(erasure_id))
    try:
        stored = json.loads(content)
        erasure = stored["erasure"]
        times = {name: erasure[name] and datetime.fromisoformat(erasure[name]) for name in ("erased_at", "finished_at")}
        return Erasure(**erasure | times), Hashes(**stored["hashes"])
    except (ValueError, KeyError, TypeError) as error:
        message = f"The lake's file {_path(erasure_id)} is damaged, so its values cannot be kept out. Restore it."
        raise LoadError(Code.OPS_ERASURE, message) from error
