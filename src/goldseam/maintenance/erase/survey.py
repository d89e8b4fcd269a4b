"""Works out which of an entity's rows an erasure removes. It changes none."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.codes import Code, LoadError
from goldseam.codes.phrases import listed, plural
from goldseam.engines.base import Relation, count_rows
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, stage_files, staged_relation
from goldseam.lake.table import needs_rebuild
from goldseam.maintenance.erase.near_misses import near_misses
from goldseam.maintenance.erase.sets import Sets
from goldseam.pipeline import baseline, deliveries, key_lists, silver
from goldseam.pipeline.bronze_rows import PLACE
from goldseam.pipeline.erased_values import ErasedValues
from goldseam.pipeline.erasures.keeping_out import list_of_keys
from goldseam.pipeline.erasures.matching import ANY_BATCH, Matcher, audit_row_id, rows_in_bronze
from goldseam.pipeline.landed import contract_of, naming_faults_of_sql
from goldseam.pipeline.restores import require_known_batches
from goldseam.pipeline.task import Task
from goldseam.publish.base import last_of_each_key
from goldseam.publish.ordering import is_any
from goldseam.publish.registry import merges_repeats, mode_of
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import IN_BRONZE, Stage

_TYPED = ("baseline", "silver", "versions")


@dataclass
class Survey:
    gone: dict[str, pa.Table] = field(default_factory=dict)
    """By schema. A row goes if it agrees with one of these in all their columns."""
    rows: dict[str, int] = field(default_factory=dict)
    """By schema."""
    updates: pa.Table | None = None
    """The `PLACE` of the events that stay, and lose their row before."""
    found: set[str] = field(default_factory=set)
    """The digests that some row has."""
    versions: Sequence[str] = ()
    """The digests that keep out the other versions of the erased keys."""
    newest_batch: str = ""
    needs_rebuild: bool = False
    """Taking the rows out of silver would not give what the rest of bronze gives."""
    is_baseline_outdated: bool = False
    referents: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By column of the key or the subject, the values by which other tables may refer to the erased rows."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def survey(task: Task, erased: ErasedValues, values: Sequence[str]) -> Survey:
    """`erased` is the list of one subject. Raises if a table is damaged, or does not fit the contract."""
    for schema in task.tables.schemas:
        task.tables.intact(schema)
    require_known_batches(task.tables)
    if lost := [each.batch_id for each in deliveries.at_stage(task, *IN_BRONZE) if each.has_lost_rows]:
        message = f"Bronze has lost rows of batch {listed(lost)} that silver still has. Load them again first."
        raise LoadError(Code.OPS_IDEMPOTENCY, message)
    silver.writable_versions(task)
    return _Surveyor(task, erased).survey(values)


class _Surveyor:
    def __init__(self, task: Task, erased: ErasedValues) -> None:
        self._task, self._engine, self._sql, self._erased = task, task.engine, task.engine.dialect, erased
        self._contract, self._sets = contract_of(task), Sets(task.engine)
        self._mode, self._key = mode_of(self._contract), self._contract.key
        self._matcher = Matcher(task, erased, self._contract, with_key=True)
        self._identity, self._found = self._matcher.identity, Survey()
        self._landed, self._typed = self._read_bronze(), dict(self._read_typed())

    def survey(self, values: Sequence[str]) -> Survey:
        found, identity = self._found, self._identity
        every = self._engine.stage(f"SELECT * FROM {self._landed} AS r WHERE _digests IS NOT NULL")
        hits, updates = (f"(SELECT * FROM {every} AS h WHERE {test})" for test in ("NOT _is_before", "_is_before"))
        # What the contract made of a row that matched in another column is no erased value.
        own = [f"(SELECT * FROM {hits} AS h WHERE NOT _is_elsewhere)"]
        own += [
            f"(SELECT * FROM {self._matcher.in_typed(rows)} AS r WHERE _digests IS NOT NULL)"
            for rows in self._typed.values()
        ]
        matched = self._engine.stage(self._sets.union([*identity, "_digests"], own))
        digests = self._sets.arrow(self._sets.union(["_digests"], [every, matched])).column(0).to_pylist()
        found.found = {digest for each in digests for digest in each.split(",")}
        # A value that is not of its type is null here, as are those of other rows.
        has_value = " OR ".join(f"{self._sql.name(name)} IS NOT NULL" for name in self._matcher.subjects)
        matched = f"(SELECT * FROM {matched} AS m WHERE {has_value})"

        keys = self._with_former_keys(hits, self._erased_keys(hits, matched))
        of_keys = (
            [self._sets.among(rows, keys, self._key) for rows in (self._landed, *self._typed.values())] if keys else []
        )
        landed = self._engine.stage(self._sets.union(self._matcher.schema.names, [hits, *of_keys[:1]]))
        typed = self._engine.stage(self._sets.union(identity, [matched, *of_keys]))
        self._note_landed(landed)
        for schema, rows in self._typed.items():
            self._note(schema, rows, typed, identity)
        self._note_key_lists()

        left = {schema: self._sets.without(rows, typed, identity) for schema, rows in self._typed.items()}
        left["bronze"] = self._sets.without(self._landed, landed, PLACE)
        if keys:
            self._note_other_versions(typed)
        if self._contract.changes == "debezium" and self._sets.has_any(
            updates := self._sets.without(updates, landed, PLACE)
        ):
            found.updates = self._sets.arrow(self._sets.union(PLACE, [updates]))
            events = plural(found.updates.num_rows, "event")
            found.notes.append(f"{self._task.name('bronze')}: only the row before is taken out of {events}.")
            matched = f"({self._sets.union(identity, [matched, updates])})"
        if silver.writable(self._task):
            found.needs_rebuild = bool(found.updates) or self._needs_rebuild(landed, typed, keys, left)
        found.referents = self._referents(typed, keys)
        found.warnings += near_misses(self._task, self._matcher, values, matched, left)
        return found

    def _read_bronze(self) -> Relation:
        """Returns the place, key and subject of every row, and whether it matches."""
        task, schema, staged = self._task, self._matcher.schema, []
        bronze = task.tables.peek("bronze")
        for rows in rows_in_bronze(task, bronze, deliveries.at_stage(task, *IN_BRONZE)) if bronze else ():
            with naming_faults_of_sql(task, rows.delivery):
                staged += stage_files(
                    self._engine, f"SELECT * FROM {self._matcher.in_bronze(rows)} AS r", Layout(schema)
                )
        return staged_relation(self._engine, staged, schema)

    def _read_typed(self) -> Iterator[tuple[str, Relation]]:
        task, schema = self._task, self._mode.batch_schema
        is_derived = any(self._contract.columns[name].sql for name in self._identity)
        for name, table in ((name, table) for name in _TYPED if (table := task.tables.peek(name)) and table.files):
            if name == "baseline" and (table.schema != schema or is_derived):
                if (old := baseline.read(task)).broken:
                    raise LoadError(
                        Code.CFG_CONTRACT, old.fault, next_command=f"goldseam rebuild {task.name('silver')}"
                    )
                self._found.is_baseline_outdated = True
                yield name, staged_relation(self._engine, old.staged, schema)
            elif lacking := [each for each in self._identity if each not in table.schema.names]:
                raise needs_rebuild(task.name("silver"), f"has no column {listed(lacking)} yet to find its rows by")
            else:
                yield name, table.relation(self._engine)

    def _erased_keys(self, hits: Relation, matched: Relation) -> Relation | None:
        """Returns the keys whose newest row goes. An older one would take its place, so all their rows go."""
        mode, sql, identity = self._mode, self._sql, self._identity
        if not (merges_repeats(self._contract) and self._typed):
            return None
        newest = []
        if "silver" in self._typed:
            newest.append(self._current())
        if isinstance(mode, Versioned) and "versions" in self._typed:
            suspects = f"({self._sets.union(self._key, [hits, matched])})"
            upserts = f"(SELECT * FROM {self._typed['versions']} AS v WHERE {is_any(sql, Operation.UPSERT)})"
            newest.append(
                last_of_each_key(sql, self._sets.among(upserts, suspects, self._key), self._key, mode.order.columns)
            )
        going = [self._sets.among(rows, matched, identity) for rows in newest]
        going += [self._sets.among(rows, hits, [*identity, "_batch_id"]) for rows in newest]
        has_key = " OR ".join(f"{sql.name(name)} IS NOT NULL" for name in self._key)
        keys = going and self._engine.stage(
            f"SELECT * FROM ({self._sets.union(self._key, going)}) AS k WHERE {has_key}"
        )
        return keys if keys and self._sets.has_any(keys) else None

    def _with_former_keys(self, hits: Relation, keys: Relation | None) -> Relation | None:
        """Adds the keys that an event ended when it changed them, since without it they would be back."""
        if not self._matcher.former_keys:
            return keys
        key, engine = self._key, self._engine
        ended = engine.stage(self._sets.union([*PLACE, *key], self._matcher.former_keys))
        if "silver" in self._typed:
            ended = self._sets.without(ended, self._current(), key)
        while True:
            going = [hits, *([self._sets.among(self._landed, keys, key)] if keys else [])]
            more = self._sets.among(ended, f"({self._sets.union(PLACE, going)})", PLACE)
            if not self._sets.has_any(more := self._sets.without(more, keys, key) if keys else more):
                return keys
            keys = engine.stage(self._sets.union(key, [more, *filter(None, [keys])]))

    def _current(self) -> Relation:
        return f"(SELECT * FROM {self._typed['silver']} AS s WHERE {self._mode.written_apart or 'TRUE'})"

    def _note_other_versions(self, typed: Relation) -> None:
        """A feed's delete has no value, and must still land if somebody else is given the key."""
        found, task = self._found, self._task
        has_value = " OR ".join(f"{self._sql.name(name)} IS NOT NULL" for name in self._matcher.subjects)
        others = f"SELECT * FROM {self._matcher.in_typed(typed, self._sql.text(ANY_BATCH))} AS r WHERE _digests IS NULL"
        with_value = f"({others} AND ({has_value}))"
        found.versions = self._matcher.digests_of_versions(
            with_value if self._contract.is_change_feed else f"({others})"
        )
        newest = deliveries.at_stage(task, *IN_BRONZE, Stage.EXPIRED, newest=1)
        found.newest_batch = max((str(each.batch_id) for each in newest), default="")
        if count := count_rows(self._engine, f"({self._sets.union(self._key, [with_value])})"):
            found.notes.append(
                f"{task.name('silver')}: the earlier rows of {plural(count, 'key')} go too, although they have another "
                f"{listed(self._matcher.subjects)}."
            )

    def _needs_rebuild(
        self, landed: Relation, typed: Relation, keys: Relation | None, left: Mapping[str, Relation]
    ) -> bool:
        """Tells whether a row that goes has had a say in what silver made of one that stays."""
        key, sql = self._key, self._sql
        if keys:
            landed, typed = (self._sets.without(rows, keys, key) for rows in (landed, typed))
        rejected = self._task.tables.peek("quarantine")
        passed = self._sets.without(landed, rejected.relation(self._engine), PLACE) if rejected else landed
        effects = [f"(SELECT * FROM {passed} AS r WHERE _is_elsewhere)"]
        if merges_repeats(self._contract) and "silver" in left:
            # Rows with no key are not one person's, so an older one takes the place of hers.
            effects.append(self._sets.among(self._typed["silver"], typed, self._identity))
        if key:
            effects.append(self._sets.among(left["bronze"], landed, [*key, "_batch_id", "_delivery"]))
        if "versions" in left:
            effects.append(self._sets.among(left["versions"], f"({self._sets.union(key, [landed, typed])})", key))
        if self._contract.deletes_missing:
            # A snapshot's deletes have waited for it.
            effects.append(f"(SELECT * FROM {landed} AS r WHERE {' OR '.join(f'{sql.name(k)} IS NULL' for k in key)})")
        return any(map(self._sets.has_any, effects))

    def _note_landed(self, landed: Relation) -> None:
        engine, tables = self._engine, self._task.tables
        self._note("bronze", self._landed, landed, PLACE)
        if quarantine := tables.peek("quarantine"):
            self._note("quarantine", quarantine.relation(engine), landed, PLACE)
        if audit := tables.peek("audit"):
            ids = f"_batch_id AS batch_id, _delivery AS delivery, {audit_row_id(self._sql)} AS row_id"
            gone = f"(SELECT {ids} FROM {landed} AS r)"
            self._note("audit", audit.relation(engine), gone, ("batch_id", "delivery", "row_id"))

    def _note_key_lists(self) -> None:
        task, table = self._task, self._task.tables.peek("keys")
        contract = key_lists.contract_of_key(task)
        if table is None or self._erased.subjects.isdisjoint(contract.subjects.values()):
            return
        matcher, staged = Matcher(task, self._erased, contract), []
        for each in deliveries.at_stage(task, *IN_BRONZE):
            if each.key_list:
                keys = Selection(table, [deliveries.rows_of(each)]).relation(self._engine)
                rows = matcher.in_bronze(list_of_keys(task, keys, table.schema, each.key_list.sent, each))
                hits = f"SELECT * FROM {rows} AS r WHERE _digests IS NOT NULL"
                staged += stage_files(self._engine, hits, Layout(matcher.schema))
        self._note("keys", table.relation(self._engine), staged_relation(self._engine, staged, matcher.schema), PLACE)

    def _note(self, schema: str, rows: Relation, gone: Relation, columns: Sequence[str]) -> None:
        if count := count_rows(self._engine, self._sets.among(rows, gone, columns)):
            self._found.rows[schema], self._found.gone[schema] = (
                count,
                self._sets.arrow(self._sets.union(columns, [gone])),
            )

    def _referents(self, typed: Relation, keys: Relation | None) -> dict[str, list[str]]:
        held = dict.fromkeys(self._matcher.subjects, typed)
        if len(self._key) == 1 and (gone := keys if merges_repeats(self._contract) else typed):
            held[self._key[0]] = gone
        texts = {name: self._sql.as_text(self._sql.name(name), self._mode.columns.field(name).type) for name in held}
        queries = {name: f"SELECT DISTINCT {texts[name]} AS _text FROM {rows} AS r" for name, rows in held.items()}
        return {name: self._sets.arrow(query).column(0).drop_null().to_pylist() for name, query in queries.items()}
