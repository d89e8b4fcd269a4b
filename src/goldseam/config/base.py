"""The base of every config model, and the value types that they share."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic.json_schema import WithJsonSchema

from goldseam.codes import suggestion
from goldseam.config import yaml_tree
from goldseam.config.durations import parse_duration

TEMPLATE_VERSIONS = ("1.0", "1.1")

Faults = Iterator[tuple[yaml_tree.KeyPath, str]]
"""Messages, each with the path of its key below the section."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    @classmethod
    def valid_keys(cls) -> list[str]:
        """Returns the keys that a file may give this section."""
        return [field.alias or name for name, field in cls.model_fields.items() if not field.exclude]

    @model_validator(mode="before")
    @classmethod
    def _set_aside_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """Reports unknown keys here, where the valid ones are at hand, and lets the other checks go on."""
        if not isinstance(data, yaml_tree.Mapping) or info.context is None:
            return data
        valid = cls.valid_keys()
        for key in data:
            if key not in valid:
                hint = suggestion(key, valid) or f" Valid keys: {', '.join(valid)}."
                info.context.append((data.lines[key], f"Unknown key '{key}'.{hint}"))
        return {key: value for key, value in data.items() if key in valid}

    @model_validator(mode="after")
    def _refuse_faults(self) -> Self:
        if faults := list(self._faults()):
            raise Fault(faults)
        return self

    def _faults(self) -> Faults:
        """Yields what is wrong between the section's keys, once each is valid by itself."""
        yield from ()


class Fault(ValueError):
    """Several faults found by one validator, each with the path below its section."""

    def __init__(self, faults: list[tuple[yaml_tree.KeyPath, str]]) -> None:
        super().__init__("; ".join(message for _, message in faults))
        self.faults = faults


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _name(value: str) -> str:
    if not re.fullmatch(r"[^\W_][\w-]*", value):
        raise ValueError(f"'{value}' is not a usable name: start with a letter or digit; then those, _ or -")
    return value


def _column_name(value: str) -> str:
    if not re.fullmatch(r"\w+\.\w+\.[^.]+", value):
        raise ValueError(f"'{value}' is not a column; write it like silver.customers.customer_id")
    table, _, column = value.rpartition(".")
    return f"{table.lower()}.{column}"


def _zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{value}' is not a time zone; use a name such as UTC or Europe/Berlin") from None
    return value


def _template_version(value: str) -> str:
    if value in TEMPLATE_VERSIONS:
        return value
    known = " and ".join(TEMPLATE_VERSIONS)
    if re.fullmatch(r"\d+\.\d+", value) and [*map(int, value.split("."))] > [1, 1]:
        raise ValueError(f"version {value} is newer than this Goldseam, which reads {known}; upgrade Goldseam")
    raise ValueError(f"'{value}' is not a template version; this Goldseam reads {known}")


def _duration(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _retention(value: Any) -> Any:
    # Batches are dated by the day, and `3m` would be minutes.
    if isinstance(value, str) and not re.fullmatch(r"forever|\d{1,6} *d", value.strip()) and "${" not in value:
        raise ValueError(f"'{value}' is not a number of days; write it like 90d, or `forever`")
    return timedelta.max if value == "forever" else _duration(value)


_ONE_OR_MORE = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}

Name = Annotated[str, AfterValidator(_name)]
ColumnName = Annotated[str, AfterValidator(_column_name)]
Zone = Annotated[str, AfterValidator(_zone)]
Scalar = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed), WithJsonSchema(_ONE_OR_MORE)]
Duration = Annotated[timedelta, BeforeValidator(_duration), WithJsonSchema({"type": "string"})]
Retention = Annotated[timedelta, BeforeValidator(_retention), WithJsonSchema({"type": "string"})]
TemplateVersion = Annotated[Scalar, AfterValidator(_template_version)]


class Document(Section):
    """A whole YAML file."""

    template_version: TemplateVersion = Field("1.1", description="The version of the YAML format; 1.0 or 1.1.")
