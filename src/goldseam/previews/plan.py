"""The `plan` command: tries the contracts and models that have changed, and the models after them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from goldseam.catalog.lineage import Lineage, tables_needed
from goldseam.codes import Code, LoadError, Role, Status, UsageError
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed
from goldseam.config.definitions import changed_keys, definition_of
from goldseam.config.problems import ConfigError, Level
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec, owner_of
from goldseam.engines.base import EngineError
from goldseam.governance.model_checks import in_build_order
from goldseam.governance.validation import find_problems
from goldseam.pipeline.gold.build import violations_of
from goldseam.pipeline.gold.checks import told, verdict
from goldseam.pipeline.gold.inputs import Inputs
from goldseam.pipeline.gold.result import named_columns, naming_faults_of_sql
from goldseam.pipeline.gold.staging import FULL_BUILD_KEYS, stage_whole
from goldseam.pipeline.task import Task
from goldseam.previews.baselines import Before, built_by, config_before, curated, table_owner
from goldseam.previews.compare import compare
from goldseam.previews.contracts import try_contract
from goldseam.previews.results import Difference, Plan, PlannedTable
from goldseam.previews.scratch import Preview, preview_failure, reading_tasks
from goldseam.state import tables
from goldseam.workspace import Workspace


def plan(workspace: Workspace, batches: int) -> Plan:
    if workspace.source.deployment:
        raise UsageError("This is a deployed config. Plan from the project's own folder.")
    if not isinstance(batches, int) or batches < 1:
        raise UsageError("The number of batches to check must be 1 or more.")
    config = workspace.config
    if errors := [each for each in find_problems(config, workspace.engine_type) if each.level is Level.ERROR]:
        raise ConfigError(errors)
    before = config_before(workspace, config)
    with reading_tasks(workspace, config) as task_for:
        found = [*_repartitioned(workspace, config), *_Planner(workspace, config, before, task_for, batches).tables()]
    message = "Nothing writes it any more. The table stays in the lake as it is."
    gone = sorted(before.definitions.keys() - curated(config).keys())
    found += [PlannedTable(name, None, before.owners[name], "removed", message=message) for name in gone]
    return Plan(before.kind, config.content_hash, before.config_hash, before.changed_files, found)


def _repartitioned(workspace: Workspace, config: ProjectConfig) -> Iterator[PlannedTable]:
    lake, message = workspace.catalog(config).lake, "Loads fail until it is rebuilt with its new partitions."
    for spec in (each for each in config.entities.values() if each.enabled):
        if (table := lake.open(f"bronze.{spec.table}")) and table.partition_by != spec.partition_by:
            planned = PlannedTable(
                table.name, spec.task, owner_of(spec.roles, Role.PLATFORM), "changed", ["partition_by"]
            )
            yield replace(planned, message=message, rebuild=f"goldseam rebuild {table.name}")


class _Planner:
    def __init__(
        self,
        workspace: Workspace,
        config: ProjectConfig,
        before: Before,
        task_for: Callable[[Spec], Task],
        batches: int,
    ) -> None:
        self._workspace, self._built_by = workspace, built_by(workspace)
        self._config, self._before, self._task_for, self._batches = config, before, task_for, batches
        self._lineage = Lineage.of(config)
        self._planned: dict[str, PlannedTable] = {}
        self._previews: dict[str, Preview] = {}
        self._untried: set[str] = set()

    def tables(self) -> list[PlannedTable]:
        entities = (spec for spec in self._config.entities.values() if spec.contract)
        specs: list[Spec] = [*entities, *in_build_order(self._config)]
        for spec in specs:
            if spec.enabled and (planned := self._why(spec)):
                planned = self._tried(spec, planned)
                # Where it is not known how a table was made, only a difference shows a change.
                is_unknown = planned.change == "changed" and not planned.changed_keys
                is_same = planned.difference and planned.difference.is_empty and not planned.verdicts
                if not (is_unknown and is_same and planned.status == Status.OK and not planned.rebuild):
                    self._planned[spec.target] = planned
        return list(self._planned.values())

    def _why(self, spec: Spec) -> PlannedTable | None:
        planned = PlannedTable(spec.target, spec.task, table_owner(spec), "new")
        if spec.target not in self._before.definitions:
            return planned
        was = self._before.definitions[spec.target]
        wanted = definition_of(spec, self._config.settings.sql_dialect)
        if was is not None and (keys := changed_keys(was, wanted)):
            return replace(planned, change="changed", changed_keys=keys)
        if isinstance(spec, ModelSpec) and (built := self._built_by.get(spec.task)) and built != wanted:
            return replace(planned, change="pending", changed_keys=changed_keys(built, wanted))
        if self._planned.keys() & self._lineage.reads.get(spec.task, ()):
            return replace(planned, change="downstream")
        return replace(planned, change="changed") if was is None else None

    def _tried(self, spec: Spec, planned: PlannedTable) -> PlannedTable:
        if lacking := self._untried.intersection(self._lineage.reads.get(spec.task, ())):
            self._untried.add(spec.target)
            return replace(planned, status=Status.WARN, message=f"It was not tried, since {listed(lacking)} was not.")
        try:
            task, is_read = self._task_for(spec), bool(self._lineage.downstream([spec.task]))
            if isinstance(spec, ModelSpec):
                with naming_faults_of_sql(spec):
                    planned, preview = _try_model(task, planned, self._previews)
            else:
                planned, preview = try_contract(task, planned, self._batches, is_read=is_read)
        except (LoadError, EngineError) as error:
            self._untried.add(spec.target)
            outcome, preview = preview_failure(self._workspace, self._config, spec, error), None
            # An input that has not been loaded yet is no fault of the change.
            status = Status.WARN if outcome.code == Code.RAW_EMPTY else Status.FAILED
            planned = replace(planned, status=status, code=outcome.code, message=outcome.message)
        failing = [
            name
            for name in self._lineage.reads.get(spec.task, ())
            if name in self._planned and self._planned[name].failed
        ]
        if failing:
            planned = replace(
                planned, message=f"{planned.message} It would not run while {listed(failing)} fails.".strip()
            )
        self._previews |= {spec.target: preview} if preview else {}
        redact = self._config.redact
        verdicts = [replace(each, message=redact(each.message)) for each in planned.verdicts]
        return replace(planned, message=redact(planned.message), verdicts=verdicts)


def _try_model(
    task: Task, planned: PlannedTable, previews: Mapping[str, Preview]
) -> tuple[PlannedTable, Preview | None]:
    spec, engine = task.model, task.engine
    needed = tables_needed(spec, task.request.sql_dialect)
    stand_ins = {name: (previews[name].relation(engine), previews[name].schema) for name in needed if name in previews}
    inputs = Inputs(task, [name for name in needed if name not in previews]).reading(stand_ins)
    staged = stage_whole(task, inputs)
    violations, schema, table = violations_of(task, inputs, staged), staged.layout.schema, task.lake.open(spec.task)
    outcome = verdict(spec.task, Outcome.ok(""), violations, None)
    said = [told(violations)]
    if table is None or table.missing_files():
        difference = Difference(0, staged.rows, staged.rows, columns_added=schema.names)
    else:
        key = named_columns(spec, "key", schema.names)
        difference = compare(
            engine, table.relation(engine), table.schema, staged.relation(task), schema, key
        ).difference
        with task.store.reading() as connection:
            records = tables.with_inputs(connection, [spec.task])
        if difference.has_other_rows and (behind := spec.task in records and records[spec.task].behind(records)):
            said.append(f"The table is behind {listed(behind)}, so some of that would come without this change.")
        if spec.model.incremental_by and not set(FULL_BUILD_KEYS).isdisjoint(planned.changed_keys):
            said.append("Its next run builds it in full.")
    message = " ".join(filter(None, said))
    planned = replace(planned, status=outcome.status, code=outcome.code, message=message, difference=difference)
    return planned, Preview(engine, schema, staged.add)
