"""Holds a delivery's rows to the control totals that came with them: RAW-TOTALS.

This comes before bronze's commit, so that there is nothing for a replay, a repair or a rebuild to let through.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, localcontext
from typing import cast

import pyarrow as pa

from goldseam.batch import Sent
from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.phrases import listed, plural
from goldseam.config.contract import Column, Contract, Spelling, holders_of
from goldseam.config.names import column_names, find_column
from goldseam.config.totals import Totals
from goldseam.contracts.binding import bind, locate
from goldseam.contracts.inputs import Landed, Typed, inputs
from goldseam.contracts.rules import typed_rows
from goldseam.engines.base import Relation
from goldseam.engines.types import named_type
from goldseam.formats.base import MALFORMED, Stated
from goldseam.formats.totals.stated import missing
from goldseam.formats.values.json import Number
from goldseam.lake.staged_files import StagedFile, staged_relation
from goldseam.pipeline import deliveries
from goldseam.pipeline.task import Task
from goldseam.sources.files.config import FilesEntity
from goldseam.state.batches import Delivery

_PLACES = 10
_SHOWN = 3


def require_totals(
    task: Task, planned: Delivery, stated: Mapping[str, Stated], sent: Sent, staged: list[StagedFile], schema: pa.Schema
) -> None:
    """Raises unless the rows of each part, or of all that share a control file, add up to what is `stated`."""
    totals = cast(FilesEntity, task.entity.entity).totals
    assert totals
    rows = staged_relation(task.engine, staged, schema) if staged else None
    groups = defaultdict[Stated, list[str]](list)
    for part, each in stated.items():
        groups[each].append(part)
    faults = list(_faults_of_rows(task, totals, groups, rows))
    for name in totals.sums:
        faults += _faults_of_sum(task, name, groups, sent, rows, schema)
    if faults:
        # Once the source has been mended, its files are no longer those of the plan.
        deliveries.forget_plan(task, planned)
        more = [f"And {len(faults) - _SHOWN:,} more."] if len(faults) > _SHOWN else []
        raise missing(" ".join([*faults[:_SHOWN], *more]))


def _faults_of_rows(
    task: Task, totals: Totals, groups: Mapping[Stated, list[str]], rows: Relation | None
) -> Iterator[str]:
    if not totals.rows:
        return
    counts = dict(task.engine.rows(f"SELECT _source_file, count(*) FROM {rows} AS r GROUP BY 1")) if rows else {}
    besides = "".join(f" and the {line}" for line in totals.counts)
    for stated, parts in groups.items():
        found = sum(counts.get(part, 0) for part in parts)
        if stated.rows != found + len(set(totals.counts)) * len(parts):
            yield f"{listed(parts)} has {plural(found, 'row')}{besides}, but {stated.origin} says {stated.rows:,}."


def _faults_of_sum(
    task: Task, name: str, groups: Mapping[Stated, list[str]], sent: Sent, rows: Relation | None, schema: pa.Schema
) -> Iterator[str]:
    reader, is_sensitive = _reader(task.entity.contract, name)
    sums = _sums(task, name, reader, sent, rows, schema) if rows else {}
    figures = _figures(task, reader, [dict(each.sums)[name] for each in groups])
    for (stated, parts), figure in zip(groups.items(), figures, strict=True):
        own = [sums[part] for part in parts if part in sums]
        with localcontext(prec=60):
            found, unread = sum((total for total, _ in own), Decimal(0)), sum(count for _, count in own)
        if figure is None:
            yield f"The sum of {name} in {stated.origin} is not a number."
        elif figure != found:
            # The sum of one row is its value.
            ours, theirs = ("one figure", "another") if is_sensitive else _written(found, figure)
            left_out = f" That leaves out {plural(unread, 'row')} in which it cannot be read." if unread else ""
            yield f"In {listed(parts)}, {name} adds up to {ours}, but {stated.origin} says {theirs}.{left_out}"


def _reader(contract: Contract | None, name: str) -> tuple[Contract, bool]:
    """Returns a contract that reads a column as it was sent, with its spelling and none of its rules."""
    columns = contract.columns if contract else {}
    # A derived column's own source has a helper, which has its spelling.
    named = {each.sent_for or key: each for key, each in columns.items() if not each.sql}
    column = named.get(find_column(name, list(named)) or "")
    sources = column.sources if column else (name,)
    spelling = {key: getattr(column or contract, key, None) for key in Spelling.model_fields}
    exact = Column.model_construct(type=f"decimal(38,{max(column.scale if column else 0, _PLACES)})", sources=sources)
    exact = exact.model_copy(update=spelling | {"round": True, "trim": None})
    # `1,234` has two readings as a decimal, and one as a whole number.
    is_whole = column is not None and column.kind in ("int", "long")
    whole = {"whole": exact.model_copy(update={"type": "long", "round": None})} if is_whole else {}
    is_sensitive = contract is not None and any(holders_of(each) & contract.sensitive_sources() for each in sources)
    return Contract.model_construct(columns={"exact": exact, **whole}).resolved(), is_sensitive


def _values(task: Task, reader: Contract, landed: Landed) -> str:
    """Selects each row's place and `value`, and whether it `is_unread`."""
    typed = typed_rows(task.engine, reader, landed, task.request.sql_dialect)
    kind = named_type(reader.columns["exact"].type)
    value = f"coalesce(exact, {task.engine.dialect.cast('whole', kind)})" if "whole" in reader.columns else "exact"
    return f"SELECT _source_file, _row_number, {value} AS value, _reasons IS NOT NULL AS is_unread FROM ({typed}) AS t"


def _sums(
    task: Task, name: str, reader: Contract, sent: Sent, rows: Relation, schema: pa.Schema
) -> dict[str, tuple[Decimal, int]]:
    """Returns each part's sum, and how many of its rows have a value that is no number or are malformed."""
    engine = task.engine
    if not bind(reader, sent.headers)["exact"]:
        known = [column for header in sent.headers for column in column_names(header)]
        message = f"`totals.sums` names {name}, which is no column of {listed(sent.files)}."
        raise LoadError(Code.CFG_INVALID, message + suggestion(name, known))
    bound = locate(engine, reader, sent.files, rows, schema).bound
    values = _values(task, reader, Landed(rows, schema, inputs(engine.dialect, bound, sent.files, schema)))
    unread = "count(CASE WHEN value IS NULL AND is_unread THEN 1 END)"
    found = engine.rows(f"SELECT _source_file, sum(value), {unread} FROM ({values}) AS v GROUP BY 1")
    return {part: (total or Decimal(0), count) for part, total, count in found}


def _figures(task: Task, reader: Contract, texts: Sequence[str]) -> list[Decimal | None]:
    """Reads stated sums as their column is spelled, or else as plain numbers."""
    columns = {"text": list(map(str, texts)), "_source_file": list(map(str, range(len(texts))))}
    table = pa.table({**columns, "_row_number": range(len(texts)), MALFORMED: pa.nulls(len(texts), pa.string())})
    text = Typed(task.engine.dialect.name("text"), pa.string())
    landed = Landed(task.engine.stream_in(table.to_reader()), table.schema, dict.fromkeys(reader.columns, text))
    spelled = dict(task.engine.rows(f"SELECT _row_number, value FROM ({_values(task, reader, landed)}) AS v"))
    step = Decimal(10) ** -reader.columns["exact"].scale

    def figure(place: int, text: str) -> Decimal | None:
        is_plain = re.fullmatch(r"[-+]?\d{1,20}(?:\.\d+)?", text)
        with localcontext(prec=60):
            is_as_written = is_plain and (isinstance(text, Number) or spelled[place] is None)
            return Decimal(text).quantize(step) if is_as_written else spelled[place]

    return [figure(*each) for each in enumerate(texts)]


def _written(*figures: Decimal) -> list[str]:
    """Writes figures with as many places as any of them needs, and two at least if one has a fraction."""
    places = max(len(f"{each:f}".partition(".")[2].rstrip("0")) for each in figures)
    return [f"{each:.{places and max(places, 2)}f}" for each in figures]
