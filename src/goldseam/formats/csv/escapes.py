r"""Escapes as MySQL and PostgreSQL write them: `\t`, `\\`, `\N`, and a backslash before a separator."""

import re

import pyarrow as pa
import pyarrow.compute as pc

NULL = "\\N"
AFTER_A_BACKSLASH = {
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "0": "\0",
    "b": "\b",
    "f": "\f",
    "v": "\v",
    "Z": "\x1a",
    "'": "'",
    '"': '"',
    "N": NULL,
}

# Valid text holds no surrogates, so they can stand in for escapes while a record is split.
_FIRST_STAND_IN = 0xD800


class Escapes:
    """The escapes of one dialect. One that has no meaning, such as `\\d`, stays as it is."""

    def __init__(self, escape: str, separators: str) -> None:
        """`separators` are the characters that would end a field or open a quote."""
        meanings = {mark: mark for mark in f"{escape}{separators}\r\n"} | (AFTER_A_BACKSLASH if escape == "\\" else {})
        self.escape = escape
        self._stand_ins = {escape + mark: chr(code) for code, mark in enumerate(meanings, _FIRST_STAND_IN)}
        self._as_sent = {ord(stand_in): pair for pair, stand_in in self._stand_ins.items()}
        self._as_meant = {code: meanings[pair[1]] for code, pair in self._as_sent.items()}
        self._null = self._stand_ins.get(NULL)
        self._pair = re.compile("|".join(map(re.escape, self._stand_ins)))
        self._separating = re.compile(b"|".join(re.escape((escape + mark).encode()) for mark in f"{separators}\r\n"))

    def masked(self, text: str) -> str:
        return self._pair.sub(lambda pair: self._stand_ins[pair[0]], text) if self.escape in text else text

    def as_sent(self, masked: str) -> str:
        return masked if masked.isascii() else masked.translate(self._as_sent)

    def value(self, masked: str | None) -> str | None:
        if masked is None or masked == self._null:
            return None
        return masked if masked.isascii() else masked.translate(self._as_meant)

    def may_hide_a_separator(self, block: bytes) -> bool:
        """Tells whether a reader that knows no escapes might split these lines in the wrong places."""
        return self._separating.search(block) is not None

    def values(self, cells: pa.Array) -> pa.Array:
        """Resolves the escapes in a column that such a reader has split."""
        if self._null:
            cells = pc.if_else(pc.equal(cells, NULL), None, cells)
        is_escaped = pc.match_substring(cells, self.escape).fill_null(False)
        resolved = [self.value(self.masked(cell)) for cell in cells.filter(is_escaped).to_pylist()]
        return pc.replace_with_mask(cells, is_escaped, pa.array(resolved, pa.string()))
