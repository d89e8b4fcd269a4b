"""The command `status`: what is broken now, since when, and whose it is."""

from typing import Annotated

import typer

import goldseam
from goldseam.cli.context import Json, command_line, project_of
from goldseam.cli.output import Count, ago, badge, say, say_json, say_table
from goldseam.codes.phrases import listed

commands = typer.Typer()

_NAMED = 5
_WORDS = {"ok": "OK", "warn": "WARN", "failed": "FAILED", "new": "never run"}


@commands.command(rich_help_panel="Look")
def status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless every enabled table is `ok`.")] = False,
    as_json: Json = False,
) -> None:
    """Show what is broken, since when and whose it is, then where every table stands."""
    found = project_of(context).status()
    if as_json:
        say_json(found)
    else:
        _say_what_is_broken(context, found)
        _say_tables(found)
    if check and not found.is_ok:
        raise typer.Exit(1)


def _say_tables(found: "goldseam.ProjectStatus") -> None:
    rows = [
        (
            table.table,
            _WORDS.get(table.condition, table.condition),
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
    lacking = [table for table in found.tables if table.enabled and any(gap.task == table.task for gap in table.gaps)]
    for table in lacking:
        _say_gaps(context, table, told={incident.run_id for incident in found.incidents if incident.run_id})
    faults = [
        f"The lock of {held.lock.target} is abandoned. To release it: {held.unlock_command}"
        for held in found.abandoned_locks
    ]
    faults += [*found.config_errors, *([found.scheduler.message] if found.scheduler.has_stopped else [])]
    for fault in faults:
        say(badge("error"), f"  {fault}")
    if not (found.incidents or unreported or lacking or faults):
        lagging = [table for table in found.tables if table.condition in ("blocked", "stale", "behind")]
        for table in lagging[:_NAMED]:
            say((table.condition.upper(), "yellow"), "  ", (table.table, "bold"), f"  {table.summary}")
        if not lagging:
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


def _say_gaps(context: typer.Context, table: "goldseam.TableStatus", told: set[str]) -> None:
    """Says what an entity lacks, unless the incidents of the runs in `told` have said it all."""
    gaps = [gap for gap in table.gaps if gap.run_id not in told]
    if gaps:
        say(("INCOMPLETE", "bold yellow"), "  ", (table.task, "bold"), f"  owner: {table.table_owner or 'nobody'}")
        say(f"  {table.summary}")
    for gap in gaps[-_NAMED:]:
        if gap.advice:
            say("  First: ", command_line(context, gap.advice))
        say("  Next: ", command_line(context, gap.next_command))
        if gap.remedy:
            say("    or: ", command_line(context, gap.dismiss_command))


def _remarks(table: "goldseam.TableStatus") -> list[str]:
    remarks = [
        f"[{table.endorsement}{', lapsed' * table.endorsement_lapsed}]" if table.endorsement else None,
        table.code if table.code != "NONE" else None,
        f"missing {listed(table.missing_batches)}" if table.missing_batches else None,
        "stale" if table.is_stale and table.condition != "stale" else None,
        f"behind {', '.join(table.behind)}" if table.behind else None,
    ]
    return [remark for remark in remarks if remark]
