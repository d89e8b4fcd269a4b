"""Making an incremental source be read again."""

from goldseam.codes.errors import UsageError
from goldseam.runner.targets import find_entity
from goldseam.state import cursors, events
from goldseam.state.events import Event
from goldseam.workspace import Workspace, current_user


def reset_cursor(workspace: Workspace, task: str, to: str | None, *, by: str | None) -> None:
    """Makes the next run read an incremental source again: from `to`, or from its start."""
    config = workspace.config
    spec = find_entity(config, task)
    if spec.mode != "incremental":
        raise UsageError(f"{spec.task} is not incremental. To load a date again, run it with --date.")
    if to is not None and not spec.entity.cursor:
        raise UsageError(f"{spec.task} keeps a ledger of files, not a cursor, so it can only be reset whole.")
    with workspace.holding(config, spec.lock, "reset"), workspace.store.writing() as connection:
        before = cursors.cursor(connection, spec.table).value
        cursors.move(connection, spec.table, cursors.Cursor(None if to is None else str(to), was_reset=True))
        cursors.read_files_again(connection, spec.table)
        message = f"By {by or current_user()}: from {before or 'no cursor'} to {to or 'the start'}."
        events.log(connection, Event(workspace.clock(), None, spec.task, "cursor_reset", message))
