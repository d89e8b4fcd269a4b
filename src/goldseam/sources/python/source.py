"""A source of the project's own: a function that yields dicts or Arrow data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import listed
from goldseam.config.templates import fill_date, has_date
from goldseam.sources.base import DatasetName, Plan, Source
from goldseam.sources.python.config import PythonConnection, PythonEntity
from goldseam.sources.python.functions import (
    arguments_for,
    import_function,
    left_to_default,
    split_reference,
)
from goldseam.sources.python.imports import project_code


class FunctionSource(Source[PythonConnection, PythonEntity]):
    @property
    def name(self) -> str:
        return self.entity.function or ""

    def read(self, plan: Plan) -> Iterator[Any]:
        root = self.context.root.resolve()
        module, name = split_reference(root, self.name)
        with project_code(root, module, self.entity.deployed_code):
            function = import_function(module, name)
            arguments = arguments_for(function, self.name, self.context.date, self._offered(plan.cursor))
            yield self._one_table(function(**arguments))
            defaulted = left_to_default(function, arguments)
        # A param that waits for the first cursor is left to its default, and is not unused.
        unused = [key for key in self.entity.params if key not in arguments and key not in defaulted]
        meant = [name for name in defaulted if name != "cursor" and name not in self.entity.params]
        self.notes += [self._unused(key, arguments, meant) for key in unused]

    @classmethod
    def dataset(cls, connection: PythonConnection, entity: PythonEntity, name: str, root: Path) -> DatasetName:
        return DatasetName(connection.type, entity.function or name)

    def _one_table(self, result: Any) -> Any:
        """Refuses a dlt source of several resources, whose rows would come as one stream."""
        resources = getattr(result, "selected_resources", ()) if type(result).__module__.startswith("dlt.") else ()
        if len(resources) > 1:
            raise LoadError(
                Code.CFG_INVALID,
                f"{self.name} is a dlt source with the resources {listed(resources)}, whose rows would be mixed in one "
                "table. Give each an entity, whose function returns `source.with_resources(NAME)`.",
            )
        return result

    def _unused(self, key: str, arguments: dict[str, Any], defaulted: list[str]) -> Note:
        """Returns a doubt if the param may be a misspelt argument, or if it alone would have told the date."""
        note = f"{self.name} takes no argument '{key}', so that param was not passed."
        told = (has_date(text) for name, text in self.entity.params.items() if name in arguments)
        loses_date = has_date(self.entity.params[key]) and "date" not in arguments and not any(told)
        if not defaulted and not loses_date:
            return note
        advice = "Name it in `params` as the function does, or take it out."
        return Doubt(f"{note}{suggestion(key, defaulted)} {advice}", f"params.{key}")

    def _offered(self, start: str | None) -> dict[str, str | None]:
        """Returns the arguments besides the date, as text."""
        offered = {"cursor": start}
        for key, value in self.entity.params.items():
            text = fill_date(value, self.context.date)
            offered[key] = None if start is None and "{cursor}" in text else text.replace("{cursor}", start or "")
        return offered
