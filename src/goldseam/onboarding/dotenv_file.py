"""Adds secrets to a project's `.env`, which only its owner may read and git ignores."""

import codecs
import io
import os
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from goldseam.config.yaml_tree import decode


def add_variables(project: Path, variables: Mapping[str, str]) -> list[Path]:
    """Appends the variables, whose values need no quotes, unless the file has them. Returns the files changed."""
    file, ignore, changed = project / ".env", project / ".gitignore", []
    if not {".env", "/.env"} & {line.strip() for line in _text(ignore).splitlines()}:
        _append(ignore, ".env\n")
        changed.append(ignore)
    held = dotenv_values(stream=io.StringIO(_text(file)), interpolate=False)
    if lines := [f"{name}={value}\n" for name, value in variables.items() if held.get(name) != value]:
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
        file.chmod(0o600)
        _append(file, "".join(lines))
        changed.append(file)
    return changed


def _text(file: Path) -> str:
    return decode(file.name, file.read_bytes()) if file.is_file() else ""


def _append(file: Path, lines: str) -> None:
    text = _text(file)
    with file.open("a+b") as stream:
        stream.seek(0)
        # PowerShell's `>` writes UTF-16.
        encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(stream.read(2), "utf-8")
        stream.write(("\n" * (text[-1:] not in ("", "\n")) + lines).encode(encoding))
