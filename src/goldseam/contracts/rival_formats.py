"""Finds the times that loaded although two of their column's `formats` read them differently, as with `03/04/2026`."""

from collections.abc import Iterator
from itertools import combinations

from goldseam.codes.doubts import Doubt
from goldseam.config.contract import Contract
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.times import are_rivals
from goldseam.contracts.spelling import files_showing
from goldseam.contracts.texts import with_variants
from goldseam.contracts.verdict import named_files
from goldseam.engines.base import Engine

_SIGNS = {
    "differ": "_first <> _second",
    "only_first": "_first IS NOT NULL AND _second IS NULL",
    "only_second": "_first IS NULL AND _second IS NOT NULL",
}


def format_doubts(engine: Engine, contract: Contract, landed: Landed, written_in: str) -> Iterator[Doubt]:
    """Doubts each file with such a time, unless its other values show the earlier format and never the later."""
    for name, column in contract.columns.items():
        for first, second in combinations(column.formats, 2):
            if not are_rivals(first, second):
                continue
            alone = {
                alias: column.model_copy(update={"formats": (pattern,)})
                for alias, pattern in (("_first", first), ("_second", second))
            }
            shown = files_showing(engine, with_variants(engine, contract, landed, written_in, name, alone), _SIGNS)
            settled = set(shown.get("only_first", ())).difference(shown.get("only_second", ()))
            if files := [file for file in shown.get("differ", ()) if file not in settled]:
                yield Doubt(
                    f'In {named_files(files)}, values of {name} were read as "{first}", but fit "{second}" too. '
                    "Keep only the right one in its `formats`, and replay the batch."
                )
