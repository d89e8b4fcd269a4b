"""Merges a load's `defaults:` under each entity's own keys, as written. Each key keeps its line."""

from copy import copy
from typing import Any

from goldseam.config.yaml_tree import KeyPath, Mapping

# What an entity says for itself, and the defaults that could only contradict it.
_RULED_OUT = {
    ("mode", "snapshot"): ("cursor", "lookback"),
    ("cursor", None): ("lookback",),
    ("write", "append"): ("deletes", "max_delete_ratio"),
    ("write", "replace"): ("deletes", "max_delete_ratio"),
    ("deletes", None): ("max_delete_ratio",),
}


def with_defaults(load: Any) -> Any:
    """Returns a load's tree with whole entities. One of the wrong shape is left for validation to report."""
    if not _has_defaults(load):
        return load
    merged, entities = copy(load), copy(load["entities"])
    for name, own in entities.items():
        entities[name] = _entity(Mapping() if own is None else own, load["defaults"])
    merged["entities"] = entities
    return merged


def inherited_values(load: Any) -> int:
    """Returns the most values that merging can add to a load's tree."""
    return _size(load["defaults"]) * len(load["entities"]) if _has_defaults(load) else 0


def _has_defaults(load: Any) -> bool:
    return isinstance(load, Mapping) and all(isinstance(load.get(key), Mapping) for key in ("defaults", "entities"))


def _size(node: Any) -> int:
    return 1 + sum(map(_size, node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()))


def _entity(own: Any, defaults: Mapping) -> Any:
    contract = defaults.get("contract")
    if isinstance(own, Mapping) and "contract" not in own and isinstance(contract, Mapping):
        # With no columns from either, it stops at bronze.
        defaults = defaults if "columns" in contract else _without(defaults, "contract")
    return _merged(own, defaults, ())


def _merged(own: Any, default: Any, at: KeyPath) -> Any:
    if not (isinstance(own, Mapping) and isinstance(default, Mapping)):
        return own
    if at in ((), ("contract",)):
        said = [keys for (key, value), keys in _RULED_OUT.items() if key in own and own[key] == value]
        default = _without(default, *(key for keys in said for key in keys))
    merged = _without(own, *(key for key in default if own.get(key) is None))
    for key, value in default.items():
        if key in merged:
            pair = own[key], value
            if at == ("contract", "columns") and any(isinstance(each, Mapping) for each in pair):
                pair = _column(own, key), _column(default, key)
            merged[key] = _merged(*pair, (*at, key))
        elif key not in own:
            merged[key], merged.lines[key] = value, default.lines[key]
    return merged


def _column(columns: Mapping, name: str) -> Any:
    """Spells a bare type out, so that `email: string` keeps a default's `sensitive`."""
    if not isinstance(columns[name], str):
        return columns[name]
    column = Mapping()
    column["type"], column.lines["type"] = columns[name], columns.lines[name]
    return column


def _without(mapping: Mapping, *keys: str) -> Mapping:
    kept = Mapping()
    kept.update((key, value) for key, value in mapping.items() if key not in keys)
    kept.lines.update((key, line) for key, line in mapping.lines.items() if key not in keys)
    return kept
