"""Drafts a load and its contract from a sample file."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.codes import UsageError
from goldseam.codes.doubts import Doubt, doubts_among
from goldseam.config.names import column_names, normalize
from goldseam.engines.base import Engine
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.formats.csv.headers import is_value
from goldseam.formats.parquet.ancient_dates import DateFixNeededError
from goldseam.formats.registry import format_by_extension
from goldseam.onboarding.columns import Guess, guess_columns
from goldseam.onboarding.sampling import Sample, read_sample, sheet_with_the_table
from goldseam.onboarding.yaml_text import comment, flow

_KEY_WORDS = ("id", "key", "uuid", "guid", "code", "no", "nr", "number", "sku", "#")
# A wrong guess of one of these shows in the drafted columns. A code page or a lost sheet stays a doubt.
_DECLARED = ("read.header", "read.delimiter", "records")


def entity_name(sample: Path) -> str:
    """Returns the file's name without its extensions, dates and serial numbers."""
    words = normalize(Path(sample.name.removesuffix(".gz")).stem).split("_")
    return "_".join(word for word in words if not re.fullmatch(r"[\dtz]*\d[\dtz]*", word))[:60].strip("_") or "data"


def draft_files(project_folder: Path, sample: Path) -> dict[str, str]:
    """Returns the text of each file that a project needs to load the sample, by its path in the project."""
    sample, folder = sample.resolve(), project_folder.resolve()
    if not sample.is_file():
        raise UsageError(f"There is no file {sample}.")
    root = Path(os.path.relpath(sample.parent, folder)) if sample.is_relative_to(folder) else sample.parent
    return {f"loads/{normalize(sample.name.partition('.')[0]) or 'sample'}.yml": draft_load(sample, root.as_posix())}


def draft_load(sample: Path, root: str) -> str:
    """Returns the YAML of a load that reads the sample's name below `root`, with a contract that its rows pass."""
    with TemporaryDirectory(prefix="goldseam-") as scratch, embedded_engine() as engine:
        entity, rows = _read_with_guessed_keys(engine, sample.absolute(), Path(scratch))
        columns = guess_columns(rows)
        name = entity_name(sample)
        return "\n".join([*_load(name, sample, root, entity, rows), *_contract(name, rows, columns), ""])


def _read_with_guessed_keys(engine: Engine, file: Path, scratch: Path) -> tuple[dict[str, object], Sample]:
    """Returns the entity's keys that the file needs, and its rows as read with them."""
    file_format = format_by_extension(file.name)
    entity: dict[str, object] = {} if file_format else {"format": "csv"}
    options: dict[str, object] = {}

    def read(**more: object) -> Sample:
        options.update(more)
        entity.update({"read": options} if options else {})
        return read_sample(engine, file, entity, scratch)

    try:
        rows = read(sheet=sheet) if file_format == "excel" and (sheet := sheet_with_the_table(file)) else read()
    except DateFixNeededError as error:
        entity["parquet_date_fix"] = error.fix
        rows = read()
    if file_format in (None, "csv", "tsv") and _header_is_data(rows):
        rows = read(header=False)
    while likely := next((doubt.likely for doubt in doubts_among(rows.notes) if doubt.likely), None):
        rows = read(**likely)
    for doubt in doubts_among(rows.notes):
        if doubt.key in _DECLARED and doubt.assumed is not None:
            value = json.loads(doubt.assumed) if doubt.key == "read.header" else doubt.assumed
            (entity if doubt.key == "records" else options)[doubt.key.removeprefix("read.")] = value
    return entity | ({"read": options} if options else {}), rows


def _header_is_data(sample: Sample) -> bool:
    """Tells whether the header has numbers and dates just where the rows do, and is not a run of years."""
    values = [cell.strip() for cell in sample.header if is_value(cell)]
    if not values or all(re.fullmatch(r"(?:19|20)\d\d", value) for value in values):
        return False
    filled = [(cell, sample.examples(place)) for place, cell in enumerate(sample.header) if cell]
    return not any(examples and all(map(is_value, examples)) and not is_value(cell) for cell, examples in filled)


def _load(name: str, file: Path, root: str, entity: dict[str, object], sample: Sample) -> Iterator[str]:
    yield comment(f"Drafted from {file.name} ({sample.count:,} rows). The types and the key are guesses: check them.")
    yield from (comment(f"AMBIGUOUS: {note}" if isinstance(note, Doubt) else note) for note in sample.notes)
    if sample.malformed:
        yield comment(f"Malformed rows, which a run will quarantine: {sample.malformed:,}.")
    yield f"domain: {flow(name.title().replace('_', ''))}"
    yield "source: Files"
    yield f"connection: {flow({'type': 'files', 'root': root})}"
    yield "entities:"
    yield f"  {flow(name)}:"
    path, dated = file.name, _with_date(file.name)
    yield f"    path: {flow(path)}" + (f"  {comment(f'for a file a day: {flow(dated)}')}" if dated != path else "")
    for key, value in entity.items():
        yield f"    {key}: {flow(value)}  # guessed"


def _with_date(path: str) -> str:
    year, month, day = r"(?<!\d)20\d\d", "(?:0[1-9]|1[0-2])", r"[0-3]\d(?!\d)"
    dated = re.sub(rf"{year}([-_.]?){month}\1{day}", r"{date:%Y\1%m\1%d}", path, count=1)
    return dated.replace("{date:%Y-%m-%d}", "{date}")


def _contract(entity: str, sample: Sample, columns: Sequence[Guess]) -> Iterator[str]:
    names = column_names(sample.header)
    sent = [normalize(cell) for cell in sample.header]
    yield "    contract:"
    if key := _key(entity, sample, names, columns):
        yield f"      key: {flow([key])}  # guessed: it is filled and distinct in every row"
    else:
        # Appending would add the same file's rows again on each new day.
        yield "      write: replace  # no key was evident. `key: [column]` merges files instead, and `append` keeps all"
    yield "      columns:"
    for name, guess in zip(names, columns, strict=True):
        keys = guess.keys | ({"from": f"{name}_1"} if sent.count(name) > 1 else {})
        line = f"        {flow(name)}: {flow(keys if len(keys) > 1 else keys['type'])}"
        yield f"{line}  {comment(guess.comment)}" if guess.comment else line


def _key(entity: str, sample: Sample, names: Sequence[str], columns: Sequence[Guess]) -> str | None:
    """Returns a unique column that is named as this table's own key. A wrong key would merge distinct rows."""
    own = ("id", "uuid", f"{entity.removesuffix('s')}_id")
    for place, (name, guess) in enumerate(zip(names, columns, strict=True)):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|#", sample.header[place]) or [""]
        is_named = name in own or (place == 0 and words[-1].lower() in _KEY_WORDS)
        is_plain = guess.keys in ({"type": "string"}, {"type": "long"}, {"type": "int"})
        if is_named and is_plain and sample.count > 1 and sample.is_unique(place):
            return name
    return None
