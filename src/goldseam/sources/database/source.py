"""A table or a query of a database."""

from contextlib import closing

from sqlalchemy import Connection, exc

from goldseam.batch import Position
from goldseam.config.connections import SqlConnection
from goldseam.formats.staging import stage_batches
from goldseam.sources.base import Extract, Plan, Request
from goldseam.sources.cursors import Cursor
from goldseam.sources.database.connection import database_name, database_url, failure, read_only_connection
from goldseam.sources.database.postgres import PostgresReader
from goldseam.sources.database.reader import Reader
from goldseam.sources.database.sqlite import SqliteReader

_READERS: dict[str, type[Reader]] = {"postgresql": PostgresReader, "sqlite": SqliteReader}


class DatabaseSource:
    def __init__(self, request: Request) -> None:
        assert isinstance(request.spec.connection, SqlConnection)
        self._request = request
        self._url = database_url(request.spec.connection.url, request.root)

    def plan(self, position: Position) -> Plan:
        return Plan(cursor=position.cursor)

    def read(self, plan: Plan) -> Extract:
        cursor = Cursor.of(self._request, plan.cursor)
        connected = False
        try:
            with read_only_connection(self._url) as connection:
                connected = True
                return self._extract(connection, cursor)
        except exc.DBAPIError as error:
            raise failure(error.orig or error, database_name(self._url), connected=connected) from error

    def _extract(self, connection: Connection, cursor: Cursor | None) -> Extract:
        request = self._request
        reader = _READERS.get(connection.dialect.name, Reader)(connection, request)
        header = reader.open()
        position = cursor.position(reader.name, header) if cursor else 0
        if cursor and cursor.start:
            reader.narrow(position, cursor.start)
        with closing(reader.batches()) as batches:
            rows = (cursor.filter(batch, position) for batch in batches) if cursor else batches
            part = stage_batches(request, request.scratch, reader.name, header, rows)
        if cursor is None:
            return Extract((part,), notes=tuple(reader.notes))
        return Extract((part,), cursor=cursor.watermark(), notes=(*reader.notes, *cursor.notes()))
