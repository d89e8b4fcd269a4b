"""The `rest` source: one resource of an HTTP API."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import pyarrow as pa

from goldseam.config.templates import fill_date
from goldseam.formats.base import FormatOptions
from goldseam.formats.json.nesting import Nesting
from goldseam.sources.base import DatasetName, JsonRecords, Plan, Source
from goldseam.sources.rest.children import Children
from goldseam.sources.rest.client import Client
from goldseam.sources.rest.config import RestConnection, RestEntity
from goldseam.sources.rest.paging import Reading, pages_of
from goldseam.sources.rest.placeholders import Values
from goldseam.sources.rest.request import first_request

_REPORTING = threading.Lock()


class RestSource(Source[RestConnection, RestEntity]):
    @property
    def name(self) -> str:
        # No host and no query, which may hold credentials.
        path = (self.entity.path or "").partition("?")[0]
        return fill_date(path, self.context.date) if path and "://" not in path else self.context.spec.name

    def read(self, plan: Plan) -> Iterator[Any]:
        context, entity, spec = replace(self.context, report=self._report), self.entity, self.context.spec
        options = FormatOptions(
            format=entity.format,
            read=entity.read,
            records=entity.records,
            parent=entity.reply_columns,
            as_text=entity.as_text,
            table=spec.name,
            contract=spec.contract,
            expected=[names for names in spec.expected_names if entity.row_columns.keys().isdisjoint(names)],
        )
        nesting = Nesting(options.records, {} if entity.format == "xml" else options.parent)
        values = Values(context.date, plan.cursor, dict.fromkeys(entity.asked_fields) if entity.for_each else {})
        first = first_request(self.connection, entity, values)
        with httpx.Client() as http:
            client = Client(http, context, self.connection, options, first.url)
            reading = Reading(spec, entity, self.name, client, options, nesting)
            children = Children(reading, self.connection, plan.parent_rows, values, self._report)
            pages = children if entity.for_each else pages_of(reading, first, self._report)
            with closing(pages.rows()) as rows:
                for page in filter(None, rows):
                    yield page if isinstance(page[0], pa.RecordBatch) else JsonRecords(page)
        nesting.require_matches(self.name)
        self.notes += dict.fromkeys([*pages.notes, *nesting.doubts(self.name)])

    def _report(self, step: str) -> None:
        with _REPORTING:
            self.context.report(step)

    @classmethod
    def dataset(cls, connection: RestConnection, entity: RestEntity, name: str, root: Path) -> DatasetName:
        url = urlsplit(connection.url)
        # The base URL's own path may hold a token that no rule would know for one.
        return DatasetName(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", urlsplit(entity.path or "").path or name)
