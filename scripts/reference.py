"""Writes the reference pages from the code that they describe: `make docs`."""

import re
import typing
from collections.abc import Iterator
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo

from goldseam.cli.app import app
from goldseam.codes.registry import SPECS, Code, Urgency
from goldseam.codes.runbooks import Runbooks
from goldseam.config.base import Section, format_duration
from goldseam.config.entity import Entity
from goldseam.config.json_schema import KINDS
from goldseam.config.source_kinds import BUILT_IN, Connection, source_kind

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = "<!-- Written by `make docs` from the code. Do not edit. -->"
_FILES = {"project": "goldseam.yml", "load": "loads/*.yml", "model": "models/*.yml", "job": "jobs/*.yml"}


def pages() -> dict[Path, str]:
    written = {"yaml.md": _yaml(), "commands.md": _commands(), "codes.md": _codes()}
    return {DOCS / name: "\n".join([_GENERATED, "", *lines]).rstrip() + "\n" for name, lines in written.items()}


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _table(*header: str) -> list[str]:
    return [_row(*header), "|" + "---|" * len(header)]


def _yaml() -> Iterator[str]:
    yield "# YAML reference\n"
    yield "Every key of every file. [Concepts](concepts.md) gives the rules that all files share.\n"
    seen: set[type[Section]] = set()
    for kind, model in KINDS.items():
        yield f"## {_FILES[kind]}\n"
        waiting: list[type[Section]] = [model]
        while waiting:
            if (section := waiting.pop(0)) not in seen:
                seen.add(section)
                yield from _section(section, is_file=section is model)
                waiting += [each for field in _fields(section).values() for each in _sections_in(field.annotation)]


def _section(section: type[Section], *, is_file: bool) -> Iterator[str]:
    if not is_file:
        yield f"### {_title(section)}\n"
    yield " ".join((section.__doc__ or "").split()) + "\n"
    yield from _table("key", "default", "meaning")
    # A section's own keys come before those that it shares with others.
    own = vars(section).get("__annotations__", {})
    for name, field in sorted(_fields(section).items(), key=lambda item: item[0] not in own):
        links = [
            f"[{_title(each)}](#{_title(each).lower().replace(' ', '-')})" for each in _sections_in(field.annotation)
        ]
        choices = ", ".join(f"`{each}`" for each in _choices(field.annotation) if each not in (field.description or ""))
        remarks = [
            field.description or "",
            f"See {', '.join(links)}." if links else "",
            choices and f"Takes {choices}.",
        ]
        yield _row(f"`{field.alias or name}`", _default(field), " ".join(remarks))
    yield ""


def _fields(section: type[Section]) -> dict[str, FieldInfo]:
    """Returns the keys to list. Those that every entity has are listed once, under Entity."""
    fields = section.model_fields
    if section is Entity:
        return fields
    shared = Entity.model_fields if issubclass(section, Entity) else ()
    valid = section.valid_keys()
    return {name: field for name, field in fields.items() if (field.alias or name) in valid and name not in shared}


def _title(section: type[Section]) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", section.__name__).capitalize()


def _sections_in(annotation: Any) -> list[type[Section]]:
    if annotation is Connection:
        return [source_kind(name).connection for name in BUILT_IN]
    if annotation is Entity:
        return [Entity, *(source_kind(name).entity for name in BUILT_IN)]
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for argument in typing.get_args(annotation) for section in _sections_in(argument)]


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return [value for value in typing.get_args(annotation) if isinstance(value, str) and value.strip()]
    return [choice for argument in typing.get_args(annotation) for choice in _choices(argument)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if field.default_factory or value is None or value in ((), {}, ""):
        return ""
    if isinstance(value, timedelta):
        return f"`{format_duration(value)}`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _commands() -> Iterator[str]:
    yield "# Commands\n"
    yield "`goldseam [--project DIR] [--log-format text|json] COMMAND`. `GOLDSEAM_PROJECT` and `GOLDSEAM_LOG_FORMAT`"
    yield "can give these instead. [Integrations](integrations.md) covers the log, colour and shell completion.\n"
    yield "The exit status is 0 for OK and WARN, 1 for FAILED or findings, and 2 for a wrong call or config."
    yield "With `--json`, standard output is one JSON document and nothing else."
    yield "Each command is a method of the same name in the [Python API](python.md).\n"
    panels: dict[str, list[Any]] = {}
    for command in typer.main.get_command(app).commands.values():
        panels.setdefault(command.rich_help_panel or "Other", []).append(command)
    for panel, commands in panels.items():
        yield f"## {panel}\n"
        for command in commands:
            yield from _command(command)


def _command(command: Any, group: str = "") -> Iterator[str]:
    if hasattr(command, "commands"):
        yield from (line for each in command.commands.values() for line in _command(each, f"{command.name} "))
        return
    yield f"### {group}{command.name}\n"
    yield " ".join(command.help.split()) + "\n"
    shown = [each for each in command.params if each.opts != ["--json"]]
    if shown:
        yield from _table("argument", "meaning")
        for each in shown:
            name = each.opts[0] if each.opts[0].startswith("-") else (each.metavar or each.name.upper()).strip("[]")
            yield _row(f"`{name}`" + (" (required)" if each.required else ""), each.help or "")
        yield ""


def _codes() -> Iterator[str]:
    yield "# Codes\n"
    yield f"A task that is OK has the code {Code.NONE}. Every other code has a role and a runbook:"
    yield "`goldseam runbook CODE` prints it, and [`goldseam diagnose`](diagnosis.md) answers its checks.\n"
    yield from _table("code", "meaning", "role", "handling")
    for code, spec in SPECS.items():
        role = spec.role + (f"; {spec.role_in_model} in a model" if spec.role_in_model else "")
        handling = {Urgency.URGENT: "urgent", Urgency.DIGEST: "digest", Urgency.SILENT: "nobody is told"}[spec.urgency]
        link = f"[{code}](../src/goldseam/codes/pages/{code}.md)"
        yield _row(
            link, Runbooks({}).get(code).meaning, role, f"retried, then {handling}" if spec.transient else handling
        )


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
