"""Binds each contract column to the bronze column, or the nested key, that it reads in one delivery."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from goldseam.batch import SentAs
from goldseam.codes import Code, LoadError, suggestion
from goldseam.config.contract import Column, Contract
from goldseam.config.names import column_names, normalize
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP, named_type


@dataclass(frozen=True)
class Binding:
    column: str
    path: tuple[str, ...] = ()
    """Keys into the column's nested value."""


Headers = Sequence[Sequence[str]]
"""The distinct headers of a delivery's files, as sent."""


def bind(contract: Contract, headers: Headers) -> dict[str, list[Binding]]:
    """Finds each contract column in a delivery's headers: one binding for each way that its files name it."""
    named = [dict(zip(column_names(header), header, strict=True)) for header in headers]
    return {
        name: list(dict.fromkeys(filter(None, (_find(name, column, sent) for sent in named))))
        for name, column in contract.columns.items()
        if not column.sql
    }


def require_columns(contract: Contract, headers: Headers, ever_landed: Collection[str]) -> None:
    """Raises if the delivery lacks a column: the source's fault if bronze has had it, and ours if not."""
    bindings = bind(contract, headers)
    if missing := [name for name, found in bindings.items() if not found and not contract.columns[name].may_be_absent]:
        require_known_columns(contract, ever_landed)
        raise LoadError(Code.RAW_SCHEMA, f"The delivery lacks {_listed(missing)}, which earlier ones had.")


def require_known_columns(contract: Contract, ever_landed: Collection[str]) -> None:
    known = {name: name for name in ever_landed if not name.startswith("_")}
    # The first of two columns with one name is known by that name, and may be asked for as NAME_1.
    findable = known | {f"{name}_1": f"{name}_1" for name in known if f"{name}_2" in known}
    needed = {name: column for name, column in contract.columns.items() if not (column.sql or column.may_be_absent)}
    if never := [name for name, column in needed.items() if not _find(name, column, findable)]:
        hint = suggestion(normalize(needed[never[0]].sources[0]), known)
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract reads {_listed(never)}, which the source has never sent.{hint} "
            f"It sends: {', '.join(list(known)[:30])}. Mend the name, or set `from:` or `may_be_absent`.",
        )


def _listed(names: list[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {', '.join(names)}"


def _find(name: str, column: Column, sent: dict[str, str]) -> Binding | None:
    for source in column.sources:
        steps = source.split(".")
        # A header may hold dots itself, so the longest name that the delivery has comes first.
        for length in range(len(steps), 0, -1):
            if found := _column(name, normalize(".".join(steps[:length])), sent):
                return Binding(found, tuple(steps[length:]))
    return None


def _column(name: str, wanted: str, sent: dict[str, str]) -> str | None:
    twins = [bronze for bronze, written in sent.items() if normalize(written) == wanted]
    if len(twins) > 1:
        raise LoadError(
            Code.RAW_SCHEMA,
            f"The column {name} matches {len(twins)} of the delivery's: {', '.join(repr(sent[t]) for t in twins)}. "
            f"Choose with `from: {wanted}_1` or `from: {twins[1]}`.",
        )
    if wanted in sent:
        return wanted
    first = wanted.removesuffix("_1")
    return first if [*map(normalize, sent.values())].count(first) > 1 else None


Path = tuple[str, ...]


@dataclass(frozen=True)
class Located:
    bindings: dict[str, list[Binding]]
    lacking: list[str]
    """Columns that may not be absent, and whose nested key no row has."""


def locate(engine: Engine, contract: Contract, headers: Headers, rows: Relation, schema: pa.Schema) -> Located:
    """Binds the columns as `bind` does, and spells nested keys as the rows spell them."""
    bindings, lacking = bind(contract, headers), []
    for name in [name for name, found in bindings.items() if any(each.path for each in found)]:
        candidates = _candidates(contract, name, headers)
        found = [_as_sent(engine, each, rows, schema) for each in candidates]
        bindings[name] = list(dict.fromkeys(filter(None, found)))
        if not bindings[name] and not contract.columns[name].may_be_absent:
            lacking.append(name)
    return Located(bindings, lacking)


def _candidates(contract: Contract, name: str, headers: Headers) -> list[Binding]:
    """Returns each name of `from:` that a file may have, up to the first that it surely has."""
    column, candidates = contract.columns[name], []
    for header in headers:
        for source in column.sources:
            alone = contract.model_copy(update={"columns": {name: column.model_copy(update={"sources": (source,)})}})
            candidates += (found := bind(alone, [header])[name])
            if found and not found[0].path:
                break
    return list(dict.fromkeys(candidates))


def _as_sent(engine: Engine, binding: Binding, rows: Relation, schema: pa.Schema) -> Binding | None:
    """Respells a nested key as the rows do. None if they hold only other keys; nulls on the way show nothing."""
    sql = engine.dialect
    document = sql.as_text(sql.name(binding.column), schema.field(binding.column).type)
    holding = f"SELECT 1 FROM {rows} AS r WHERE {sql.json_text(document, binding.path)} IS NOT NULL LIMIT 1"
    if not binding.path or engine.rows(holding):
        return binding
    is_lacking = False
    for batch in engine.stream(f"SELECT {document} AS document FROM {rows} AS r WHERE trim({document}) <> ''"):
        for text in batch.column(0).unique().to_pylist():
            try:
                if path := _spelling(json.loads(text, parse_int=str), binding.path):
                    return Binding(binding.column, path)
            except (LookupError, ValueError, RecursionError):
                is_lacking = True
    return None if is_lacking else binding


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


@dataclass(frozen=True)
class Typed:
    value: str
    type: pa.DataType
    lookalikes: tuple[SentAs | None, ...] = ()

    def needs_no_parse(self, column: Column) -> bool:
        return self.type == named_type(column.type) != pa.string() and not column.null_values

    def spelling_of(self, column: Column) -> Column:
        """Returns the column's parse settings. A typed value's text has one spelling, whatever the contract says."""
        if self.type == pa.string():
            return column
        formats = () if pa.types.is_temporal(self.type) else column.formats
        return column.model_copy(update={"decimal_separator": ".", "thousands_separator": "", "formats": formats})


@dataclass(frozen=True)
class Landed:
    """One delivery's rows in bronze, or some of them."""

    rows: Relation
    schema: pa.Schema
    bindings: Mapping[str, list[Binding]]
    zoneless: Collection[str] = ()
    """Timestamp columns that the source sent with no zone."""
    lookalikes: Mapping[str, SentAs] = field(default_factory=dict)
    """Text columns that held true fractions, and what `1.234` was in each."""

    def inputs(self, sql: Dialect) -> dict[str, Typed]:
        return {name: self._input(sql, bindings) for name, bindings in self.bindings.items()}

    def _input(self, sql: Dialect, bindings: list[Binding]) -> Typed:
        found = []
        for binding in bindings:
            value, kind = sql.name(binding.column), self.schema.field(binding.column).type
            if binding.path:
                value, kind = sql.json_text(sql.as_text(value, kind), binding.path), pa.string()
            elif binding.column in self.zoneless and kind == TIMESTAMP:
                value, kind = sql.wall_clock(value, "UTC"), pa.timestamp("us")
            found.append(Typed(value, kind, (self.lookalikes.get(binding.column),)))
        if len(found) == 1:
            return found[0]
        texts = [sql.as_text(each.value, each.type) for each in found]
        lookalikes = tuple(each.lookalikes[0] for each in found)
        return Typed(f"coalesce({', '.join([*texts, sql.cast('NULL', pa.string())])})", pa.string(), lookalikes)
