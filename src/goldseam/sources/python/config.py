"""The YAML keys of a `python` source."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, PrivateAttr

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
    _deployed_code: Mapping[str, bytes] = PrivateAttr({})

    @property
    def deployed_code(self) -> Mapping[str, bytes]:
        """Returns the Python files that were deployed with the entity. Without any, the project's folder has them."""
        return self._deployed_code

    def deployed_with(self, code: Mapping[str, bytes]) -> "PythonEntity":
        copy = self.model_copy()
        copy._deployed_code = code
        return copy


KIND = SourceKind(PythonConnection, PythonEntity, "goldseam.sources.python.source:FunctionSource")
