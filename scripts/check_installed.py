"""Checks an installation with no extras, for `.ci/check-wheel`. Standard input lists the files that it must hold."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Iterator
from importlib.metadata import distribution

import goldseam

_EXTRAS = (
    "psycopg",
    "adbc_driver_manager",
    "adbc_driver_postgresql",
    "paramiko",
    "pyspark",
    "apprise",
    "openlineage",
    "attrs",
    "requests",
)
_OF_EXTRAS = (
    "goldseam.integrations.openlineage.",
    "goldseam.engines.",
    "goldseam.sources.database.",
    "goldseam.storage.sftp.",
)
_RUN_WHEN_IMPORTED = ("goldseam.__main__", "goldseam.state.migrations.env")
_FIELDS = ("Name", "Version", "Summary", "Description", "License-Expression", "License-File", "Requires-Python")


def faults(expected: set[str]) -> Iterator[str]:
    installed = distribution("goldseam")
    files = {file.as_posix() for file in installed.files or () if file.parts[0] == "goldseam" and file.suffix != ".pyc"}
    yield from (f"{name} is not installed." for name in sorted((expected | {"goldseam/py.typed"}) - files))
    yield from (f"{name} is installed, but is not in the source." for name in sorted(files - expected))
    yield from (f"The metadata has no {name}." for name in _FIELDS if not installed.metadata.get(name))
    if installed.metadata["Description-Content-Type"] != "text/markdown":
        yield "The description is not marked as Markdown."
    yield from (
        f"PyPI refuses the requirement {each}." for each in installed.requires or () if re.search("@|://", each)
    )
    # The tests run beside the development tools, where an undeclared dependency goes unseen.
    for module in pkgutil.walk_packages(goldseam.__path__, "goldseam."):
        try:
            if module.name not in _RUN_WHEN_IMPORTED:
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            if not ((error.name or "").partition(".")[0] in _EXTRAS and module.name.startswith(_OF_EXTRAS)):
                yield f"{module.name} needs {error.name}, which is not a dependency."


if __name__ == "__main__":
    sys.exit("\n".join(faults(set(sys.stdin.read().splitlines()))) or 0)
