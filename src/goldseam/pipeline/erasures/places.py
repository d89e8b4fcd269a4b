"""The columns of bronze in which a subject's value may stand, beside the one that the contract reads today."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from goldseam.batch import SentFile
from goldseam.codes import LoadError
from goldseam.config.contract import Contract, holders_of
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind


@dataclass
class Places:
    """Where else one column may be, each with the files for which that holds."""

    names: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """As `from:` would write them. They are read in the column's type."""
    guesses: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Bronze's columns that may hold something else, so only a distinctive text counts."""
    before: list[str] = field(default_factory=list)
    """Its names in an event's row before. The contract reads that row only for a delete."""
    unplaced: list[str] = field(default_factory=list)
    """The files that have it under no known name."""


def other_places(
    contract: Contract, name: str, files: Mapping[str, SentFile], lacking: Collection[str], former: Collection[str]
) -> Places:
    """`lacking` are the files in which the contract finds no such column, and `former` the names that it has had."""
    sources, places = contract.columns[name].sources, Places()
    read = {holder for each in contract.columns.values() for source in each.sources for holder in holders_of(source)}
    if contract.changes == "debezium":
        earlier = set(former) - read
        places.before += (f"{outer}before.{each}" for each in (*sources, *earlier) for outer in ("", "payload."))
        places.names |= {f"{outer}after.{each}": list(files) for each in earlier for outer in ("", "payload.")}
        return places
    # A row is read by the first name that it has, and may have another value under the next.
    places.names |= {source: list(files) for source in sources if len(sources) > 1}
    own = {holder for source in sources for holder in holders_of(source)}
    alike = defaultdict[tuple[SentFile, bool], list[str]](list)
    for file, sent in files.items():
        alike[sent, file in lacking].append(file)
    for (sent, is_lacking), group in alike.items():
        header = {column for each in sent.headers for column in column_names(each)}
        unread = header - read
        earlier = unread & {normalize(name), *former}
        guessed = earlier | {column for column in unread if re.sub(r"_\d+$", "", column) in own}
        if is_lacking and len(earlier) == 1:
            places.names[min(earlier)] += group
        elif is_lacking:
            guessed = unread | (header & {*own, *former})
            places.unplaced += group if guessed else []
        for column in guessed:
            places.guesses[column] += group
    return places


def unambiguous(contract: Contract, files: Mapping[str, SentFile]) -> dict[str, SentFile]:
    """Returns the files so that the contract finds a column in each, also in one that fails for having it twice."""

    def settled(sent: SentFile) -> SentFile:
        try:
            bind(contract, sent.headers)
        except LoadError:
            return replace(sent, headers=tuple(tuple(column_names(header)) for header in sent.headers))
        return sent

    settled_as = {sent: settled(sent) for sent in set(files.values())}
    return {name: settled_as[sent] for name, sent in files.items()}
