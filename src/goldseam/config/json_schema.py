"""The JSON Schema that editors check and complete a project's files with."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from goldseam.codes import UsageError, unknown
from goldseam.config.base import Document, Section
from goldseam.config.job import Job
from goldseam.config.load import Load
from goldseam.config.model import Model
from goldseam.config.settings import Settings
from goldseam.config.source_kinds import installed_kinds

KINDS: dict[str, type[Document]] = {"project": Settings, "load": Load, "model": Model, "job": Job}
_NULL = {"type": "null"}


class _ForEditors(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Leaves defaults out: Pydantic would spell a duration as `PT4H`, which the YAML does not take."""
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> dict[str, Any]:
        found = super().model_schema(schema)
        if issubclass(schema["cls"], Section):
            valid = schema["cls"].valid_keys()
            found["properties"] = {key: value for key, value in found["properties"].items() if key in valid}
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(kind: str | None = None) -> dict[str, Any]:
    """Returns the schema of one kind of file, or of any of them, with the keys of every installed source."""
    if kind is not None and kind not in KINDS:
        raise UsageError(unknown("kind of file", kind, KINDS))
    models = [KINDS[kind]] if kind else list(KINDS.values())
    kinds = installed_kinds() if Load in models else {}
    parts = [model for each in kinds.values() for model in (each.connection, each.entity)]
    found, shared = models_json_schema(
        [(each, "validation") for each in (*models, *parts)], schema_generator=_ForEditors
    )
    references = {model: reference for (model, _), reference in found.items()}
    if kinds:
        load = shared["$defs"]["Load"]
        load["properties"]["connection"] |= _typed({"enum": list(kinds)})
        load["allOf"] = [
            _keys_of(name, references[each.connection], references[each.entity], shared["$defs"])
            for name, each in kinds.items()
        ]
    choices = [references[model] for model in models]
    return {"$schema": _ForEditors.schema_dialect, "title": "Goldseam", "anyOf": choices, **shared}


def _typed(choice: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {"type": choice}, "required": ["type"]}


def _keys_of(
    name: str, connection: dict[str, Any], entity: dict[str, Any], definitions: dict[str, Any]
) -> dict[str, Any]:
    """Gives a load with this `type` the keys of that kind of source."""
    partial = _nullable(_partial(entity, definitions))
    return {
        "if": {"properties": {"connection": _typed({"const": name})}, "required": ["connection"]},
        "then": {
            "properties": {"connection": connection, "defaults": partial},
            "if": {"required": ["defaults"]},
            "then": _entities(partial),
            "else": _entities(entity),
        },
    }


def _entities(entity: dict[str, Any]) -> dict[str, Any]:
    return {"properties": {"entities": {"type": "object", "minProperties": 1, "additionalProperties": entity}}}


def _partial(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Returns a schema in which any key may be left to `defaults`, or be null. It adds the definitions it needs."""
    partial = {key: value for key, value in schema.items() if key != "required"}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if f"Partial{name}" not in definitions:
            # A plug-in's section may hold itself.
            definitions[f"Partial{name}"] = {}
            definitions[f"Partial{name}"] = _partial(definitions[name], definitions)
        partial["$ref"] = f"#/$defs/Partial{name}"
    if choices := schema.get("anyOf"):
        partial["anyOf"] = [_partial(each, definitions) for each in choices]
    if keys := schema.get("properties"):
        partial["properties"] = {key: _nullable(_partial(each, definitions)) for key, each in keys.items()}
    if isinstance(values := schema.get("additionalProperties"), dict):
        partial["additionalProperties"] = _nullable(_partial(values, definitions))
    return partial


def _nullable(schema: dict[str, Any]) -> dict[str, Any]:
    return schema if _NULL in schema.get("anyOf", ()) else {"anyOf": [schema, _NULL]}
