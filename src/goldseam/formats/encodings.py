"""Works out the encoding of text, whatever its format and wherever it came from."""

import codecs
import re
from collections.abc import Iterable, Sequence
from itertools import islice

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNICODE = ("utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be")
# The commonest comes first, and wins a tie.
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1254", "cp1257", "cp1251", "koi8_r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc_jp", "gb18030", "cp950", "cp949"),
)
_SAMPLE_LINES = 500
_EXCERPT = re.compile(rb".{0,20}[\x80-\xff].{0,2000}")


def evident_encoding(head: bytes, declared: str | None) -> str | None:
    """Returns the encoding of a byte order mark, or else the declared one, or else the one that zero bytes show."""
    if marked := next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None):
        return marked
    # UTF-16 has a zero byte with each digit, delimiter and line end.
    if declared in (None, "utf-16", "utf-32") and head.count(0) > max(head.count(b"\n"), 1):
        wide = _likeliest(head, _UNICODE)
        return declared if wide in (None, "utf-8") else wide
    return declared


def guess_code_page(head: bytes, blocks: Iterable[bytes]) -> str | None:
    """Guesses for text that is not valid UTF-8. Returns None where much of it is: a code page would garble that."""
    lines = (line for block in blocks if not block.isascii() for line in block.splitlines() if not line.isascii())
    sample = [None if is_utf8(line) else _EXCERPT.search(line) for line in islice(lines, _SAMPLE_LINES)]
    foreign = [excerpt[0] for excerpt in sample if excerpt]
    is_mixed = (len(sample) - len(foreign)) * 3 >= len(foreign)
    # With no plain text beside it, a lone currency sign looks like noise, and loses to a Cyrillic letter.
    plain = [line for line in head[:256].splitlines() if line.isascii()]
    return None if is_mixed else _likeliest(b"\n".join([*plain, *foreign]), _CODE_PAGES)


def guess_note(name: str, encoding: str) -> str:
    return f"{name} is not UTF-8, and was read as {encoding}. To be sure, set `read: {{encoding: {encoding}}}`."


def is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _likeliest(sample: bytes, candidates: Sequence[str]) -> str | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(candidates), preemptive_behaviour=False)
    ranked = [(match, name) for name in candidates for match in matches if name in match.could_be_from_charset]
    return codecs.lookup(min(ranked, key=lambda each: each[0])[1]).name if ranked else None
