"""Binds each contract column to the bronze column, or the nested key, that it reads in each file of a delivery."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from goldseam.batch import SentFile
from goldseam.codes import Code, LoadError, suggestion
from goldseam.config.contract import SOURCE_FILE, Column, Contract
from goldseam.config.names import column_names, normalize
from goldseam.contracts.verdict import named_files
from goldseam.engines.base import Engine, Relation

SENT_ELSEWHERE = (
    "which other batches or files have. If it was renamed, list both names in `from:`; if it may be missing, set "
    "`may_be_absent`."
)
_FIRST_ROWS = 16
_QUOTED = re.compile(r'"(.+?)"(?:\.(.+))?', re.S)


@dataclass(frozen=True)
class Binding:
    column: str
    path: tuple[str, ...] = ()
    """Keys into the column's nested value."""


Headers = Sequence[Sequence[str]]
"""A file's header as sent; or each that it may have had, where only the delivery's were recorded."""

Bound = Mapping[tuple[Binding, ...], Sequence[str]]
"""The files in which a column has these bindings. The first that holds a value in a row is read."""


class _Names:
    """One header's columns."""

    def __init__(self, written: Mapping[str, str]) -> None:
        self.written = written
        """By each one's name in bronze, its spelling."""
        self.twins = defaultdict[str, list[str]](list)
        """By a spelling's normal form, the columns that have it."""
        for bronze, spelling in written.items():
            self.twins[normalize(spelling)].append(bronze)


def bind(contract: Contract, headers: Headers) -> dict[str, list[Binding]]:
    """Finds each contract column in these headers: one binding for each way that they name it."""
    named = [_Names(dict(zip(column_names(header), header, strict=True))) for header in headers]
    return {
        name: list(dict.fromkeys(filter(None, (_find(name, column, sent) for sent in named))))
        for name, column in contract.columns.items()
        if not column.sql
    }


def require_columns(contract: Contract, files: Mapping[str, Headers], ever_landed: Collection[str]) -> None:
    """Raises if a file lacks a column: the source's fault if bronze has had it, and ours if not."""
    lacking = defaultdict[str, list[str]](list)
    for headers, names in _by_headers(files).items():
        for name, found in bind(contract, headers).items():
            if not found and not contract.columns[name].may_be_absent:
                lacking[name] += names
    if lacking:
        require_known_columns(contract, ever_landed)
        raise lacks(lacking, {name: f"the column {contract.columns[name].sent_for or name}" for name in lacking})


def lacks(lacking: Mapping[str, Sequence[str]], wording: Mapping[str, str]) -> LoadError:
    """Returns the error for columns that these files lack, and that the source has sent in others."""
    by_files = defaultdict[tuple[str, ...], list[str]](list)
    for name, files in lacking.items():
        by_files[tuple(files)].append(wording[name])
    faults = [
        f"{named_files(files)} {'lacks' if len(files) == 1 else 'lack'} {', '.join(columns)}"
        for files, columns in by_files.items()
    ]
    return LoadError(Code.RAW_SCHEMA, f"{'; '.join(faults[:5])}, {SENT_ELSEWHERE}")


def _by_headers(files: Mapping[str, Headers]) -> dict[Headers, list[str]]:
    alike = defaultdict[Headers, list[str]](list)
    for name, headers in files.items():
        alike[tuple(map(tuple, headers))].append(name)
    return alike


def require_known_columns(contract: Contract, ever_landed: Collection[str]) -> None:
    known = {name: name for name in ever_landed if not name.startswith("_")}
    # The first of two columns with one name is known by that name, and may be asked for as NAME_1.
    findable = _Names(known | {f"{name}_1": f"{name}_1" for name in known if f"{name}_2" in known})
    needed = {name: column for name, column in contract.columns.items() if not (column.sql or column.may_be_absent)}
    # Bronze knows a name of symbols only by its place.
    if any(re.fullmatch(r"column_\d+", name) for name in known):
        needed = {name: column for name, column in needed.items() if all(map(normalize, column.sources))}
    if never := [name for name, column in needed.items() if not _find(name, _unquoted(column), findable)]:
        hint = suggestion(normalize(needed[never[0]].sources[0]), known)
        if known.keys() >= {"before", "after"} or known.keys() == {"schema", "payload"}:
            hint = " For Debezium's events, declare `changes: debezium`."
        never = [needed[name].sent_for or name for name in never]
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract reads {_listed(never)}, which the source has never sent.{hint} "
            f"It sends: {', '.join(list(known)[:30])}. Mend the name, or set `from:` or `may_be_absent`.",
        )


def _unquoted(column: Column) -> Column:
    """Returns the column as it is looked for among bronze's names, which keep no spelling."""
    return column.model_copy(update={"sources": tuple(source.replace('"', " ") for source in column.sources)})


def exact_source(written: str) -> str:
    """Returns, as YAML, the `from:` that reads only the column of this spelling."""
    return "from: '\"" + written.replace("'", "''") + "\"'"


def _listed(names: list[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {', '.join(names)}"


def _find(name: str, column: Column, sent: _Names) -> Binding | None:
    for source in column.sources:
        if source == SOURCE_FILE and source not in sent.written.values():
            return Binding(SOURCE_FILE)
        if quoted := _QUOTED.fullmatch(source):
            alike = {bronze for each in (quoted[1], source) for bronze in sent.twins[normalize(each)]}
            spelled = [bronze for bronze in alike if sent.written[bronze] in (quoted[1], source)]
            if len(spelled) == 1:
                return Binding(spelled[0], tuple(quoted[2].split(".")) if quoted[2] else ())
            if not spelled:
                continue
        steps = source.split(".")
        # A header may hold dots itself, so the longest name that the delivery has comes first.
        for length in range(len(steps), 0, -1):
            if found := _column(name, normalize(".".join(steps[:length])), sent):
                return Binding(found, tuple(steps[length:]))
    return None


def _column(name: str, wanted: str, sent: _Names) -> str | None:
    twins = sent.twins[wanted]
    if len(twins) > 1:
        # A place is the last resort, since the source may move its columns.
        choices = [exact_source(sent.written[twin]) for twin in twins]
        if len(set(choices)) < len(twins):
            choices = [f"from: {wanted}_1", f"from: {twins[1]}"]
        spellings = ", ".join(repr(sent.written[twin]) for twin in twins)
        raise LoadError(
            Code.RAW_SCHEMA,
            f"The column {name} matches {len(twins)} of the delivery's: {spellings}. "
            f"Choose with `{'` or `'.join(choices)}`.",
        )
    if wanted in sent.written:
        return wanted
    first = wanted.removesuffix("_1")
    return first if len(sent.twins[first]) > 1 else None


Path = tuple[str, ...]


@dataclass(frozen=True)
class Located:
    bound: dict[str, Bound]
    lacking: dict[str, list[str]]
    """Columns that may not be absent, with the files in which no row has their nested key."""


def locate(
    engine: Engine, contract: Contract, files: Mapping[str, SentFile], rows: Relation, schema: pa.Schema
) -> Located:
    """Binds the columns in each of the files that `rows` are of, and spells nested keys as that file does."""
    bound = defaultdict[str, dict[tuple[Binding, ...], list[str]]](dict)
    lacking = defaultdict[str, list[str]](list)
    spelled = cache(lambda binding: _spellings(engine, binding, rows, schema, list(files)))
    alike = defaultdict[tuple[Headers, frozenset[str]], list[str]](list)
    for file, sent in files.items():
        alike[sent.headers, sent.sparse].append(file)
    for (headers, sparse), names in alike.items():
        for name, found in bind(contract, headers).items():
            if all(_is_in_every_row(each, sparse) for each in found):
                bound[name].setdefault(tuple(found), []).extend(names)
                continue
            candidates = _candidates(contract, name, headers, sparse)
            for file in names:
                own = tuple(dict.fromkeys(filter(None, (spelled(each).get(file, each) for each in candidates))))
                bound[name].setdefault(own, []).append(file)
                if not own and not contract.columns[name].may_be_absent:
                    lacking[name].append(file)
    return Located(dict(bound), dict(lacking))


def _is_in_every_row(binding: Binding, sparse: Collection[str]) -> bool:
    return not binding.path and binding.column not in sparse


def _candidates(contract: Contract, name: str, headers: Headers, sparse: Collection[str]) -> list[Binding]:
    """Returns each name of `from:` that a row may have, up to the first that it surely has."""
    column, candidates = contract.columns[name], []
    for header in headers:
        for source in column.sources:
            alone = contract.model_copy(update={"columns": {name: column.model_copy(update={"sources": (source,)})}})
            candidates += (found := bind(alone, [header])[name])
            if found and _is_in_every_row(found[0], sparse):
                break
    return list(dict.fromkeys(candidates))


def _spellings(
    engine: Engine, binding: Binding, rows: Relation, schema: pa.Schema, files: Sequence[str]
) -> dict[str, Binding | None]:
    """Respells a nested key for each file that spells it otherwise.

    It is None for a file that holds only other keys. Nulls on the way show nothing.
    """
    sql, left = engine.dialect, set(files)
    if not binding.path:
        return {}
    document = sql.as_text(sql.name(binding.column), schema.field(binding.column).type)
    has_key = f"{sql.json_text(document, binding.path)} IS NOT NULL"
    if len(files) == 1:
        file = sql.text(files[0])
        left -= {name for (name,) in engine.rows(f"SELECT {file} FROM {rows} AS r WHERE {has_key} LIMIT 1")}
    else:
        file = "_source_file"
        # A file's first rows nearly always settle it, which spares parsing the others.
        for is_first in (True, False):
            among = f"_row_number <= {_FIRST_ROWS}" if is_first else sql.is_in(file, sorted(left))
            holding = f"SELECT DISTINCT {file} FROM {rows} AS r WHERE CASE WHEN {among} THEN {has_key} END"
            left -= {name for (name,) in engine.rows(holding)} if left else set()
    found: dict[str, Binding | None] = {}
    unsettled = f"{sql.is_in(file, sorted(left))} AND trim({document}) <> ''"
    query = f"SELECT {file} AS name, {document} AS document FROM {rows} AS r WHERE {unsettled}"
    for batch in engine.stream(query) if left else ():
        for name, text in dict.fromkeys(zip(*(column.to_pylist() for column in batch.columns), strict=True)):
            try:
                if name in left and (path := _spelling(json.loads(text, parse_int=str), binding.path)):
                    found[name] = Binding(binding.column, path)
                    left.remove(name)
            except (LookupError, ValueError, RecursionError):
                found[name] = None
        if not left:
            break
    return found


def _spelling(value: object, path: Sequence[str]) -> Path | None:
    """Returns a path as one value spells it. None at a null or a short list; a missing key raises `LookupError`."""
    spelled = []
    for step in path:
        if value is None or (isinstance(value, list) and step.isdecimal() and int(step) >= len(value)):
            return None
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)]
        elif isinstance(value, dict):
            step = step if step in value else {normalize(key): key for key in value}[normalize(step)]
            value = value[step]
        else:
            raise LookupError(step)
        spelled.append(step)
    return tuple(spelled)
