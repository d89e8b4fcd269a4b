"""A source of the project's own: a function that yields dicts or Arrow data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldseam.config.templates import fill_date
from goldseam.sources.base import DatasetName, Plan, Source
from goldseam.sources.python.config import PythonConnection, PythonEntity
from goldseam.sources.python.functions import arguments_for, import_function, project_code, split_reference


class FunctionSource(Source[PythonConnection, PythonEntity]):
    @property
    def name(self) -> str:
        return self.entity.function or ""

    def read(self, plan: Plan) -> Iterator[Any]:
        root = self.context.root.resolve()
        module, name = split_reference(root, self.name)
        with project_code(root, module):
            function = import_function(module, name)
            arguments = arguments_for(function, self.name, self.context.date, self._offered(plan.cursor))
            yield function(**arguments)
        unused = [key for key in self.entity.params if key not in arguments]
        self.notes += [f"{self.name} takes no argument '{key}', so that param was not passed." for key in unused]

    @classmethod
    def dataset(cls, connection: PythonConnection, entity: PythonEntity, name: str, root: Path) -> DatasetName:
        return DatasetName(connection.type, entity.function or name)

    def _offered(self, start: str | None) -> dict[str, str | None]:
        """Returns the arguments besides the date, as text."""
        offered = {"cursor": start}
        for key, value in self.entity.params.items():
            text = fill_date(value, self.context.date)
            offered[key] = None if start is None and "{cursor}" in text else text.replace("{cursor}", start or "")
        return offered
