"""The options and helpers that every command shares: opening the project, and suggesting a next command."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import goldseam
from goldseam.cli import completion

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
RunId = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, or `last`.", autocompletion=completion.words("last"))
]
Deployed = Annotated[bool, typer.Option("--deployed", help="Use the deployed config, not the files here.")]
Reason = Annotated[str, typer.Option("--reason", help="Why; it is kept on record.")]

WORKERS = "goldseam.workers"
"""In a context's `meta`: the workers that were started ahead of the command, if any."""

_TAKE_DEPLOYED = ("run ", "repair ", "replay ", "dismiss ", "retract ", "rebuild ")


class Commands(TyperGroup):
    """A group of commands whose help shows a flag bare, where Typer would put `<bool>` beside it."""

    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _with_bare_flags(command.get_params(ctx))
        return command


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    for each in parameters:
        if getattr(each, "is_flag", False):
            each.metavar = ""
    return parameters


def project_of(context: typer.Context, *, deployed: bool = False) -> "goldseam.Project":
    """Opens the project that `--project` names, and closes it when the command ends."""
    project = goldseam.open(context.obj, deployed=deployed)
    context.call_on_close(project.close)
    return project


def command_line(context: typer.Context, command: str) -> str:
    """Returns a command to suggest, so that it works from the folder that this one was typed in.

    Another program's command, as a job may report, stays as it is.
    """
    program, _, arguments = command.partition(" ")
    if program != "goldseam":
        return command
    from_files = not context.params.get("deployed") or not arguments.startswith(_TAKE_DEPLOYED)
    return goldseam_in(context.obj, arguments if from_files else f"{arguments} --deployed")


def goldseam_in(project: str, arguments: str) -> str:
    named = "" if project == "." else f'--project "{project}" ' if " " in project else f"--project {project} "
    return f"goldseam {named}{arguments}"
