"""A run on the screen: each task as it ends, what goes on meanwhile, and the verdict."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from goldseam.cli.context import command_line
from goldseam.cli.output import badge, console, printable, say, say_json

if TYPE_CHECKING:
    from goldseam.runner.observers import Progress
    from goldseam.runner.results import RunResult
    from goldseam.state.task_runs import TaskRun

OnProgress = Callable[["Progress"], None]


def say_task(task: "TaskRun") -> None:
    is_notable = task.status in ("WARN", "FAILED")
    details = [task.batch_id, task.code if is_notable else None, f"owner: {task.owner}" if task.owner else None]
    details.append(f"{task.attempts} attempts" if task.attempts > 1 else None)
    head = (badge(task.status or task.state, 6), "  ", (task.task, "bold"), *(f"  {each}" for each in details if each))
    if is_notable:
        say(*head)
        say("  " + task.message.replace("\n", "\n  "))
    else:
        say(*head, (f"  {task.message}", "dim"))


def say_verdict(context: typer.Context, result: "RunResult") -> None:
    code = "" if result.code in (None, "NONE") else f"  {result.code}"
    say(f"\nRun {result.run_id}: ", badge(result.status or "running"), code)
    if not any(task.failed or task.status == "WARN" for task in result.tasks) and (code or not result.tasks):
        say(f"  {result.message}")
    if result.failed and result.tasks:
        say("Next: ", (command_line(context, f"goldseam diagnose {result.run_id}"), "bold"))
    elif warned := next((task for task in result.tasks if task.rejected_rows and task.batch_id), None):
        say("Rejects: ", command_line(context, f"goldseam quarantine {warned.table_name} --batch {warned.batch_id}"))


def follow(context: typer.Context, as_json: bool, start: Callable[[OnProgress | None], "RunResult"]) -> None:
    """Shows a run to its end, and exits 1 if it failed."""
    from goldseam.runner.results import Interrupted

    try:
        if as_json:
            result = start(None)
        else:
            with _live() as show:
                result = start(show)
    except Interrupted as interrupt:
        result = interrupt.result
    say_json(result) if as_json else say_verdict(context, result)
    raise typer.Exit(1 if result.failed else 0)


@contextmanager
def _live() -> Iterator[OnProgress]:
    if not sys.stdout.isatty():
        yield _say_progress
        return
    from rich.progress import Progress as Bars
    from rich.progress import SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

    lines: dict[int, TaskID] = {}
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Bars(*columns, console=console(), transient=True, redirect_stdout=False) as bars:

        def show(progress: "Progress") -> None:
            task = progress.task
            if progress.doing:
                label = f"[{progress.ended}/{progress.total}] {task.task} {task.batch_id or ''}: {progress.doing}"
                if task.position not in lines:
                    lines[task.position] = bars.add_task("", total=None)
                bars.update(lines[task.position], description=printable(label))
            elif not progress.note and task.position in lines:
                bars.remove_task(lines.pop(task.position))
            _say_progress(progress)

        yield show


def _say_progress(progress: "Progress") -> None:
    if progress.note:
        say(badge("note", 6), f"  {progress.task.task}  {progress.note}")
    elif not progress.doing:
        say_task(progress.task)
