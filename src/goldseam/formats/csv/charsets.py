"""Works out a text file's encoding."""

import codecs
import re
from collections.abc import Iterable

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Statistical detectors confuse the Latin code pages when few letters are accented, as is usual in a table.
# So those are told apart by whether the letters belong to one language.
_WESTERN = ("äöüßé", "àâæçéèêëîïôœùûü", "áéíñóúü", "áàâãçéêíóôõú", "àçèéíïòóúü", "àèéìòù", "åäæéöø", "áæðéíóöúýþ")
_CENTRAL = ("áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "ąćęłńóśźż", "áéíóöőúüű", "čćđšž", "ăâîşţ")
_LATIN = {
    "cp1252": _WESTERN,
    "cp1250": _CENTRAL,
    "iso8859-2": _CENTRAL,
    "cp1254": ("âçğıİîöşûü",),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž"),
    "mac-roman": _WESTERN,
    "cp850": _WESTERN,
}
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp932", "euc_jp", "gb18030", "cp950", "cp949"]
_PUNCTUATION = "\xa0\xad\xb4\u2018\u2019\u201c\u201d\u201e\u2013\u2014…·«»®™°ºª"
_SYMBOLS = "€£¥¢§©±²³µ¼½¾\xd7÷•‰¡¿"
_ENOUGH_LINES = 500
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")


def marked_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None)


def unmarked_utf16(head: bytes) -> str | None:
    """UTF-16 shows in the zero byte that comes with each digit, delimiter and line end."""
    if head.count(0) < 2:
        return None
    texts = {encoding: head.decode(encoding, "ignore") for encoding in ("utf-16-le", "utf-16-be")}
    plain = {encoding: len(re.findall(r"[\t\r\n -~]", text)) for encoding, text in texts.items()}
    best = max(plain, key=plain.__getitem__)
    has_its_lines = texts[best].count("\n") * 2 > head.count(b"\n") > 0
    return best if plain[best] > len(texts[best]) * (0.02 if has_its_lines else 0.5) else None


def guess_code_page(blocks: Iterable[bytes]) -> str | None:
    """For a file that is not valid UTF-8. None where much of it is, since any one code page would garble that part."""
    foreign: list[bytes] = []
    valid = 0
    for line in (line for block in blocks if not block.isascii() for line in block.splitlines() if not line.isascii()):
        if is_utf8(line):
            valid += 1
        elif first := _HIGH_BYTE.search(line):
            foreign.append(line[max(first.start() - 20, 0) :][:2000])
        if valid + len(foreign) == _ENOUGH_LINES:
            break
    return None if valid * 3 >= len(foreign) else _likeliest(b"\n".join(foreign))


def is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _likeliest(sample: bytes) -> str:
    scores = {encoding: _plausibility(sample[:20_000], encoding) for encoding in _LATIN}
    latin = max(scores, key=scores.__getitem__)
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", sample))) / len(_HIGH_BYTE.findall(sample))
    if scores[latin] < 0.5 or (in_runs > 0.5 and len(set(_HIGH_BYTE.findall(sample))) > 3):
        from charset_normalizer import from_bytes

        if match := from_bytes(sample, cp_isolation=_OTHER_SCRIPTS).best():
            return match.encoding
    return latin


def _plausibility(sample: bytes, encoding: str) -> float:
    """The share of the non-ASCII characters that could stand where they do, in the language that suits them best."""
    try:
        text = f" {sample.decode(encoding)} "
    except UnicodeDecodeError:
        return -1
    places = [text[match.start() - 1 : match.end() + 1] for match in re.finditer(r"[^\x00-\x7f]", text)]
    letters = [letter for before, letter, _ in map(tuple, places) if not (letter.isupper() and before.islower())]
    signs = sum(
        sign in _PUNCTUATION or (sign in _SYMBOLS and not (before.isalpha() and after.isalpha()))
        for before, sign, after in map(tuple, places)
    )
    alphabets = [set(alphabet + alphabet.upper()) for alphabet in _LATIN[encoding]]
    best = max(sum(letter in alphabet for letter in letters) for alphabet in alphabets)
    if encoding == "cp1252":
        # By far the commonest, and a list of names mixes its languages.
        known = set().union(*alphabets)
        mixed = sum(letter in known for letter in letters)
        is_short = len({letter.lower() for letter in letters}) < 4
        return (signs + (mixed if is_short else (best + mixed) / 2)) / len(places)
    return (signs + best) / len(places)
