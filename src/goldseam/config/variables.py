"""Fills in `${NAME}` and `${NAME:-default}`, from the environment or `.env`."""

import io
import os
import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from goldseam.config import yaml_tree
from goldseam.config.yaml_tree import KeyPath

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def environment(folder: Path) -> dict[str, str]:
    """Returns the process's variables, and those of the folder's `.env` that it does not set."""
    file = folder / ".env"
    if not file.is_file():
        return dict(os.environ)
    from dotenv import dotenv_values

    text = yaml_tree.decode(".env", file.read_bytes())
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None} | dict(os.environ)


class Filled(NamedTuple):
    """A value that took a variable's place, which may be its default."""

    at: KeyPath
    name: str
    value: str
    before: str
    """What is written in front of the variable."""


@dataclass
class Substitution:
    """Fills in one file's variables. One that is not set stays as written, and is listed in `unset`."""

    variables: Mapping[str, str]
    unset: list[tuple[KeyPath, str]] = field(default_factory=list)
    used: list[tuple[KeyPath, str]] = field(default_factory=list)
    filled: list[Filled] = field(default_factory=list)

    def apply(self, node: Any, path: KeyPath = ()) -> Any:
        if isinstance(node, str):
            return type(node)(_REFERENCE.sub(lambda match: self._value(match, path), node))
        if isinstance(node, yaml_tree.Mapping | yaml_tree.Sequence):
            # An alias shares its anchor's node, which must not be filled in twice.
            filled: Any = copy(node)
            for key in node.lines:
                filled[key] = self.apply(filled[key], (*path, key))
            return filled
        return node

    def _value(self, match: re.Match[str], path: KeyPath) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if default is not None and not self.variables.get(name):
            value = default
        elif name in self.variables:
            self.used.append((path, name))
            value = self.variables[name]
        else:
            self.unset.append((path, name))
            return match[0]
        self.filled.append(Filled(path, name, value, match.string[: match.start()]))
        return value


def names_in(content: bytes) -> list[str]:
    """Returns the variables that a file refers to. Dropping NULs finds them in UTF-16 too."""
    return [name for name, _ in _REFERENCE.findall(content.replace(b"\0", b"").decode(errors="replace")) if name]
