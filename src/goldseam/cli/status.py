"""The command `status`: what is broken now, since when, and whose it is."""

import typer

import goldseam
from goldseam.cli.context import Json, command_line, project_of
from goldseam.cli.output import Count, ago, badge, say, say_json, say_table
from goldseam.codes.phrases import listed

commands = typer.Typer()

_NAMED = 5


@commands.command(rich_help_panel="Look")
def status(context: typer.Context, as_json: Json = False) -> None:
    """Show what is broken, since when and whose it is, then where every table stands."""
    found = project_of(context).status()
    if as_json:
        say_json(found)
        return
    _say_what_is_broken(context, found)
    rows = [
        (
            table.table,
            (table.status or "never run") if table.enabled else "parked",
            table.batch_id,
            None if table.rows is None else Count(table.rows),
            ago(table.succeeded_at, found.at),
            "; ".join(_remarks(table)),
        )
        for table in found.tables
    ]
    if rows:
        say()
        say_table(("table", "status", "batch", "rows", "last success", ""), rows)


def _say_what_is_broken(context: typer.Context, found: "goldseam.ProjectStatus") -> None:
    for incident in found.incidents:
        _say_incident(context, incident, found)
    covered = {task for incident in found.incidents for task in incident.tasks}
    unreported = [table for table in found.broken if table.task not in covered]
    for table in unreported:
        since = f"since {ago(table.failing_since, found.at)}"
        say(badge("FAILED"), "  ", (table.task, "bold"), f"  {table.code}  owner: {table.owner or 'nobody'}  {since}")
        say(f"  {table.message}")
        say("  Next: ", command_line(context, f"goldseam diagnose {table.run_id}"))
    faults = [
        f"The lock of {held.lock.target} is abandoned. To release it: {held.unlock_command}"
        for held in found.abandoned_locks
    ]
    faults += [*found.config_errors, *([found.scheduler.message] if found.scheduler.has_stopped else [])]
    for fault in faults:
        say(badge("error"), f"  {fault}")
    if not (found.incidents or unreported or faults):
        say(("Nothing is broken.", "green"))
    if found.scheduler.trouble:
        say(badge("warning"), f"  The last tick had trouble: {found.scheduler.trouble}")
    if found.scheduler.is_needed and found.scheduler.last_tick_at is None:
        say((found.scheduler.message, "dim"))


def _say_incident(context: typer.Context, incident: "goldseam.Incident", found: "goldseam.ProjectStatus") -> None:
    has_failed = any(table.task in incident.tasks and table.code == incident.code for table in found.broken)
    details = [
        incident.code,
        f"owner: {incident.owner or 'nobody'}",
        f"since {ago(incident.opened_at, found.at)}",
        f"incident {incident.incident_id}",
        *([f"acknowledged by {incident.acknowledged_by}"] if incident.acknowledged_by else []),
        *(["silenced"] if incident.incident_id in found.silenced else []),
    ]
    kind = badge("FAILED") if has_failed else ("OPEN  ", "bold red" if incident.urgent else "yellow")
    subject = incident.tasks[0] if len(incident.tasks) == 1 else incident.subject
    say(kind, "  ", (subject, "bold"), "  ", "  ".join(details))
    say("  " + incident.message.replace("\n", "\n  "))
    if incident.impact:
        say(f"  Downstream: {listed(incident.impact, _NAMED)}")
    if incident.next_command:
        say("  Next: ", command_line(context, incident.next_command))


def _remarks(table: "goldseam.TableStatus") -> list[str]:
    remarks = [
        f"[{table.endorsement}]" if table.endorsement else None,
        table.code if table.code != "NONE" else None,
        table.condition if table.condition in ("stale", "blocked") else None,
        f"behind {', '.join(table.behind)}" if table.behind else None,
    ]
    return [remark for remark in remarks if remark]
