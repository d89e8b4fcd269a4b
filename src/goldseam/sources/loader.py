"""Runs a source, and turns what it gives into parts that an engine can scan."""

from goldseam.batch import Position
from goldseam.formats.base import Part
from goldseam.sources.base import Extract, Plan, Request
from goldseam.sources.files.source import FileSource
from goldseam.sources.registry import open_source


class Loader:
    """One entity's source, as the pipeline sees it."""

    def __init__(self, request: Request) -> None:
        self._source = open_source(request)

    def plan(self, position: Position) -> Plan:
        return self._source.plan(position)

    def read(self, plan: Plan) -> Extract:
        return self._source.read(plan)

    def acknowledge(self, position: Position) -> None:
        """Tells the source that everything up to `position` is safely in bronze."""

    def reread(self, part: Part) -> Part:
        """Reads a part with a `CsvScan` again the slow way, once the engine has found that it is not regular."""
        assert isinstance(self._source, FileSource)
        return self._source.reread(part.name)

    def confirm(self, extract: Extract) -> None:
        """Raises if a file that the engine scanned in place has changed since. Call it before committing the rows."""
        if isinstance(self._source, FileSource):
            self._source.confirm(extract.files)
