"""Translates regular expressions between RE2, which DuckDB runs, and Java's, which Spark runs.

The two share most of their syntax and differ quietly in `$`, `.`, `\\s`, `\\b`, classes and case folding.
"""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.engines.base import Cause, EngineError, UntranslatableError

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)"
_MEMBER = re.compile(rf"\[:\^?[a-z]+:\]|{_ESCAPE}|.", re.S)
_TOKEN = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|{_ESCAPE}|[^\]])*+\]"
    r"|\(\?P?<\w+>|\(\?[a-zA-Z-]*[:)]|(?:[*+?]|\{\d+(?:,\d*)?\})\??|.",
    re.S,
)
_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7F",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1F\x7F",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_RE2_ESCAPES = {
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\v": r"\x0B",
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
_JAVA_ESCAPES = {r"\s": "[:space:]", r"\S": "[:^space:]"} | {rf"\p{{{name.title()}}}": f"[:{name}:]" for name in _POSIX}
_JAVA_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"


def _re2_fault(pattern: str) -> str | None:
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid as error:
        return str(error)
    return None


def to_java(pattern: str) -> str:
    if fault := _re2_fault(pattern):
        raise EngineError(Cause.SQL, fault)
    return _rewritten(pattern, _java_token)


def to_re2(pattern: str, *, only_tests: bool) -> str:
    """Translates Java's pattern. With `only_tests` nothing uses the match, so `$` may take in a last line end."""

    def token(text: str, flags: set[str]) -> str:
        if text == "$" and only_tests and "m" not in flags:
            return rf"(?:\r\n|[{_JAVA_LINE_ENDS}])?\z"
        return _re2_token(text, flags)

    written = _rewritten(pattern, token)
    if fault := _re2_fault(written):
        raise UntranslatableError(f"DuckDB cannot run the regular expression '{pattern}'. {fault}")
    return written


def java_template(replacement: str) -> str:
    r"""Rewrites `\1` as `$1`. A digit after it is escaped, or Java would take it for part of the group's number."""

    def piece(match: re.Match[str]) -> str:
        return f"${match[1]}" if match[1] else "\\" + match[0][-1]

    return re.sub(r"\\(\d)|\\\\|[\\$]|(?<=\\\d)\d", piece, replacement)


def re2_template(replacement: str) -> str:
    def piece(match: re.Match[str]) -> str:
        return f"\\{match[1]}" if match[1] else match[2].replace("\\", "\\\\")

    return re.sub(r"\$(\d)|\\(.)", piece, replacement, flags=re.S)


def _rewritten(pattern: str, rewrite: Callable[[str, set[str]], str]) -> str:
    """Rewrites each token of a pattern, given the flags that hold at its place."""
    scopes: list[set[str]] = [set()]
    pieces = []
    for token in _TOKEN.findall(pattern):
        if token == ")" and len(scopes) > 1:
            scopes.pop()
        elif token[0] == "(" and token[-1] != ")":
            scopes.append(set(scopes[-1]))
        if switch := re.fullmatch(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)[:)]", token):
            scopes[-1] = (scopes[-1] | set(switch[1])) - set(switch[2])
        pieces.append(rewrite(token, scopes[-1]))
    return "".join(pieces)


def _java_token(token: str, flags: set[str]) -> str:
    if token.startswith(r"\Q"):
        return token.removesuffix(r"\E") + r"\E"
    if token[0] == "\\":
        return _java_escape(token)
    if token[0] == "[":
        return _java_class(token)
    if token.startswith("(?"):
        folding = "(?iu" if "i" in flags else "(?-iu"
        return "(" if token[-1] == ">" else folding + token[-1]
    if token[0] in "*+?{" and token != "{" and "U" in flags:
        return token[:-1] if len(token) > 1 and token[-1] == "?" else token + "?"
    plain = {".": "(?s:.)" if "s" in flags else r"[^\n]", "{": r"\{"}
    plain |= {"^": r"(?<![^\n])", "$": r"(?![^\n])"} if "m" in flags else {"$": r"\z"}
    return plain.get(token, token)


def _java_escape(token: str) -> str:
    if token == r"\C":
        raise UntranslatableError(r"Spark's regular expressions have no \C.")
    if token[1] in "01234567":
        return rf"\x{{{int(token[1:], 8):x}}}"
    if token[1] in "pP":
        name = token[2:].strip("{}")
        is_negated = (token[1] == "P") != name.startswith("^")
        name = name.lstrip("^")
        return rf"\{'P' if is_negated else 'p'}{{{'all' if name == 'Any' else 'Is' + name}}}"
    return _RE2_ESCAPES.get(token, token)


def _java_class(token: str) -> str:
    start = 2 if token[1] == "^" else 1
    members = []
    for member in _MEMBER.findall(token[start:-1]):
        if member.startswith("[:"):
            members.append(f"[{'^' if member[2] == '^' else ''}{_POSIX[member.strip('[:^]')]}]")
        elif member[0] == "\\":
            members.append(_java_escape(member))
        else:
            # Java nests and intersects classes, and has no range that starts at a class.
            follows_class = bool(members) and members[-1][0] == "["
            members.append("\\" + member if member in "[]&^" or (member == "-" and follows_class) else member)
    return f"{token[:start]}{''.join(members)}]"


def _re2_token(token: str, flags: set[str]) -> str:
    if token[0] == "[":
        members = _MEMBER.findall(token[1:-1])
        if "&&" in token or any(member[0] == "[" or member == r"\v" for member in members):
            raise UntranslatableError(f"DuckDB's regular expressions would read {token} differently.")
        return f"[{''.join(_JAVA_ESCAPES.get(member, member) for member in members)}]"
    if token == r"\v" or "U" in flags:
        raise UntranslatableError(f"DuckDB's regular expressions would read {token} differently.")
    if token == "." and "s" not in flags:
        return f"[^{_JAVA_LINE_ENDS}]"
    return f"[{_JAVA_ESCAPES[token]}]" if token in _JAVA_ESCAPES else token
