"""Whether a JSON object with no `records` path is one record, or a wrapper around a list of them."""

from dataclasses import dataclass, field

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.names import normalize
from goldseam.formats.base import FormatOptions
from goldseam.formats.json.stream import JsonStream

_LEVELS = 5
_LIST_NAMES = {"data", "records", "results", "result", "rows", "value", "features"}
_WRAPPER_WORDS = {
    *("meta", "metadata", "links", "paging", "pagination", "page", "pages", "offset", "limit", "size", "per"),
    *("count", "total", "next", "previous", "cursor", "token", "has", "more", "ok", "success", "status", "version"),
}


@dataclass(frozen=True)
class _List:
    steps: tuple[str, ...]
    first_keys: frozenset[str] | None
    """None for an empty list."""

    @property
    def path(self) -> str:
        return ".".join(self.steps)


@dataclass
class _Outline:
    keys: list[str] = field(default_factory=list)
    lists: list[_List] = field(default_factory=list)
    """Lists of objects, and empty ones."""
    others: list[tuple[str, ...]] = field(default_factory=list)
    """The paths of every other value."""


def wrapped_records(stream: JsonStream, name: str, options: FormatOptions) -> str | None:
    """The path to the records in the object at the cursor, or None if that is a record. Raises if in doubt."""
    outline = _Outline()
    _survey(stream, (), outline)
    if stream.peek():
        return None
    filled = [found for found in outline.lists if found.first_keys is not None]
    wanted = options.expected_fields
    own = len(wanted.intersection(map(normalize, outline.keys)))
    fits = [found for found in filled if len(wanted & (found.first_keys or set())) > own]
    if own and not fits:
        return None
    if len(fits) == 1:
        return fits[0].path
    likely = [found for found in filled or outline.lists if _is_wrapped(found, outline, options.table)]
    if len(likely) == 1:
        return likely[0].path
    if not filled:
        return None
    choices = " or ".join(f"`records: {found.path}`" for found in filled[:5])
    raise LoadError(
        Code.CFG_INVALID,
        f"{name} is one object with a list of objects inside, so its rows could be either. "
        f"Give the entity {choices} to land the list, or `records: $` to land the object as one row.",
    )


def _survey(stream: JsonStream, steps: tuple[str, ...], outline: _Outline) -> None:
    for key in stream.members():
        if not steps:
            outline.keys.append(key)
        if stream.peek() == "{" and len(steps) < _LEVELS:
            _survey(stream, (*steps, key), outline)
        elif stream.peek() == "[":
            _survey_list(stream, (*steps, key), outline)
        else:
            stream.skip()
            outline.others.append((*steps, key))


def _survey_list(stream: JsonStream, steps: tuple[str, ...], outline: _Outline) -> None:
    first_keys, is_empty = None, True
    for _ in stream.items():
        item, is_empty = stream.value(), False
        if first_keys is None and isinstance(item, dict):
            first_keys = frozenset(map(normalize, item))
    if is_empty or first_keys is not None:
        outline.lists.append(_List(steps, first_keys))
    else:
        outline.others.append(steps)


def _is_wrapped(found: _List, outline: _Outline, entity: str) -> bool:
    """Whether the list has a wrapper's usual name, or nothing stands beside it but counts and paging."""
    if normalize(found.steps[-1]) in {*_LIST_NAMES, normalize(entity)}:
        return True
    beside = [*outline.others, *(other.steps for other in outline.lists if other is not found)]
    return all(any(set(normalize(step).split("_")) <= _WRAPPER_WORDS for step in steps) for steps in beside)
