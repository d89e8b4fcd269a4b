"""The verbs that start, repair and stop runs."""

import datetime as dt
from collections.abc import Callable, Sequence

from goldseam.alerts.store_down import watching_the_store
from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code, Status
from goldseam.runner import locking
from goldseam.runner.locking import Holding
from goldseam.runner.observers import Progress
from goldseam.runner.plan import RunRequest
from goldseam.runner.results import RunResult
from goldseam.runner.runner import Runner, new_run_id
from goldseam.runner.targets import find_entity, find_specs
from goldseam.state import cursors, events, runs
from goldseam.state.events import Event
from goldseam.workspace import ProjectCore, current_user

Day = dt.date | str
OnProgress = Callable[[Progress], None] | None


def as_date(value: Day | None) -> dt.date | None:
    if isinstance(value, dt.datetime):
        return value.date()
    try:
        return dt.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        raise UsageError(f"'{value}' is not a date; write it like 2026-12-25.") from None


class Running(ProjectCore):
    def run(
        self,
        *targets: str | Sequence[str],
        date: Day | None = None,
        through: Day | None = None,
        entities_filter: Sequence[str] | str | None = None,
        no_retry: bool = False,
        force: bool = False,
        by: str | None = None,
        progress: OnProgress = None,
    ) -> RunResult:
        """Runs loads, entities, models or one job; everything when no target is named.

        A failure of the data or the platform is a FAILED result. Only a wrong call or config raises.
        """
        names = tuple(name for target in targets for name in ([target] if isinstance(target, str) else target))
        listed = entities_filter.split(",") if isinstance(entities_filter, str) else entities_filter
        entities = None if listed is None else tuple(name.strip() for name in listed if name.strip())
        request = RunRequest("run", names, entities, as_date(date), as_date(through), retry=not no_retry, force=force)
        return self._start(request, by, progress)

    def replay(self, task: str, batch: Day, *, by: str | None = None, progress: OnProgress = None) -> RunResult:
        """Checks a batch again from bronze under the current contract, and builds the models downstream."""
        return self._start(RunRequest("replay", (task,), batch_id=str(batch)), by, progress)

    def dismiss(
        self, task: str, batch: Day, reason: str, *, by: str | None = None, progress: OnProgress = None
    ) -> RunResult:
        """Gives up a batch that failed, and takes those that waited behind it."""
        return self._start(RunRequest("dismiss", (task,), batch_id=str(batch), reason=reason), by, progress)

    def rebuild(
        self, table: str, *, force: bool = False, by: str | None = None, progress: OnProgress = None
    ) -> RunResult:
        """Rewrites bronze in the declared layout, or silver from the accepted deliveries; models follow.

        With `force`, a batch that fails under the current contract is left out instead of failing the rebuild.
        """
        return self._start(RunRequest("rebuild", (table,), force=force), by, progress)

    def repair(
        self, run_id: str = "last", *, no_retry: bool = False, by: str | None = None, progress: OnProgress = None
    ) -> RunResult:
        """Runs again, under the same id, what did not succeed and what depends on it."""
        return self._with_runner(
            lambda runner: runner.repair(run_id, by or current_user(), retry=not no_retry), progress
        )

    def cancel(self, run_id: str = "last", *, by: str | None = None) -> str:
        """Asks a run to stop, wherever it runs, and returns its id."""
        self.close_dead_runs(self.config)
        with self.store.writing() as connection:
            run = runs.get(connection, run_id)
            if run.ended_at is not None:
                raise UsageError(f"The run {run.run_id} has already ended: {run.status}.")
            runs.update(connection, run, canceled_by=by or current_user())
        return run.run_id

    def locks(self) -> list[Holding]:
        """The locks that are held, and whether each holder lives."""
        self.close_dead_runs(self.config)
        with self.store.reading() as connection:
            return locking.holdings(connection)

    def unlock(self, target: str, run_id: str, reason: str, *, force: bool = False, by: str | None = None) -> Holding:
        """Releases a load's or a model's lock. Its holder, if it still runs, can commit nothing more."""
        config, by, now = self.config, by or current_user(), self.clock()
        if all(holding.lock.target != target for holding in self.locks()):
            target = find_specs(config, target)[0].lock
        reason = config.redact(reason)
        with self.store.writing() as connection:
            holding = locking.unlock(connection, target, run_id, reason, by, now, force=force)
            events.log(connection, Event(now, run_id.partition(".")[0], target, "unlocked", f"By {by}: {reason}"))
        return holding

    def reset_cursor(self, task: str, to: str | None = None, *, by: str | None = None) -> None:
        """Makes the next run read an incremental source again: from `to`, or from its start."""
        config = self.config
        spec = find_entity(config, task)
        if spec.mode != "incremental":
            raise UsageError(f"{spec.task} is not incremental. To load a date again, run it with --date.")
        if to is not None and not spec.entity.cursor:
            raise UsageError(f"{spec.task} keeps a ledger of files, not a cursor, so it can only be reset whole.")
        with self.holding(config, spec.lock, "reset"), self.store.writing() as connection:
            before = cursors.cursor(connection, spec.table).value
            cursors.move(connection, spec.table, cursors.Cursor(None if to is None else str(to), was_reset=True))
            cursors.read_files_again(connection, spec.table)
            message = f"By {by or current_user()}: from {before or 'no cursor'} to {to or 'the start'}."
            events.log(connection, Event(self.clock(), None, spec.task, "cursor_reset", message))

    def _start(self, request: RunRequest, by: str | None, progress: OnProgress) -> RunResult:
        return self._with_runner(lambda runner: runner.start(request, by or current_user()), progress)

    def _with_runner(self, use: Callable[[Runner], RunResult], progress: OnProgress) -> RunResult:
        config, result = self.config, None
        try:
            with watching_the_store(config, self.clock):
                result = use(self.runner(config, progress))
                if result.store_failed:
                    raise LoadError(Code.OPS_STORAGE, result.message)
                return result
        except LoadError as error:
            # The state store is out of reach, so this outcome cannot be recorded.
            run_id, message = new_run_id(self.clock()), config.redact(error.message)
            return result or RunResult(run_id, Status.FAILED, error.code, message, store_failed=True)
