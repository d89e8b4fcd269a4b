"""Chooses a database's tables, and gathers what each declares and holds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sqlalchemy import URL, Dialect, exc

from goldseam.codes import Code, LoadError
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.onboarding.database.trial import Trial, try_table
from goldseam.sources.database.connection import read_only_connection
from goldseam.sources.database.declarations import DeclaredTable, TableName, declarations_of
from goldseam.sources.database.statements import name_parts, source_table_of


@dataclass(frozen=True)
class SourceTable:
    declared: DeclaredTable
    trial: Trial


@dataclass(frozen=True)
class Database:
    url: URL
    dialect: Dialect
    default_schema: str
    schemas: Sequence[str]
    patterns: Sequence[str]

    @classmethod
    def at(cls, url: URL, patterns: Sequence[str]) -> "Database":
        with read_only_connection(url) as connection:
            declarations = declarations_of(connection)
            return cls(url, connection.dialect, declarations.default_schema, declarations.schemas(), patterns)

    def source_table(self, table: TableName) -> str:
        return source_table_of(table[table.schema == self.default_schema :], self.dialect)

    def table_named(self, source_table: str) -> TableName:
        *_, schema, name = self.default_schema, *name_parts(source_table, self.dialect)
        return TableName(schema, name)

    def is_chosen(self, table: TableName) -> bool:
        """A pattern is matched with `SCHEMA.TABLE` if it has a dot, and with the default schema's bare names."""
        if table.schema == self.default_schema and any(_matches(table.name, each) for each in self.patterns):
            return True
        return not self.patterns or any("." in each and _matches(".".join(table), each) for each in self.patterns)

    def names(self, also_in: Collection[str] = ()) -> list[TableName]:
        """Returns the chosen tables. With no pattern, those are all of the default schema and of `also_in`."""
        named = [pattern.partition(".")[0] for pattern in self.patterns if "." in pattern]
        own = {self.default_schema, *also_in}
        schemas = [each for each in self.schemas if each in own or any(_matches(each, other) for other in named)]
        with read_only_connection(self.url) as connection:
            declarations = declarations_of(connection)
            return [table for schema in schemas for table in declarations.tables(schema) if self.is_chosen(table)]

    def read(self, names: Collection[TableName]) -> tuple[dict[TableName, SourceTable], list[str]]:
        """Returns the tables that a load can read, and a sentence for each that it cannot."""
        tables, left_out = {}, []
        with embedded_engine() as engine:
            for name in names:
                try:
                    with read_only_connection(self.url) as connection:
                        declared = declarations_of(connection).table(name)
                    tables[name] = SourceTable(declared, try_table(engine, self.url, self.source_table(name), declared))
                except (LoadError, exc.InvalidRequestError) as error:
                    if isinstance(error, LoadError) and error.code is Code.RAW_UNREACHABLE:
                        raise
                    cause = error.message if isinstance(error, LoadError) else "Its declarations cannot be read."
                    left_out.append(f"{self.source_table(name)} is left out. {cause}")
        return tables, left_out

    def other_schemas(self, names: Collection[TableName]) -> Iterator[str]:
        known = {self.default_schema, *(name.schema for name in names)}
        return (schema for schema in self.schemas if schema not in known)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.casefold(), pattern.casefold())
