"""The commands `runs`, `show`, `sql`, `quarantine` and `runbook`."""

import csv
import json
import sys
from enum import StrEnum
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import Annotated

import typer

import goldseam
from goldseam.cli import completion
from goldseam.cli.context import Json, RunId, project_of
from goldseam.cli.output import Count, complain, console, printable, say, say_json, say_table
from goldseam.cli.run import say_task, say_verdict
from goldseam.codes import Code, UsageError
from goldseam.codes.runbooks import Runbooks
from goldseam.config.durations import format_duration
from goldseam.reports.json_form import jsonable, python_rows

commands = typer.Typer()

_TABLE_ROWS = 1000
_RUN_FIELDS = ("run_id", "action", "targets", "status", "code", "message", "started_by", "started_at", "ended_at")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@commands.command(rich_help_panel="Look")
def runs(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    failed: Annotated[bool, typer.Option("--failed", help="Only runs that failed, repaired ones too.")] = False,
    canceled: Annotated[bool, typer.Option("--canceled", help="Only runs that were canceled with no failure.")] = False,
    as_json: Json = False,
) -> None:
    """List the latest runs."""
    found = project_of(context).runs(limit, failed=failed, canceled=canceled)
    if as_json:
        fields = (*_RUN_FIELDS, "config_hash", "git_commit", "repairs", "took", "passes")
        say_json([{name: getattr(run, name) for name in fields} for run in found])
        return
    header = ("run", "status", "code", "started (UTC)", "took", "what")
    say_table(header, map(_run_row, found), if_empty="There is no such run yet.")


def _run_row(run: "goldseam.RunSummary") -> tuple[object, ...]:
    code = "" if run.code == Code.NONE else run.code
    took = None if run.took is None else format_duration(run.took)
    what = ", ".join(filter(None, (f"{run.action} {run.targets}", run.dates, run.repair_note)))
    return run.run_id, run.status or "running", code, f"{run.started_at:%Y-%m-%d %H:%M}", took, what


@commands.command(rich_help_panel="Look")
def show(
    context: typer.Context,
    run_id: RunId,
    events: Annotated[bool, typer.Option("--events", help="Add the event log, with tracebacks.")] = False,
    as_json: Json = False,
) -> None:
    """Show one run, task by task."""
    project = project_of(context)
    result = project.show(run_id)
    logged = project.events(result.run_id) if events else []
    if as_json:
        say_json(result.to_json() | ({"events": logged} if events else {}))
        return
    for event in logged:
        say((f"{event.logged_at:%H:%M:%S} {event.event:<16}", "dim"), f"{event.task or 'run'}  {event.message}")
        if event.detail:
            say(("    " + event.detail.strip().replace("\n", "\n    "), "dim"))
    for task in result.tasks:
        say_task(task)
    say_verdict(context, result)


@commands.command(rich_help_panel="Look")
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="One statement that reads, or - for standard input.")],
    form: Annotated[Format, typer.Option("--format", help="How to print the rows.")] = Format.TABLE,
    as_json: Json = False,
) -> None:
    """Query bronze, silver, quarantine, audit, gold and control, read-only."""
    with project_of(context).sql_batches(sys.stdin.read() if query == "-" else query) as batches:
        names, rows = batches.schema.names, python_rows(batches)
        if as_json or form is Format.JSON:
            # Nothing is printed until the query has ended, so that an error never follows half a document.
            lines = [json.dumps(dict(zip(names, jsonable(row), strict=True))) for row in rows]
            print("[\n" + ",\n".join(lines) + "\n]" if lines else "[]")
        elif form is Format.CSV:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(names)
            writer.writerows([_cell(value) for value in jsonable(row)] for row in rows)
        else:
            shown = islice(rows, _TABLE_ROWS)
            say_table(names, ([v if isinstance(v, Number) else _cell(jsonable(v)) for v in row] for row in shown))
            if next(rows, None) is not None:
                complain(f"Only the first {_TABLE_ROWS:,} rows are shown. For all of them, use --format csv or json.")


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else value


@commands.command(rich_help_panel="Look")
def quarantine(
    context: typer.Context,
    table: Annotated[
        str, typer.Argument(help="The table's name, or LOAD.entity.", autocompletion=completion.contracted)
    ],
    batch: Annotated[str | None, typer.Option(help="Only this batch.")] = None,
    export: Annotated[
        Path | None, typer.Option(help="Write the rows to a CSV file that is safe to open in Excel.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a table's rejected rows by reason. Sensitive values are masked."""
    rejects = project_of(context).quarantine(table, batch, export)
    if as_json:
        say_json(rejects)
        return
    say((rejects.table, "bold"), f"{f', batch {batch}' if batch else ''}: {rejects.rows:,} rejected")
    rows: list[tuple[object, ...]] = []
    for reason in rejects.reasons:
        for place, sample in enumerate(reason.samples):
            values = ", ".join(f"{name}={'null' if v is None else repr(v[:60])}" for name, v in sample.values.items())
            first = (None, None) if place else (reason.reason, Count(reason.rows))
            rows.append((*first, f"{sample.source_file}, row {sample.row_number}", values))
    if rows:
        say_table(("reason", "rows", "for example", ""), rows)
    if export:
        say(f"Written to {export}.")


@commands.command(rich_help_panel="Look")
def runbook(
    context: typer.Context,
    code: Annotated[
        str | None, typer.Argument(help="A code; without one, all are listed.", autocompletion=completion.codes)
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a code's runbook: what it means, whose it is, what to check and how to recover."""
    runbooks = _runbooks(context)
    pages = [runbooks.get(each) for each in ([code] if code else runbooks.codes)]
    rows = [(page.code, runbooks.spec(page.code).role, page.meaning, page.page) for page in pages]
    if as_json:
        entries = [dict(zip(("code", "role", "meaning", "page"), row, strict=True)) for row in rows]
        say_json(entries[0] if code else entries)
    elif not code:
        say_table(("code", "role", "meaning"), [row[:3] for row in rows])
    elif sys.stdout.isatty():
        from rich.markdown import Markdown

        console().print(Markdown(printable(pages[0].page)), soft_wrap=False)
    else:
        say(pages[0].page.rstrip())


def _runbooks(context: typer.Context) -> Runbooks:
    """Returns the project's runbooks, or the built-in ones where there is no project or its config is broken."""
    from goldseam.project import workspace_of

    try:
        return workspace_of(project_of(context)).config.runbooks
    except UsageError:
        return Runbooks({})
