"""`serve`."""

import logging
import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from goldseam.cli import logs
from goldseam.cli.context import Deployed, project_of
from goldseam.cli.output import badge, complain, say

if TYPE_CHECKING:
    from goldseam.scheduler.decisions import TickReport

commands = typer.Typer()

_SHORT_TOKEN = 16


@commands.command(rich_help_panel="Operate")
def serve(
    context: typer.Context,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs `console_tokens`.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")] = 8750,
    no_scheduler: Annotated[bool, typer.Option("--no-scheduler", help="Serve the console alone.")] = False,
    deployed: Deployed = False,
) -> None:
    """Run the scheduler and serve the web console, until Ctrl-C."""
    from goldseam.console.server import Server

    server = Server(project_of(context, deployed=deployed), host, port)
    for name, each in server.console.access.tokens.items():
        if len(each.token) < _SHORT_TOKEN:
            complain(
                f"The token of {name} is short enough to be guessed. Use {_SHORT_TOKEN} random characters or more."
            )
    # Ended like Ctrl-C, it cancels its runs and releases their locks.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scheduler = "off" if no_scheduler else "running"
    if logs.is_json():
        logs.log(logging.INFO, f"The scheduler is {scheduler}.", event="serving", url=server.url)
    else:
        say("The console is at ", (server.url, "bold"), f" and the scheduler is {scheduler}. Ctrl-C stops it.")
    sys.stdout.flush()
    server.serve(scheduler=not no_scheduler, on_tick=_TickLog())


def _say_runs(report: "TickReport") -> None:
    at = (f"{report.at:%Y-%m-%d %H:%M:%S %Z}  ", "dim")
    for decision in report.started:
        say(at, "Started ", (decision.target, "bold"), f": {decision.reason}")
    for run in report.runs:
        say(at, badge(run.status), f"  {run.run_id}  {run.message}")


class _TickLog:
    """A line for each run, and for each trouble when it begins."""

    def __init__(self) -> None:
        self._troubles: list[str] = []

    def __call__(self, report: "TickReport") -> None:
        if logs.is_json():
            for decision in report.started:
                logs.log(logging.INFO, decision.reason, event="scheduled", target=decision.target)
        else:
            _say_runs(report)
        for trouble in report.trouble:
            if trouble not in self._troubles:
                complain(trouble)
        self._troubles = list(report.trouble)
        sys.stdout.flush()
