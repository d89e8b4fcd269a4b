"""Notices when a column that is chosen by its place among twins, as by `from: margin_2`, has become another."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from goldseam.batch import Header
from goldseam.codes import LoadError
from goldseam.codes.doubts import Doubt
from goldseam.config.contract import Contract
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind, exact_source


def twin_doubts(
    contract: Contract, headers: Iterable[Header], earlier: Callable[[], Iterable[Header]] = tuple
) -> Iterator[Doubt]:
    """Doubts each column whose place has had several spellings. `earlier` is called only if some place is read."""
    if not (read := _read_by_place(contract, headers)):
        return
    before = _read_by_place(contract, earlier())
    for name, spellings in read.items():
        if len(found := sorted(spellings | before.get(name, set()))) > 1:
            choices = " or ".join(f"`{exact_source(written)}`" for written in found)
            yield Doubt(
                f"The column {name} is read by its place, which files have given to different columns. "
                f"Choose with {choices}, and rebuild."
            )


def _read_by_place(contract: Contract, headers: Iterable[Header]) -> dict[str, set[str]]:
    """Returns the spellings of the twins, and names of symbols only, that each contract column reads by their place."""
    found: dict[str, set[str]] = {}
    for header in set(headers):
        names = [*map(normalize, header)]
        if all(names) and len(set(names)) == len(names):
            continue
        sent = zip(column_names(header), header, names, strict=True)
        twins = {
            bronze: written for bronze, written, name in sent if written.strip() and (not name or names.count(name) > 1)
        }
        for name, column in contract.columns.items():
            # An earlier header may not fit today's contract.
            with suppress(LoadError):
                for each in bind(contract.model_copy(update={"columns": {name: column}}), [header]).get(name, ()):
                    written = twins.get(each.column)
                    if written and not any(source.startswith(f'"{written}"') for source in column.sources):
                        found.setdefault(name, set()).add(written)
    return found
