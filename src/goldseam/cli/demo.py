"""`demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from goldseam.cli.context import goldseam_in
from goldseam.cli.output import badge, say
from goldseam.cli.run_view import say_task

commands = typer.Typer()

_TO_TRY = {
    "status": "what is broken, and whose it is",
    "diagnose last": "why, and how to recover",
    "serve --no-scheduler": "all of it in a browser",
}


@commands.command(rich_help_panel="Set up")
def demo(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where; goldseam-demo by default.")] = None,
) -> None:
    """Build a small example shop and run three weeks of its nights, good and bad. Nothing leaves the machine."""
    from goldseam.onboarding.demo import NIGHTS, play_demo

    folder = folder or Path("goldseam-demo" if context.obj == "." else context.obj)
    for number, night in enumerate(play_demo(folder)):
        if number == 0:
            say((f"{NIGHTS} nights of a small shop, as real runs in {folder}. The quiet ones are not shown.\n", "bold"))
        if night.caption or night.result.failed:
            say((f"{night.day}  ", "dim"), badge(night.result.status, 6), f"  {night.caption or night.result.message}")
            sys.stdout.flush()
    say()
    for task in night.result.tasks:
        if not task.succeeded:
            say_task(task)
    say(("\nThe last night is still broken, and the alerts that were sent are in alerts.jsonl. Try next:", "bold cyan"))
    lines = {goldseam_in(str(folder), arguments): purpose for arguments, purpose in _TO_TRY.items()}
    for line, purpose in lines.items():
        say(f"  {line.ljust(max(map(len, lines)))}", (f"  # {purpose}", "dim"))
