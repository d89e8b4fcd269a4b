"""Shell completion of the project's own names. Only YAML is read, and a fault offers nothing."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from goldseam.codes import SPECS, GoldseamError
from goldseam.config.names import schema_of

if TYPE_CHECKING:
    from goldseam.config.project import ProjectConfig

Completer = Callable[[typer.Context, str], list[str]]

# A shell takes a completion as typed, and a job or a code is named after its file.
_PLAIN = re.compile(r"[\w.-]+")


def _completer(names: Callable[["ProjectConfig"], Iterable[str]], built_in: Iterable[str] = ()) -> Completer:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        from goldseam.config.reader import read_project

        folder = context.find_root().params.get("project") or os.environ.get("GOLDSEAM_PROJECT") or "."
        try:
            found = {*built_in, *names(read_project(Path(folder).expanduser()))}
        except (GoldseamError, OSError):
            found = {*built_in}
        return sorted(name for name in found if name.startswith(incomplete) and _PLAIN.fullmatch(name))

    return complete


def _tables_in(*schemas: str) -> Completer:
    return _completer(lambda config: [table for table in config.writers() if schema_of(table) in schemas])


runnable = _completer(lambda config: [*config.loads, *config.specs, *config.jobs])
writers = _completer(lambda config: [*config.loads, *config.specs])
tasks = _completer(lambda config: config.specs)
models = _completer(lambda config: config.models)
entities = _completer(lambda config: config.entities)
loads_and_entities = _completer(lambda config: [*config.loads, *config.entities])
locks = _completer(lambda config: [*config.loads, *config.models])
contracted = _completer(lambda config: [spec.table for spec in config.entities.values() if spec.contract])
rebuildable = _tables_in("bronze", "silver", "gold")
curated = _tables_in("silver", "gold")
owners = _completer(lambda config: config.settings.owners)
codes = _completer(lambda config: config.runbooks.codes, [*map(str, SPECS)])
silenceable = _completer(lambda config: [*config.loads, *config.specs, *config.jobs, *config.runbooks.codes])


def words(*choices: str) -> Callable[[], list[str]]:
    return lambda: list(choices)
