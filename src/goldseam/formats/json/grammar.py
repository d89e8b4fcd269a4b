"""Patterns that prove JSON values valid. They match nothing that the decoder refuses, but not all that it takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goldseam.formats.values.buffers import Mask, mask_of, taken

_HEX = "[0-9a-fA-F]"
UNICODE = rf"u(?:[0-9a-cefA-CEF]{_HEX}|[dD][0-7]|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}}"
"""An escape after its backslash. Half of a surrogate pair is left out, since UTF-8 cannot store it."""
CHARACTERS = rf'(?:[^"\\\x00-\x1f]|\\(?:["\\/bfnrt]|{UNICODE}))*'
"""A string between its quotes."""
BARE = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|NaN|-?Infinity"

_BLANK = r"[ \t\n]*"
_PLAIN = f'"{CHARACTERS}"|{BARE}'
_KEY = f'"{CHARACTERS}"{_BLANK}:{_BLANK}'
# A value with no items, after the brackets and keys that open before it, and with the brackets that close after it.
_LEAF = rf"(?:[\[{{]{_BLANK}|{_KEY})*(?:{_PLAIN}|\[{_BLANK}\]|\{{{_BLANK}\}}){_BLANK}(?:[\]}}]{_BLANK})*"
# These patterns double with each level, and are compiled for each block. The larger is tried only where it is needed.
_LEVELS = (3, 8)


def matches(texts: pa.Array, pattern: str) -> Mask:
    return mask_of(pc.match_substring_regex(texts.view(pa.binary()), f"^(?:{pattern})$"))


def are_nested_values(texts: pa.Array) -> Mask:
    """Tells which texts are valid objects or lists: their tokens and commas are right, and so is their nesting."""
    is_nested = np.zeros(len(texts), bool)
    for levels in _LEVELS:
        if len(unproved := np.flatnonzero(~is_nested)):
            is_nested[unproved] = matches(taken(texts, unproved), _nesting(levels))
    return is_nested & matches(texts, f"{_LEAF}(?:,{_BLANK}{_LEAF})*")


def _nesting(levels: int) -> str:
    """Returns a pattern for brackets that pair up, with a key for each value in an object and none in a list."""
    string = r'"(?:[^"\\]|\\.)*"'
    value = rf"{string}|[-+.\w]+" + (f"|{_nesting(levels - 1)}" if levels > 1 else "")
    item = rf"(?:{value})[ \t\n,]*"
    return rf"\[{_BLANK}(?:{item})*\]|\{{{_BLANK}(?:{string}{_BLANK}:{_BLANK}{item})*\}}"
