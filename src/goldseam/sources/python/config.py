"""The YAML keys of a `python` source."""

from typing import Literal

from pydantic import Field

from goldseam.config.base import Scalar
from goldseam.config.entity import Entity
from goldseam.config.source_kinds import Connection, SourceKind


class PythonConnection(Connection):
    """Functions of the project's own."""

    type: Literal["python"]


class PythonEntity(Entity):
    """The rows that one function gives."""

    date_keys = ("params",)
    needs_one_of = ("function",)

    function: str | None = Field(None, description="`module:name` of a function that yields dicts or Arrow batches.")
    params: dict[str, Scalar] = Field({}, description="The function's arguments.")


KIND = SourceKind(PythonConnection, PythonEntity, "goldseam.sources.python.source:FunctionSource")
