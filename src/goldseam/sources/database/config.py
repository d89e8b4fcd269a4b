"""The YAML keys of a `sql` source."""

from typing import Literal

from pydantic import Field

from goldseam.config.entity import Entity
from goldseam.config.source_kinds import Connection, SourceKind


class SqlConnection(Connection):
    """A database."""

    type: Literal["sql"]
    url: str = Field(description="A SQLAlchemy URL.")


class SqlEntity(Entity):
    """A table or a query of a database."""

    is_table = True
    date_keys = ("query", "source_table")
    needs_one_of = ("source_table", "query")

    source_table: str | None = Field(None, description="The database table to read, as `table` or `schema.table`.")
    query: str | None = Field(None, description="The query to read; `{date}` is bound as a parameter.")


KIND = SourceKind(SqlConnection, SqlEntity, "goldseam.sources.database.source:DatabaseSource")
