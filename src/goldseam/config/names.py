"""Names: how a source's columns become a table's, and the parts of `SCHEMA.TABLE`, `LOAD.entity` and `gold.MODEL`."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, groupby
from pathlib import PurePosixPath


@lru_cache(maxsize=16_384)
def normalize(name: str) -> str:
    """Returns a name in NFC and lower case, with one `_` for each run of anything but letters, marks and digits."""
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFC", name).lower())
    return "_".join("".join(run) for is_word, run in groupby(text, _is_word_character) if is_word)


def _is_word_character(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LM" or category == "Nd"


def numbered(stem: str) -> Iterator[str]:
    """Yields `stem`, `stem_2`, `stem_3` and so on, to find a name that is free."""
    return (stem if number == 1 else f"{stem}_{number}" for number in count(1))


def column_names(header: Sequence[str]) -> list[str]:
    """Returns distinct bronze names for a header. A made-up name never takes one that the source really uses."""
    wanted = [normalize(name) for name in header]
    taken = set(wanted)
    given: set[str] = set()
    names = []
    for position, name in enumerate(wanted, start=1):
        if not name or name in given:
            stem = name or f"column_{position}"
            name = next(candidate for candidate in numbered(stem) if candidate not in taken)
            taken.add(name)
        given.add(name)
        names.append(name)
    return names


def schema_of(table: str) -> str:
    return table.partition(".")[0]


def without_schema(table: str) -> str:
    return table.partition(".")[2]


def table_and_column(name: str) -> tuple[str, str]:
    """Splits `SCHEMA.TABLE.COLUMN`."""
    table, _, column = name.rpartition(".")
    return table, column


def find_column(written: str, columns: Sequence[str]) -> str | None:
    """Returns a table's own spelling of a column, which the YAML may write in any letter case, or with spaces."""
    alike = (name for name in columns if normalize(name) == normalize(written))
    return next((name for name in columns if name.lower() == written.lower()), next(alike, None))


def load_of(task: str) -> str:
    """Returns the key of an entity's load. A model or a command stands for itself."""
    load = task.partition(".")[0]
    return task if load == "gold" else load


def model_task(written: str) -> str:
    """Returns the task of a model, as a job's step may spell it."""
    return f"gold.{written.removeprefix('gold.').lower().replace('-', '_')}"


def model_name(file: str) -> str:
    """Returns the name of the model that a file defines."""
    return PurePosixPath(file).stem.lower().replace("-", "_")
