"""Writes values and comments as the YAML of a drafted load."""

import json


def flow(value: object) -> str:
    """Returns a value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    is_plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("null", "true", "false")
    if is_plain:
        return str(value)
    return quoted(literal(value)) if isinstance(value, str) else json.dumps(value)


def literal(text: str) -> str:
    """Returns a text in which nothing is taken for a variable."""
    return text.replace("${", "$${")


def quoted(text: str) -> str:
    """Returns a text in double quotes. YAML refuses some unprintable characters, and takes others for line breaks."""
    return "".join(
        each if each.isprintable() else f"\\U{ord(each):08x}" for each in json.dumps(text, ensure_ascii=False)
    )


def comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
