"""The wording of counts, lists and commands that all messages share."""

import re
from collections.abc import Iterable

_SAMPLES_LEAD = " For example: "
# A channel may have cut the message short.
_SAMPLES = re.compile(rf"{_SAMPLES_LEAD}(?:\{{[^{{}}]*\}}?,? ?)+\.?")


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(names: Iterable[object], most: int = 3) -> str:
    """Joins the first `most` names with commas, and says how many more there are."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def run_hint(command: str | None) -> str:
    """Returns the ending that shows a message's next command. It comes last, so that it is easy to copy."""
    return f" Run: {command}" if command else ""


def as_sample(*rows: str) -> str:
    """Returns a sentence, with a space before it, that shows texts which hold rows' values."""
    shown = ("{" + row.replace("{", "(").replace("}", ")") + "}" for row in rows)
    return f"{_SAMPLES_LEAD}{', '.join(shown)}." if rows else ""


def without_samples(message: str) -> str:
    """Returns a message with no row in it, for where one must not stay."""
    return _SAMPLES.sub("", message)
