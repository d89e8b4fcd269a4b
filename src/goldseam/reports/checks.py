"""The last result of each expectation, key, reference and check of a contract or a model.

Only broken rules are on record. Any other has passed if the last task that ran such rules had it as it is today.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, exists

from goldseam.codes import Code, Status
from goldseam.config.definitions import definition_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec
from goldseam.pipeline.request import Action
from goldseam.runner.attempts import REFERENCES_UNCHECKED
from goldseam.state import batches, load_logs, runs, tables, task_runs
from goldseam.state.task_runs import TaskRun

_DECLARED_IN = {"expectation": "expectations", "key": "key", "references": "columns", "check": "checks"}
_VERDICTS = (Code.RAW_EXPECTATION, Code.RAW_ORPHANS, Code.RAW_REJECTS, Code.RAW_DELETES, Code.RAW_VOLUME)


@dataclass(frozen=True)
class CheckResult:
    kind: str
    """Expectation, key, references or check."""
    name: str
    """The rule's name, the key's columns, or the column that refers."""
    on_violation: str
    refers_to: str | None = None
    result: str = "not_run"
    """Passed, violated, or not_run, which is also the word for one that may have been changed since it passed."""
    rows: int = 0
    """Those that violated it. Under a contract, a row counts for each column of the key that it lacks."""
    run_id: str | None = None
    batch_id: str | None = None
    """The batch that a contract's expectation or key was checked on."""
    checked_at: datetime | None = None


@dataclass(frozen=True)
class _Judged:
    """A task that ran rules."""

    task: TaskRun
    batch_id: str | None
    broken: Mapping[str, int]
    """Rows by rule, in lower case, since a model's file need not spell a column as its result does."""
    has_todays_config: bool


def last_results(connection: Connection, config: ProjectConfig, spec: Spec) -> list[CheckResult]:
    """Returns the result of each rule, with the violated ones first."""
    if not (declared := list(_declared(spec))):
        return []
    record = tables.records(connection, [spec.target]).get(spec.target)
    written, today = (record and record.definition) or {}, definition_of(spec, config.settings.sql_dialect)
    of_rows = of_references = _last_to_judge_rows(connection, config, spec)
    if not isinstance(spec, ModelSpec) and any(check.kind == "references" for check, _ in declared):
        of_references = _last_to_check_references(connection, config, spec)
    results = []
    for check, rules in declared:
        key, judged = _DECLARED_IN[check.kind], of_references if check.kind == "references" else of_rows
        is_unchanged = key in written and written[key] == today.get(key)
        results.append(_result(check, rules, judged, is_unchanged=is_unchanged) if judged else check)
    return sorted(results, key=lambda each: each.result != "violated")


def _result(check: CheckResult, rules: list[str], judged: _Judged, *, is_unchanged: bool) -> CheckResult:
    rows, task = sum(judged.broken.get(rule.lower(), 0) for rule in rules), judged.task
    if not (rows or is_unchanged or judged.has_todays_config):
        return check
    result = "violated" if rows else "passed"
    return replace(
        check, result=result, rows=rows, run_id=task.run_id, batch_id=judged.batch_id, checked_at=task.ended_at
    )


def _declared(spec: Spec) -> Iterator[tuple[CheckResult, list[str]]]:
    """Yields each rule with no result, and the names under which its violations are counted."""
    keys = spec.model if isinstance(spec, ModelSpec) else spec.contract
    if keys is None:
        return
    model = spec.model if isinstance(spec, ModelSpec) else None
    if keys.key:
        unreadable = (f"{name}.{rule}" for name in keys.key for rule in ("required", "type"))
        rules = ["key.null", "key.duplicate"] if model else ["key.conflict", *unreadable]
        yield CheckResult("key", ", ".join(keys.key), "fail" if model else "quarantine"), rules
    for name, target in keys.references.items():
        on_violation = model.columns[name].on_violation if model else "warn"
        yield CheckResult("references", name, on_violation, target), [f"{name}.references"]
    for kind, named in (("expectation", keys.expectations), ("check", model.checks if model else {})):
        for name, rule in named.items():
            yield CheckResult(kind, name, rule.on_violation), [name]


def _last_to_judge_rows(connection: Connection, config: ProjectConfig, spec: Spec) -> _Judged | None:
    past = task_runs.task_runs.c
    if isinstance(spec, ModelSpec):
        has_verdict = past.status.in_((Status.OK, Status.WARN)) | past.code.in_(_VERDICTS)
    else:
        has_rows = (past.loaded_rows + past.rejected_rows > 0) | ((past.withheld_rows > 0) & past.code.in_(_VERDICTS))
        has_verdict = has_rows & (past.action != Action.REBUILD_BRONZE)
    for task in task_runs.history(connection, spec.task, 1, has_verdict):
        batch_id, broken = task.batch_id, load_logs.broken_rules(connection, task)
        if task.action == Action.REBUILD_SILVER and task.succeeded:
            # A rebuild leaves its counts with each batch.
            checked = (batches.batches.c.checked_by == task.run_id, batches.batches.c.total_rows > 0)
            for newest in batches.find(connection, spec.table, *checked, newest=1):
                batch_id, broken = str(newest.batch_id), dict(newest.outcome.rules) if newest.outcome else {}
        return _judged(connection, config, task, batch_id, broken)
    return None


def _last_to_check_references(connection: Connection, config: ProjectConfig, spec: Spec) -> _Judged | None:
    """Finds the last check of a contract's references. Of a run's dates, only the last makes it, if that succeeds."""
    past, later = task_runs.task_runs.c, task_runs.task_runs.table.alias("later").c
    has_checked = (
        past.status.in_((Status.OK, Status.WARN)),
        past.action != Action.REBUILD_BRONZE,
        ~past.message.contains(REFERENCES_UNCHECKED),
        ~exists().where(later.run_id == past.run_id, later.position > past.position, later.task == past.task),
    )
    for task in task_runs.history(connection, spec.task, 1, *has_checked):
        return _judged(connection, config, task, None, load_logs.broken_rules(connection, task))
    return None


def _judged(
    connection: Connection, config: ProjectConfig, task: TaskRun, batch_id: str | None, broken: Mapping[str, int]
) -> _Judged:
    run = runs.get(connection, task.run_id)
    # A run has the config of its last repair, which left the tasks alone that had succeeded.
    has_todays_config = run.config_hash == config.content_hash and (task.failed or not run.repairs)
    return _Judged(task, batch_id, {rule.lower(): rows for rule, rows in broken.items()}, has_todays_config)
