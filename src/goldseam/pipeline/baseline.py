"""The baseline: what silver needs of its expired batches, as the contract read them at the time.

A write mode that keeps versions has it in `versions.T`. For the others it is `baseline.T`, reduced as silver is.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed, plural
from goldseam.config.contract import TIMES, Contract, Spelling
from goldseam.contracts.binding import bind
from goldseam.contracts.retyping import from_helpers, retyped, stored_name
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, stage_apart, staged_relation
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import deliveries
from goldseam.pipeline.landed import bronze_of, contract_of, naming_faults_of_sql
from goldseam.pipeline.task import Task
from goldseam.publish.duplicates import KEY_CONFLICT, one_row_per_key
from goldseam.publish.registry import mode_of
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import Delivery

_READINGS = "goldseam.expired_readings"
"""The property of bronze that says how the expired batches were read."""
_NULLS = "null_values"
_LATER_KEYS = ("symbols", "locale", "true_values", "false_values")
"""Readings that were stored before these keys existed lack them."""
_WRITE = "the write mode, key or deletes"


@dataclass(frozen=True)
class Baseline:
    """The expired batches' rows under today's contract."""

    expired: Sequence[Delivery] = ()
    staged: Sequence[StagedFile] = ()
    """Those that pass, in the write mode's `batch_schema`."""
    broken: Mapping[str, int] = field(default_factory=dict)
    """The others, by rule."""
    doubts: Sequence[Doubt] = ()
    is_in_place: bool = True
    """Whether its tables are sound, and are those that today's write mode keeps."""

    @property
    def ids(self) -> list[str]:
        return [str(each.batch_id) for each in self.expired]

    @property
    def fault(self) -> str:
        rules = listed(f"{rows:,} for {rule}" for rule, rows in Counter(self.broken).most_common())
        return f"Rows of expired batches no longer pass the contract: {rules}."


def read(task: Task, narrowed: Callable[[Relation], Relation] = lambda rows: rows, *, force: bool = False) -> Baseline:
    """Checks the baseline, or the `narrowed` part of it. Raises if it is lost, unless `force` lets silver stand in."""
    if not (expired := deliveries.in_baseline(task)):
        return Baseline()
    with naming_faults_of_sql(task, expired[0]):
        return _read(task, expired, narrowed, force=force)


def _read(
    task: Task, expired: Sequence[Delivery], narrowed: Callable[[Relation], Relation], *, force: bool
) -> Baseline:
    engine, sql, contract = task.engine, task.engine.dialect, contract_of(task)
    queries, doubts, is_in_place = [], list(_doubts_of_readings(task)), True
    for schema in sorted({each.kept_in or "" for each in expired}):
        own = [each for each in expired if each.kept_in == schema]
        table = _holder(task, schema, own)
        if table is None:
            doubts.append(_loss(task, schema, own, force=force))
        is_sound = table is not None and (schema == "versions" or table is task.tables.peek(schema))
        is_in_place &= is_sound and (schema == "baseline" or contract.keeps_versions)
        if table := table or task.tables.last_sound("silver"):
            ids = sql.is_in("_batch_id", (str(each.batch_id) for each in own))
            rows = f"(SELECT * FROM {table.relation(engine)} AS b WHERE {ids})"
            queries.append(retyped(engine, contract, rows, table.schema, task.request.sql_dialect))
            doubts += _doubts_of_new_columns(contract, table, own)
    staged, broken = _checked(task, narrowed(f"({' UNION ALL '.join(queries)})")) if queries else ([], {})
    return Baseline(expired, staged, broken, doubts, is_in_place)


def rewrite(task: Task, baseline: Baseline) -> None:
    """Makes `baseline.T` hold these rows, in today's types."""
    mode = mode_of(contract_of(task))
    rows = staged_relation(task.engine, baseline.staged, mode.batch_schema)
    # A commit takes its files away, and the caller goes on with these.
    _overwrite(task, stage_apart(task.engine, rows, mode.batch_schema, None), baseline.expired)
    deliveries.record_in_baseline(task, baseline.expired)


def add(task: Task, expiring: Sequence[Delivery], staged: Sequence[StagedFile]) -> None:
    """Adds the reduced rows of some accepted deliveries. They count only once those have expired.

    So they are not reduced together with the earlier rows until the next time.
    """
    engine, mode, table = task.engine, mode_of(contract_of(task)), task.tables.intact("baseline")
    schema, ids = mode.batch_schema, [str(each.batch_id) for each in expiring]

    def reduced(files: Sequence[StagedFile], batch_ids: Sequence[str]) -> list[StagedFile]:
        rows = mode.from_scratch(engine, staged_relation(engine, files, schema), batch_ids)
        return stage_apart(engine, rows, schema, None)

    if table and table.schema == schema and mode.doubles_repeats:
        remove, kept = Selection(table, [{"_batch_id": ids}]).removal(engine)
        task.tables.apply(table, Change([*kept, *reduced(staged, ids)], remove, marks=_marks(expiring)))
        return
    earlier = read(task)
    if earlier.broken:
        raise LoadError(Code.CFG_CONTRACT, f"{earlier.fault} Nothing more expires until it is mended.")
    _overwrite(task, [*reduced(earlier.staged, earlier.ids), *reduced(staged, ids)], [*earlier.expired, *expiring])
    deliveries.record_in_baseline(task, earlier.expired)


def note_readings(task: Task, expiring: Sequence[Delivery]) -> None:
    """Records how today's contract reads the source, since batches that are about to expire cannot be read again."""
    bronze = bronze_of(task)
    stored = json.loads(bronze.properties.get(_READINGS, "[]"))
    contract = contract_of(task)
    readings = _readings(contract) | {(name, "sql"): [each.sql] for name, each in contract.columns.items() if each.sql}
    today = [[*aspect, values] for aspect, values in readings.items() if values and aspect[1] != _NULLS]
    # Each of these has lost values by itself.
    today += [[name, _NULLS, [each]] for name, column in contract.columns.items() for each in column.null_values or ()]
    broken = {rule for each in expiring if each.outcome for rule in each.outcome.rules}
    today += [[*aspect, values] for rule, (aspect, values) in _rules(contract).items() if rule in broken]
    if added := [each for each in today if each not in stored]:
        task.tables.keep(task.tables.writer.set_properties(bronze, {_READINGS: json.dumps(stored + added)}))


def _overwrite(task: Task, staged: Sequence[StagedFile], held: Sequence[Delivery]) -> None:
    task.tables.writable("baseline")
    layout = Layout(mode_of(contract_of(task)).batch_schema)
    task.tables.overwrite("baseline", layout, Change(staged, marks=_marks(held)))


def _marks(held: Sequence[Delivery]) -> dict[str, int]:
    return dict(each.key for each in held)


def _holder(task: Task, schema: str, expired: Sequence[Delivery]) -> Table | None:
    """Returns the table that has these deliveries' rows. None if it has lost any."""
    table = task.tables.last_sound(schema)
    newest = max(expired, key=lambda each: each.key)
    return table if table and (schema == "versions" or table.mark(newest.key[0]) == newest.number) else None


def _loss(task: Task, schema: str, expired: Sequence[Delivery], *, force: bool) -> Doubt:
    lost = f"{task.name(schema)} has lost what was kept of {plural(len(expired), 'expired batch', 'expired batches')}."
    if not force:
        raise LoadError(
            Code.OPS_IDEMPOTENCY,
            f"{lost} Restore its folder from a backup. Failing that, a forced rebuild goes on from silver's own rows.",
            next_command=f"goldseam rebuild {task.name('silver')} --force",
        )
    return Doubt(f"{lost} Only those of their rows that silver still had are kept.")


def _checked(task: Task, rows: Relation) -> tuple[list[StagedFile], dict[str, int]]:
    """Stages the rows that pass, one for each key of a batch, and counts the others by rule."""
    engine, mode = task.engine, mode_of(contract_of(task))
    schema, typed, broken = mode.batch_schema, engine.stage(f"SELECT * FROM {rows} AS b"), Counter[str]()
    for reasons, count in engine.rows(f"SELECT _reasons, count(*) FROM {typed} WHERE _reasons IS NOT NULL GROUP BY 1"):
        broken.update(dict.fromkeys(reasons.split(","), count))
    within = (*mode.order.columns, "_operation") if isinstance(mode, Versioned) else ("_batch_id",)
    identity = tuple(dict.fromkeys((*mode.key, *within))) if mode.key else ()
    passed = f"(SELECT * FROM {typed} WHERE _reasons IS NULL)"
    newest = [name for name in mode.order_by if name not in identity]
    reduced = one_row_per_key(engine, passed, schema.names, identity, newest, ROW)
    staged = stage_apart(engine, reduced.rows, schema, mode.versions_apart if isinstance(mode, Versioned) else None)
    engine.drop(typed, *reduced.staged)
    return staged, dict(broken + Counter({KEY_CONFLICT: reduced.conflicts}))


def _readings(contract: Contract) -> dict[tuple[str, str], list[str]]:
    """Returns by column and key what decides a value. It is read as before while one of the values still stands."""
    is_reduced = not contract.keeps_versions and contract.write != "append"
    rules = [*contract.key, contract.changes, contract.deletes_when, contract.deletes_missing]
    rules += [contract.write, *contract.order_by] if is_reduced else []
    found = {("", _WRITE): [json.dumps(rules)] if is_reduced or contract.deletes or contract.changes else []}
    for name, column in contract.columns.items():
        if not column.sql:
            found[name, "from"] = list(column.sources)
            found[name, "formats"] = list(column.formats)
            found[name, "timezone"] = [column.timezone or "UTC"] * (column.kind in TIMES)
            found[name, "decimal_separator"] = list(filter(None, [column.decimal_separator]))
            found[name, "type"] = ["parsed"] * (column.kind != "string")
            found[name, "trim"] = ["trimmed"] * (column.kind == "string" and column.trim is not False)
            found[name, "round"] = [str(column.scale)] * bool(
                column.round and column.kind in ("int", "long", "decimal")
            )
            found[name, _NULLS] = list(column.null_values or ())
            found[name, "locale"] = list(filter(None, [column.locale])) * (column.kind in TIMES)
            found[name, "true_values"] = list(column.true_values or ()) * (column.kind == "boolean")
            found[name, "sql"] = []
    # Other derived columns are worked out again.
    for name in from_helpers(contract):
        found |= {(name, "from"): [], (name, "sql"): [str(contract.columns[name].sql)]}
    return found


def _rules(contract: Contract) -> dict[str, tuple[tuple[str, str], list[str]]]:
    """Returns each rule that may reject a row, by its name, in the form of `_readings`. Rejects are not kept."""
    rejecting = {name: each for name, each in contract.expectations.items() if each.on_violation == "quarantine"}
    found = {name: (("", f"the expectation {name}"), [each.sql]) for name, each in rejecting.items()}
    for name, column in contract.columns.items():
        for key in ("required", "allowed", "min", "max", "pattern", "min_length", "max_length"):
            found[f"{name}.{key}"] = (name, key), [json.dumps(getattr(column, key))]
        unset = {key for key in _LATER_KEYS if getattr(column, key) is None}
        spelling = column.model_dump_json(include={"type", "formats", *Spelling.model_fields} - unset)
        found |= dict.fromkeys((f"{name}.type", f"{name}.ambiguous"), (("", f"how {name} is read"), [spelling]))
    return found


def _doubts_of_readings(task: Task) -> Iterator[Doubt]:
    contract, bronze = contract_of(task), task.tables.peek("bronze")
    today = _readings(contract) | dict(_rules(contract).values())
    changed = [
        f"the `{key}` of {name}" if name else key
        for name, key, values in json.loads(bronze.properties.get(_READINGS, "[]") if bronze else "[]")
        if (not name or (name, key) in today) and set(values).isdisjoint(today.get((name, key), ()))
    ]
    if changed:
        yield Doubt(
            f"Batches expired before a change to {listed(dict.fromkeys(changed))}. They cannot be read again, so "
            "silver has only what the earlier contract kept of them."
        )


def _doubts_of_new_columns(contract: Contract, table: Table, expired: Sequence[Delivery]) -> Iterator[Doubt]:
    new = {name: each for name, each in contract.published.items() if not stored_name(contract, name, table.schema)}
    headers = list({header for each in expired for header in each.sent.headers})
    bound = bind(contract.model_copy(update={"columns": new}), headers)
    sent = [name for name, found in bound.items() if found or contract.changes == "debezium"]
    if sent := sent + [name for name in from_helpers(contract) if name in new]:
        yield Doubt(f"{listed(sent)} is null in the rows of expired batches, since the contract lacked it then.")
