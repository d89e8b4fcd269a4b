"""The YAML reference against the JSON Schema, which Pydantic derives in its own way."""

import re

from goldseam.config.json_schema import json_schema
from scripts.reference import DOCS, pages


def choices(node, definitions):
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    own = node.get("enum", [node["const"]] if "const" in node else [])
    nested = [choice for each in node.get("anyOf", ()) for choice in choices(each, definitions)]
    return [each for each in own if isinstance(each, str)] + nested


def test_every_value_that_a_key_takes_is_listed():
    definitions = json_schema()["$defs"]
    in_schema = {
        (key, *values)
        for section in definitions.values()
        for key, node in section.get("properties", {}).items()
        if (values := choices(node, definitions))
    }
    rows = re.findall(r"^\| `(\w+)` \|.* Takes (`.*`)\. \|$", pages()[DOCS / "yaml.md"], re.MULTILINE)
    listed = {(key, *(each.strip('"') for each in re.findall("`(.*?)`", values))) for key, values in rows}
    assert listed == in_schema
    assert ("condition", "any", "all") in listed
