"""Parses text to booleans."""

from goldseam.config import locales
from goldseam.config.contract import Column
from goldseam.contracts.parse.steps import Parsed, first_of
from goldseam.engines.dialect import Dialect

ENGLISH = (("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0"))


def parse_boolean(sql: Dialect, text: str, column: Column) -> Parsed:
    """Reads the declared words of each side, or else the usual ones. `true` and `false` are what typed values give."""
    local = locales.boolean_words(column.locale) if column.locale else ((), ())
    declared, usual = [], []
    sides = zip(("TRUE", "FALSE"), (column.true_values, column.false_values), local, ENGLISH, strict=True)
    for truth, words, own, english in sides:
        if words:
            # The engine folds both sides, since Python's lower case differs for some letters.
            listed = ", ".join(f"lower({sql.text(word.strip())})" for word in words)
            declared.append((f"lower({text}) IN ({listed})", truth))
        usual.append((sql.is_in(f"lower({text})", english[:1] if words else (*own, *english)), truth))
    return Parsed(first_of([*declared, *usual]))
