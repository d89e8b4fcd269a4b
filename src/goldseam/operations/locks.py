"""The locks that are held, and releasing one by hand."""

from goldseam.runner import locking
from goldseam.runner.locking import Holding
from goldseam.runner.targets import find_specs
from goldseam.state import events
from goldseam.state.events import Event
from goldseam.state.runs import run_id_of
from goldseam.workspace import Workspace, current_user


def held_locks(workspace: Workspace) -> list[Holding]:
    """The locks that are held, and whether each holder lives."""
    workspace.close_dead_runs(workspace.config)
    with workspace.store.reading() as connection:
        return locking.holdings(connection)


def unlock(workspace: Workspace, target: str, run_id: str, reason: str, *, force: bool, by: str | None) -> Holding:
    """Releases a load's or a model's lock. Its holder, if it still runs, can commit nothing more."""
    config, by, now = workspace.config, by or current_user(), workspace.clock()
    if all(holding.lock.target != target for holding in held_locks(workspace)):
        target = find_specs(config, target)[0].lock
    reason = config.redact(reason)
    with workspace.store.writing() as connection:
        holding = locking.unlock(connection, target, run_id, reason, by, now, force=force)
        events.log(connection, Event(now, run_id_of(run_id), target, "unlocked", f"By {by}: {reason}"))
    return holding
