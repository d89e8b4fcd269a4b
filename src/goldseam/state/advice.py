"""The advice in stored outcomes and incidents, which is withdrawn once followed. The event log keeps what was said."""

from sqlalchemy import Connection, func, select

from goldseam.codes.phrases import run_hint
from goldseam.state.incidents import causes, incidents
from goldseam.state.runs import runs
from goldseam.state.task_runs import task_runs


def withdraw_unlock(connection: Connection, command: str, run_id: str) -> None:
    """Replaces the advice to unlock with the advice to repair, in a holder's run and in those that met its lock."""
    met = select(causes.c.run_id).filter_by(next_command=command, cleared_at=None)
    run_ids = {run_id, *filter(None, connection.scalars(met))}
    for table in (runs, task_runs.table, causes.table, incidents.table):
        own = table.update().where(table.c.run_id.in_(run_ids))
        released = func.replace(table.c.message, run_hint(command), " The lock has been released since.")
        connection.execute(own.where(table.c.message.contains(command, autoescape=True)).values(message=released))
        if "next_command" in table.c:
            repair = "goldseam repair " + table.c.run_id
            connection.execute(own.where(table.c.next_command == command).values(next_command=repair))
