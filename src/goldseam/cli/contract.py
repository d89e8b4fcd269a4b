"""The commands `contract import` and `contract export`."""

from pathlib import Path
from typing import Annotated

import typer

import goldseam
from goldseam.cli import completion
from goldseam.cli.context import Commands, project_of
from goldseam.cli.output import complain, say
from goldseam.codes import UsageError

commands = typer.Typer()
contract = typer.Typer(
    cls=Commands, no_args_is_help=True, help="Exchange contracts in the Open Data Contract Standard v3."
)
commands.add_typer(contract, name="contract", rich_help_panel="Set up")

Output = Annotated[Path | None, typer.Option("--output", "-o", help="A new file to write; standard output by default.")]


@contract.command("import")
def import_(file: Annotated[Path, typer.Argument(help="A data contract.")], output: Output = None) -> None:
    """Draft a load from a data contract, and list what it cannot express."""
    imported = goldseam.Project.contract_import(file)
    _write(imported.yaml, output)
    complain(*(f"Not expressed: {each}" for each in imported.unexpressed))


@contract.command("export")
def export(
    context: typer.Context,
    target: Annotated[str, typer.Argument(help="A load or an entity.", autocompletion=completion.loads_and_entities)],
    output: Output = None,
) -> None:
    """Write a load's or an entity's contracts as a data contract."""
    _write(project_of(context).contract_export(target), output)


def _write(text: str, output: Path | None) -> None:
    if output is None:
        say(text.rstrip("\n"))
        return
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{output} was not written: {error.strerror}.") from error
