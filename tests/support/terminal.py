"""Runs the command line in this process, which spares a test the start of Python."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import typer.main

from goldseam.cli.app import main


@dataclass
class Typed:
    status: int
    out: str
    err: str


# Typer builds every command anew for each call.
_built_once = cache(typer.main.get_command)


def typed(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), patch("typer.main.get_command", _built_once):
        try:
            main([*map(str, arguments)])
        except SystemExit as ending:
            return Typed(ending.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("The command line returned without an exit status.")
