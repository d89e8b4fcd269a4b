"""Writes values and comments as the YAML of a drafted load."""

import json


def flow(value: object) -> str:
    """Returns a value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    is_plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("null", "true", "false")
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
