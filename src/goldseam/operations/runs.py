"""Starts, repairs and cancels runs."""

import datetime as dt
from collections.abc import Callable, Sequence

from goldseam.alerts.store_down import watching_the_store
from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code, Status
from goldseam.runner.observers import Progress
from goldseam.runner.plan import RunRequest
from goldseam.runner.results import RunResult
from goldseam.runner.runner import Runner, new_run_id
from goldseam.state import runs
from goldseam.workspace import Workspace, current_user

Day = dt.date | str
OnProgress = Callable[[Progress], None] | None


def as_date(value: Day | None) -> dt.date | None:
    if isinstance(value, dt.datetime):
        return value.date()
    try:
        return dt.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        raise UsageError(f"'{value}' is not a date; write it like 2026-12-25.") from None


def run_request(
    targets: Sequence[str | Sequence[str]],
    date: Day | None,
    through: Day | None,
    entities_filter: Sequence[str] | str | None,
    *,
    retry: bool,
    force: bool,
) -> RunRequest:
    """Returns the request for `run`, from its arguments in any of the forms that a caller may give."""
    names = tuple(name for target in targets for name in ([target] if isinstance(target, str) else target))
    listed = entities_filter.split(",") if isinstance(entities_filter, str) else entities_filter
    entities = None if listed is None else tuple(name.strip() for name in listed if name.strip())
    return RunRequest("run", names, entities, as_date(date), as_date(through), retry=retry, force=force)


def start(workspace: Workspace, request: RunRequest, by: str | None, progress: OnProgress) -> RunResult:
    """Carries out a request as a new run, and waits for its end."""
    return _with_runner(workspace, lambda runner: runner.start(request, by or current_user()), progress)


def repair(workspace: Workspace, run_id: str, *, no_retry: bool, by: str | None, progress: OnProgress) -> RunResult:
    """Runs again, under the same id, what did not succeed and what depends on it."""
    return _with_runner(
        workspace, lambda runner: runner.repair(run_id, by or current_user(), retry=not no_retry), progress
    )


def cancel(workspace: Workspace, run_id: str, *, by: str | None) -> str:
    """Asks a run to stop, wherever it runs, and returns its id."""
    workspace.close_dead_runs(workspace.config)
    with workspace.store.writing() as connection:
        run = runs.get(connection, run_id)
        if run.ended_at is not None:
            raise UsageError(f"The run {run.run_id} has already ended: {run.status}.")
        runs.update(connection, run, canceled_by=by or current_user())
    return run.run_id


def _with_runner(workspace: Workspace, use: Callable[[Runner], RunResult], progress: OnProgress) -> RunResult:
    config, result = workspace.config, None
    try:
        with watching_the_store(config, workspace.clock):
            result = use(workspace.runner(config, progress))
            if result.store_failed:
                raise LoadError(Code.OPS_STORAGE, result.message)
            return result
    except LoadError as error:
        # The state store is out of reach, so this outcome cannot be recorded.
        run_id, message = new_run_id(workspace.clock()), config.redact(error.message)
        return result or RunResult(run_id, Status.FAILED, error.code, message, store_failed=True)
