"""The kinds of source, by their connection's `type`: the built-in ones, and those that other packages register."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from pydantic import Field

from goldseam.codes.errors import UsageError, unknown
from goldseam.config.base import Section
from goldseam.config.entity import Entity

ENTRY_POINT_GROUP = "goldseam.sources"
BUILT_IN = {
    "files": "goldseam.sources.files.config:KIND",
    "sql": "goldseam.sources.database.config:KIND",
    "rest": "goldseam.sources.rest.config:KIND",
    "python": "goldseam.sources.python.config:KIND",
}


class Connection(Section):
    """Where a load's data comes from. Each kind of source adds keys of its own."""

    type: str = Field(description="The kind of source.")


@dataclass(frozen=True)
class SourceKind:
    """A kind of source: its YAML keys, and the class that reads it."""

    connection: type[Connection]
    entity: type[Entity]
    source: type[Any] | str
    """A subclass of `Source`, or its `module:name`, which keeps its libraries from loading with every command."""


@cache
def source_kind(name: str) -> SourceKind:
    """Returns the kind with this name, or raises `UsageError`. Only one that is not built in is searched for."""
    if name in BUILT_IN:
        built_in: SourceKind = resolve_name(BUILT_IN[name])
        return built_in
    registered = _registered()
    if name not in registered:
        advice = "Any other type comes from a package, which must be installed beside Goldseam."
        raise UsageError(f"{unknown('type', name, [*BUILT_IN, *registered])} {advice}")
    entry, *others = registered[name]
    if others:
        packages = " and ".join(sorted(map(_package, registered[name])))
        raise UsageError(f"The packages {packages} both register the source type '{name}'. Uninstall one of them.")
    subject = f"The source type '{name}' of the package {_package(entry)}"
    try:
        kind = entry.load()
    except Exception as error:
        raise UsageError(f"{subject} cannot be imported ({type(error).__name__}: {error}).") from error
    if not isinstance(kind, SourceKind):
        raise UsageError(f"{subject} points at {entry.value}, which is not a SourceKind.")
    return kind


def installed_kinds() -> dict[str, SourceKind]:
    """Returns every kind, importing each package that registers one."""
    return {name: source_kind(name) for name in (*BUILT_IN, *sorted(_registered()))}


def _registered() -> dict[str, list[Any]]:
    from importlib.metadata import entry_points

    found: dict[str, list[Any]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name in BUILT_IN:
            raise UsageError(
                f"The package {_package(entry)} registers the source type '{entry.name}', which is built in. "
                "Uninstall it, or have it take another name."
            )
        found.setdefault(entry.name, []).append(entry)
    return found


def _package(entry: Any) -> str:
    return str(entry.dist.name)
