"""Reads one YAML file into its model, and places every fault on its line."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from goldseam.codes import unknown
from goldseam.config import yaml_tree
from goldseam.config.base import Document, Fault
from goldseam.config.defaults import inherited_values, with_defaults
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.secrets import secrets_in, secrets_of_model, secrets_of_variable
from goldseam.config.variables import Substitution
from goldseam.config.yaml_tree import KeyPath

D = TypeVar("D", bound=Document)

_EXPECTED = {
    "dict_type": "keys and values",
    "model_type": "keys and values",
    "model_attributes_type": "keys and values",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "decimal_parsing": "a number",
}


@dataclass
class ConfigFile:
    """A project file as read: its path from the project's folder, and what was found in it."""

    path: str
    tree: Any = None
    problems: list[Problem] = field(default_factory=list)
    unset: list[tuple[KeyPath, str]] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    _written: Any = field(default=None, init=False, repr=False)
    """The tree without its defaults merged in."""

    def problem(self, at: KeyPath, message: str, level: Level = Level.ERROR) -> Problem:
        _, line = yaml_tree.locate_key(self.tree, at)
        return Problem(self.path, line, message, level)

    def unset_problem(self, at: KeyPath, name: str, level: Level) -> Problem:
        return self.problem(at, f"${{{name}}} is not set. Set it in the environment or in .env.", level)

    def read(self, kind: type[D], content: bytes, variables: Mapping[str, str]) -> D | None:
        """Parses and validates the file. Returns its model, or None with the reasons in `problems`."""
        try:
            self._written = yaml_tree.parse(self.path, yaml_tree.decode(self.path, content), self.problems)
            written = self._whole(self._written)
        except ConfigError as error:
            self.problems += error.problems
            return None
        substitution = Substitution(variables)
        self.tree = substitution.apply(yaml_tree.Mapping() if written is None else written)
        self.unset = substitution.unset
        self.secrets = {secret for _, secret in secrets_in(self.tree) if "${" not in secret}
        self.secrets |= {secret for filled in substitution.filled for secret in secrets_of_variable(filled)}
        unknown_keys: list[tuple[int, str]] = []
        model = None
        try:
            model = kind.model_validate(self.tree, context=unknown_keys)
            self.secrets |= {secret for secret in secrets_of_model(model) if "${" not in secret}
        except ValidationError as error:
            self.problems += [problem for details in error.errors() for problem in self._explain(details)]
        self.problems += [Problem(self.path, line, message) for line, message in unknown_keys]
        return None if self.problems else model

    def _whole(self, written: Any) -> Any:
        if inherited_values(written) > yaml_tree.MAX_VALUES:
            message = f"With its defaults in each entity, the file holds more than {yaml_tree.MAX_VALUES:,} values."
            raise ConfigError([Problem(self.path, written.lines["defaults"], message)])
        return with_defaults(written)

    def _as_written(self, at: KeyPath) -> KeyPath:
        """Returns a default's own path for a value that an entity inherits, so that its fault is told once."""
        default = ("defaults", *at[2:])
        _, line = yaml_tree.locate_key(self.tree, at)
        is_own, is_default = (yaml_tree.locate_key(self._written, path) == (path, line) for path in (at, default))
        return default if at[:1] == ("entities",) and is_default and not is_own else at

    def _explain(self, error: ErrorDetails) -> Iterator[Problem]:
        at, _ = yaml_tree.locate_key(self.tree, error["loc"])
        context = error.get("ctx", {})
        # A key that is missing, or faulty beside another, is the entity's to mend.
        if error["type"] != "missing" and not isinstance(context.get("error"), Fault):
            at = self._as_written(at)
        if unset := next((name for path, name in self.unset if path == at), None):
            yield self.unset_problem(at, unset, Level.ERROR)
        elif isinstance(cause := context.get("error"), Fault):
            yield from (self._named((*at, *below), message) for below, message in cause.faults)
        elif cause is not None and error["type"] == "value_error":
            yield self._named(at, str(cause))
        elif error["type"] in ("missing", "union_tag_not_found"):
            yield self._named(at, f"The key '{error['loc'][-1] if error['type'] == 'missing' else 'type'}' is missing")
        elif error["type"] == "union_tag_invalid":
            yield self._named((*at, "type"), unknown("type", context["tag"], context["expected_tags"].split("'")[1::2]))
        elif error["type"] in ("literal_error", "enum") and isinstance(error["input"], str):
            yield self._named(at, f"'{error['input']}' is not valid here; use {context['expected']}")
        elif error["input"] is None:
            yield self._named(at, "has no value. Give one, remove the key, or quote a text that YAML reads as null")
        elif error["type"] in _EXPECTED:
            yield self._named(at, f"expected {_EXPECTED[error['type']]}")
        else:
            yield self._named(at, error["msg"].replace("Input should", "should").replace(" after validation", ""))

    def _named(self, at: KeyPath, message: str) -> Problem:
        where = ".".join(map(str, at))
        sentence = message if message.endswith((".", "?", '"')) else f"{message}."
        return self.problem(at, f"{where}: {sentence}" if where else sentence)
