"""Carries out one task request. Whatever happens, the answer is an outcome."""

from collections.abc import Callable

from goldseam.codes.outcome import Outcome
from goldseam.config.names import schema_of
from goldseam.pipeline import deliveries
from goldseam.pipeline.load import load
from goldseam.pipeline.rebuild import rebuild_bronze, rebuild_silver
from goldseam.pipeline.replay import dismiss, replay
from goldseam.pipeline.request import Action, TaskRequest
from goldseam.pipeline.restores import require_in_step
from goldseam.pipeline.retract import finish_retractions, retract
from goldseam.pipeline.task import EngineFactory, Reporter, Task, configured_engine, failure, housekeeping, open_task
from goldseam.state.store import Store


def perform(
    request: TaskRequest, store: Store, report: Reporter, engines: EngineFactory = configured_engine
) -> list[Outcome]:
    """Runs a task, and returns an outcome for each batch that it handled."""
    return _guarded(_work, request, store, report, engines)


def find_commit(
    request: TaskRequest, store: Store, report: Reporter, engines: EngineFactory = configured_engine
) -> list[Outcome]:
    """Returns the outcomes of a killed attempt whose last commit landed, and otherwise none."""
    return _guarded(_committed, request, store, report, engines)


def _guarded(
    work: Callable[[Task], list[Outcome]], request: TaskRequest, store: Store, report: Reporter, engines: EngineFactory
) -> list[Outcome]:
    outcomes = None
    try:
        with open_task(request, store, report, engines) as task:
            try:
                outcomes = work(task)
            finally:
                with housekeeping(task), task.tables.recording() as connection:
                    task.tables.record(connection, request.now)
    except (Exception, SystemExit) as error:
        return [failure(error)] if outcomes is None else outcomes
    return outcomes


def _work(task: Task) -> list[Outcome]:
    action = task.request.action
    if action is Action.BUILD:
        # sqlglot is imported only where a project has SQL of its own.
        from goldseam.pipeline.gold.build import build_model

        return build_model(task)
    if action is Action.CHECK_REFERENCES:
        from goldseam.pipeline.references import check_references

        return check_references(task)
    require_in_step(task.tables)
    deliveries.settle(task)
    if action in (Action.LOAD, Action.REPLAY, Action.DISMISS):
        finish_retractions(task)
    return {
        Action.LOAD: load,
        Action.REPLAY: replay,
        Action.DISMISS: dismiss,
        Action.RETRACT: retract,
        Action.REBUILD_BRONZE: rebuild_bronze,
        Action.REBUILD_SILVER: rebuild_silver,
    }[action](task)


def _committed(task: Task) -> list[Outcome]:
    schema = schema_of(task.request.spec.target)
    table = task.tables.peek(schema)
    stamps = [entry.stamp for entry in table.log(after=table.version - 1) if entry.stamp] if table else []
    if not stamps or stamps[0].get("attempt_id") != task.request.attempt_id or not stamps[0].get("is_last"):
        return []
    last, earlier = Outcome.from_json(stamps[0]["outcome"]), []
    with housekeeping(task):
        task.tables.intact(schema)
        if schema != "gold":
            earlier = _finish(task, last)
    return [*earlier, last]


def _finish(task: Task, last: Outcome) -> list[Outcome]:
    """Does what follows silver's commit. Returns the outcomes of the attempt's earlier increments."""
    deliveries.settle(task)
    if task.request.action is Action.REBUILD_SILVER:
        # Its quarantine is written after silver, from staged files that are gone.
        rebuild_silver(task)
        return []
    if task.request.action is Action.RETRACT:
        retract(task)
    deliveries.tidy(task)
    task.tables.catch_up("bronze", "quarantine", "versions", "keys")
    increments = [each for each in deliveries.touched_by_run(task) if each.batch_id.is_increment]
    return deliveries.final_outcomes(task, [each for each in increments if str(each.batch_id) != last.batch_id])
