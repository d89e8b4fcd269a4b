"""The kinds of source, by their connection's `type`: the built-in ones, and those that other packages register."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from inspect import get_annotations
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import Field

from goldseam.codes import UsageError, unknown
from goldseam.config.base import Section
from goldseam.config.entity import Entity

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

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

    def __post_init__(self) -> None:
        if not (issubclass(self.connection, Connection) and issubclass(self.entity, Entity)):
            raise TypeError("SourceKind takes subclasses of Connection, Entity and Source, in that order")
        own = {key for base in self.entity.__mro__ if base not in Entity.__mro__ for key in get_annotations(base)}
        if taken := sorted(own & Entity.model_fields.keys()):
            raise TypeError(f"every entity has the key `{taken[0]}`, so this kind's own needs another name")
        if not {*self.entity.date_keys, *self.entity.needs_one_of} <= self.entity.model_fields.keys():
            raise TypeError("`date_keys` and `needs_one_of` must be tuples of the entity's keys")

    def source_class(self, name: str) -> Any:
        """Returns the class that reads the kind called `name`, importing its libraries. Raises `UsageError`."""
        source = self.source
        if not isinstance(source, str):
            return source
        return _resolved(f"The reader of the source type '{name}', {source},", lambda: resolve_name(source))


@cache
def source_kind(name: str) -> SourceKind:
    """Returns the kind with this name, or raises `UsageError`. Only one that is not built in is searched for."""
    if name in BUILT_IN:
        built_in: SourceKind = resolve_name(BUILT_IN[name])
        return built_in
    registered = _registered()
    if name not in registered:
        advice = "Any other type comes from a package, which must be installed beside Goldseam."
        raise UsageError(f"{unknown('type', name, {*BUILT_IN, *registered})} {advice}")
    return _imported(name, registered[name])


def installed_kinds() -> dict[str, SourceKind]:
    """Returns every kind that can be used, importing each package that registers one."""
    kinds = {}
    for name in (*BUILT_IN, *sorted(_registered())):
        with suppress(UsageError):
            kinds[name] = source_kind(name)
    return kinds


def plugin_faults() -> Iterator[str]:
    """Yields a message for each registered kind that cannot be used, whether or not a load names it."""
    for name, entries in sorted(_registered().items()):
        try:
            _imported(name, entries).source_class(name)
        except UsageError as error:
            yield str(error)


def _registered() -> dict[str, list["EntryPoint"]]:
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINT_GROUP)
    return {name: list(found.select(name=name)) for name in found.names}


def _imported(name: str, entries: list["EntryPoint"]) -> SourceKind:
    packages = " and ".join(sorted(entry.dist.name for entry in entries if entry.dist))
    if len(entries) > 1:
        raise UsageError(f"The packages {packages} both register the source type '{name}'. Uninstall one of them.")
    subject = f"The source type '{name}' of the package {packages}"
    if name in BUILT_IN:
        raise UsageError(f"{subject} is ignored, since that type is built in. Uninstall it, or have it renamed.")
    kind = _resolved(subject, entries[0].load)
    if not isinstance(kind, SourceKind):
        raise UsageError(f"{subject} points at {entries[0].value}, which is not a SourceKind.")
    return kind


def _resolved(subject: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except Exception as error:
        raise UsageError(f"{subject} cannot be imported ({type(error).__name__}: {error}).") from error
