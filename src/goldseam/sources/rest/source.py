"""The `rest` source: one resource of an HTTP API."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from goldseam.config.templates import fill_date
from goldseam.sources.base import DatasetName, JsonRecords, Plan, Source
from goldseam.sources.rest.client import Client
from goldseam.sources.rest.config import RestConnection, RestEntity
from goldseam.sources.rest.paging import pages_of
from goldseam.sources.rest.urls import first_address


class RestSource(Source[RestConnection, RestEntity]):
    @property
    def name(self) -> str:
        # No host and no query, which may hold credentials.
        path = (self.entity.path or "").partition("?")[0]
        return fill_date(path, self.context.date) if path and "://" not in path else self.context.spec.name

    def read(self, plan: Plan) -> Iterator[JsonRecords]:
        context, entity = self.context, self.entity
        first = first_address(self.connection.url, entity.path or "", entity.params, context.date, plan.cursor)
        with httpx.Client() as http:
            client = Client(http, context, self.connection, entity, first)
            pages = pages_of(context, entity, client, first, self.name)
            yield JsonRecords(pages.records())
        self.notes += pages.notes

    @classmethod
    def dataset(cls, connection: RestConnection, entity: RestEntity, name: str, root: Path) -> DatasetName:
        url = urlsplit(connection.url)
        # The base URL's own path may hold a token that no rule would know for one.
        return DatasetName(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", urlsplit(entity.path or "").path or name)
