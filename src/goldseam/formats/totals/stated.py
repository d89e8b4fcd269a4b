"""Makes the record of what a sender states, and the error for totals that are missing or wrong."""

import re
from collections.abc import Mapping

from goldseam.codes import Code, LoadError
from goldseam.config.totals import Totals
from goldseam.formats.base import Stated


def stated(totals: Totals, origin: str, figures: Mapping[str, str], place: int = 0) -> Stated:
    """Makes the record from the text of each of `totals.fields`."""
    rows = None
    if totals.rows:
        if not (count := re.fullmatch(r"\+?(\d{1,3}(?:\D\d{3})+|\d{1,30})(?:\.00?)?", figures[totals.rows])):
            raise missing(f"The field {totals.rows} of {origin} is no number of rows.")
        rows = int(re.sub(r"\D", "", count[1]))
    return Stated(origin, rows, tuple((column, figures[field]) for column, field in totals.sums.items()), place)


def missing(message: str) -> LoadError:
    return LoadError(Code.RAW_TOTALS, f"{message} Nothing has landed.")
