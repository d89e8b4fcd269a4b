"""Gives an entity with `for_each` the rows of its parent that it has to ask for, from the parent's bronze."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from goldseam.batch import BatchId, Position, SentAs
from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import listed, plural
from goldseam.config.names import normalize
from goldseam.config.specs import EntitySpec
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.values.json import Number, json_text, parse_json
from goldseam.lake.selection import Selection
from goldseam.lake.table import Table
from goldseam.pipeline.deliveries import live_rows_of_all
from goldseam.pipeline.doubts.stored import standing
from goldseam.pipeline.tables import LockedTables
from goldseam.pipeline.task import Task
from goldseam.sources.base import Extract, ParentRow, Plan
from goldseam.sources.loader import Loader
from goldseam.state import batches, task_runs
from goldseam.state.batches import Delivery, Stage

_RECENT_LOADS = 100
_MAY_YET_COUNT = (Stage.LANDED, Stage.DISMISSED, Stage.RETRACTED)
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


@dataclass(frozen=True)
class _Taken:
    """The parent's deliveries that a batch asks for."""

    deliveries: Sequence[Delivery]
    reached: Position = field(default_factory=Position)
    notes: Sequence[Note] = ()


def read_for_each(task: Task, source: Loader, plan: Plan) -> Extract:
    parent = task.entity.for_each
    assert parent is not None
    taken = _increments(task, parent, plan) if parent.mode == "incremental" else _snapshot(task, parent)
    if doubted := [str(each.batch_id) for each in taken.deliveries if standing(parent.entity, each)]:
        task.doubts.append(Doubt(f"Batch {listed(doubted)} of {parent.task} is RAW-SUSPECT, so rows may be missing."))
    rows = _rows(task, parent, [each for each in taken.deliveries if each.rows])
    extract = source.read(replace(plan, parent_rows=rows))
    extract = replace(extract, notes=(*extract.notes, *taken.notes))
    if task.entity.mode == "snapshot":
        return extract
    # A position must move with each batch, also where the parent's rows are the same.
    state = {**(taken.reached.state or {}), "attempt": task.request.attempt_id}
    return replace(extract, cursor=taken.reached.cursor, state=state)


def _counts(parent: EntitySpec, delivery: Delivery) -> bool:
    """Tells whether a delivery's rows are among those that the parent's readers see."""
    return delivery.stage == Stage.ACCEPTED or (delivery.stage == Stage.LANDED and parent.contract is None)


def _snapshot(task: Task, parent: EntitySpec) -> _Taken:
    day = task.request.date
    with task.store.reading() as connection:
        found = batches.of_batch(connection, parent.table, BatchId(day))
        if not found and not parent.entity.is_dated:
            # The run may have passed midnight since.
            found = batches.touched_by(connection, parent.table, task.request.run_id)[-1:]
    found = [each for each in found if each.stage not in (Stage.PLANNED, Stage.RETIRING, Stage.REPLACED)]
    if counted := [each for each in found if _counts(parent, each)]:
        return _Taken(counted[-1:])
    if not found and _was_empty(task, parent):
        return _Taken([])
    why = f"is {found[-1].stage}" if found and found[-1].stage != Stage.LANDED else "has not been loaded"
    raise _not_loaded(task, parent, f"Batch {day} of {parent.task} {why}")


def _was_empty(task: Task, parent: EntitySpec) -> bool:
    """Tells a parent that had nothing to load from one that has not run. Neither has a delivery."""
    with task.store.reading() as connection:
        loads = task_runs.history(connection, parent.task, _RECENT_LOADS)
    request, is_incremental = task.request, parent.mode == "incremental"
    return any(
        each.succeeded and each.action == "load" and (is_incremental or each.snapshot_date == request.date)
        for each in loads
    )


def _increments(task: Task, parent: EntitySpec, plan: Plan) -> _Taken:
    """Takes every batch that has not been asked for, however many runs were missed. A snapshot takes them all.

    The cursor is the last batch taken. The state lists the earlier ones that did not count then, since a replay may yet
    accept them. It also has a time, by which a later batch is found that has a lower id, as after a wrong date.
    """
    state = plan.state if plan.cursor and isinstance(plan.state, dict) and "skipped" in plan.state else None
    through = plan.cursor if state and plan.cursor else ""
    with task.store.reading() as connection:
        found = [each for each in batches.from_batch_on(connection, parent.table, through) if each.key[0] != through]
        later = []
        if state:
            since = datetime.fromisoformat(state["landed_at"])
            later = [each for each in batches.landed_since(connection, parent.table, since) if each.landed_at != since]
            found += [each for batch in state["skipped"] for each in batches.of_batch(connection, parent.table, batch)]
    found = list({each.key: each for each in (*found, *later)}.values())
    if not (found or state or _was_empty(task, parent)):
        raise _not_loaded(task, parent, f"{parent.task} has not been loaded")
    counted = [each for each in found if _counts(parent, each)]
    left = [each for each in found if each.stage in _MAY_YET_COUNT and not _counts(parent, each)]
    lost = [each for each in found if each.stage == Stage.EXPIRED and (each.kept_in or parent.contract is None)]
    if held := sorted(each.key[0] for each in left if each.stage == Stage.LANDED):
        task.doubts.append(Doubt(f"Batch {listed(held)} of {parent.task} is not accepted yet, so its rows must wait."))
    if not (passed := [*counted, *lost]):
        return _Taken([], Position(cursor=through or None, state=state))
    latest = max(each.landed_at for each in passed if each.landed_at)
    last = max(each.key[0] for each in passed)
    if state and latest <= since:
        latest, last = since, max(last, through)
    state = {"landed_at": latest.isoformat(), "skipped": [each.key[0] for each in left if each.key[0] < last]}
    return _Taken(counted, Position(cursor=last, state=state), [_doubt_of_expired(parent, lost)] if lost else [])


def _not_loaded(task: Task, parent: EntitySpec, cause: str) -> LoadError:
    request = task.request
    dated = f" --date {request.date}" if request.date != request.today else ""
    command = f"goldseam run {parent.task} {task.entity.task}{dated}"
    return LoadError(Code.RAW_EMPTY, f"{cause}, so there are no rows to ask for.", next_command=command)


def _doubt_of_expired(parent: EntitySpec, lost: Sequence[Delivery]) -> Doubt:
    return Doubt(
        f"{plural(len(lost), 'batch', 'batches')} of {parent.task} expired under `keep_bronze`, so those rows were not "
        "asked for. To get them, have the parent read again.",
        command=f"goldseam reset-cursor {parent.task}",
    )


def _rows(task: Task, parent: EntitySpec, deliveries: Sequence[Delivery]) -> list[ParentRow]:
    """Returns the rows in bronze's order: the last of each key, and one of those that agree in all that is taken."""
    if not deliveries:
        return []
    bronze = LockedTables(parent, task.lake, task.store, task.request.holder).intact("bronze")
    assert bronze is not None
    wanted = {name: _required_field(task, parent, bronze, name) for name in task.entity.entity.parent_fields}
    key = [_field(parent, bronze, name) for name in parent.contract.key] if parent.contract else []
    key = key if all(key) else []
    numbers = {name for each in deliveries for name, was in each.sent.lookalikes.items() if was is SentAs.NUMBER}
    columns = list(dict.fromkeys(each.column for each in (*wanted.values(), *key) if each))
    latest: dict[object, ParentRow] = {}
    for place, sent in _read(task, parent, bronze, deliveries, columns):
        values = {name: each.value(sent, is_number=each.column in numbers) for name, each in wanted.items()}
        identity = [each.value(sent) for each in key if each]
        name = json_text(identity if identity and None not in identity else values)
        latest.pop(name, None)
        latest[name] = ParentRow(place, values)
    for name, each in wanted.items():
        if each.was_missing and not each.was_found:
            raise LoadError(Code.RAW_SCHEMA, f"No row of {parent.task} has anything under '{name}'.")
    distinct: dict[str, ParentRow] = {}
    for row in latest.values():
        distinct.setdefault(json_text(row.values), row)
    return list(distinct.values())


def _read(
    task: Task, parent: EntitySpec, bronze: Table, deliveries: Sequence[Delivery], columns: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    engine, sql = task.engine, task.engine.dialect
    rows = Selection(bronze, live_rows_of_all(deliveries)).relation(engine)
    texts = (f"{sql.as_text(sql.name(name), bronze.schema.field(name).type)} AS {sql.name(name)}" for name in columns)
    query = f"SELECT _batch_id, _row_number, {', '.join(texts)} FROM {rows} AS b ORDER BY _batch_id, _row_number"
    for batch in engine.stream(query):
        for sent in batch.to_pylist():
            yield f"row {sent['_row_number']:,} of bronze.{parent.table}, batch {sent['_batch_id']}", sent


@dataclass
class _Field:
    """A column of bronze, or a value inside it."""

    column: str
    path: str
    was_found: bool = False
    was_missing: bool = False

    def value(self, sent: dict[str, Any], *, is_number: bool = False) -> Any:
        text = sent[self.column]
        if text is None or not self.path:
            return Number(text) if is_number and _FRACTION.fullmatch(text or "") else text
        value = ABSENT
        with suppress(ValueError):
            value = value_at(parse_json(text), self.path)
        self.was_found, self.was_missing = self.was_found or value is not ABSENT, self.was_missing or value is ABSENT
        return None if value is ABSENT else value


def _field(parent: EntitySpec, bronze: Table, written: str) -> _Field | None:
    """Finds a field by its name at the source, or else in the contract. The entity's name may stand before it."""
    declared = parent.contract.columns.get(normalize(written)) if parent.contract else None
    for name in (*(declared.sources if declared else ()), written, written.removeprefix(f"{parent.name}.")):
        steps = name.split(".")
        for length in range(len(steps), 0, -1):
            if (column := normalize(".".join(steps[:length]))) in bronze.schema.names:
                return _Field(column, ".".join(steps[length:]))
    return None


def _required_field(task: Task, parent: EntitySpec, bronze: Table, written: str) -> _Field:
    if found := _field(parent, bronze, written):
        return found
    names = [name for name in bronze.schema.names if not name.startswith("_")]
    raise LoadError(
        Code.CFG_INVALID,
        f"{task.entity.name} takes '{written}' from {parent.name}, which has never sent it."
        f"{suggestion(written, names)} It sends: {', '.join(names[:30])}.",
    )
