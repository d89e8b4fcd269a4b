"""What a database declares: its tables, and their columns, keys and comments. Names are as they are stored."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import CHAR, NCHAR, Connection, String, exc, inspect

from goldseam.sources.database.statements import Bound, execute

# SQL Server gives each of its fixed roles a schema.
_SYSTEM_SCHEMAS = {
    "postgresql": "information_schema",
    "mysql": "information_schema mysql performance_schema sys",
    "mssql": "INFORMATION_SCHEMA sys guest db_owner db_accessadmin db_securityadmin db_ddladmin db_backupoperator "
    "db_datareader db_datawriter db_denydatareader db_denydatawriter",
    "oracle": "SYS SYSTEM",
}
_BYTEWISE = (None, "C", "POSIX")
_MYSQL_BYTEWISE = ("binary", "nopad_bin", "0900_bin")
_PARTITIONS = (
    "SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace WHERE relispartition AND nspname = "
)


class TableName(NamedTuple):
    schema: str
    name: str


@dataclass(frozen=True)
class DeclaredColumn:
    type: str
    """In the database's own words, in lower case."""
    nullable: bool = True
    comment: str | None = None
    is_stamped: bool = False
    """Whether the server gives it a new value at each update."""
    padded_to: int | None = None
    """The length of a CHAR whose values are read with their padding."""
    is_exact: bool = True
    """Whether the database takes two of its values for equal only if they are spelled alike."""


@dataclass(frozen=True)
class ForeignKey:
    columns: Sequence[str]
    table: TableName
    targets: Sequence[str]
    on_update: str | None
    on_delete: str | None

    @property
    def edits_rows(self) -> bool:
        """Tells whether a change to the other table has the server change this one's rows."""
        return (self.on_update or "").upper().startswith(("CASCADE", "SET")) or "SET" in (self.on_delete or "").upper()


@dataclass(frozen=True)
class DeclaredTable:
    columns: Mapping[str, DeclaredColumn]
    primary_key: Sequence[str]
    unique: Sequence[Sequence[str]]
    foreign_keys: Sequence[ForeignKey]
    comment: str | None


class Declarations:
    """Reads them through SQLAlchemy's reflection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inspector = inspect(connection)
        self._database = connection.dialect.name.replace("mariadb", "mysql")
        self.default_schema = self._stored(self._inspector.default_schema_name or "")

    def schemas(self) -> list[str]:
        system = _SYSTEM_SCHEMAS.get(self._database, "").split()
        return [name for name in map(self._stored, self._inspector.get_schema_names()) if name not in system]

    def tables(self, schema: str) -> list[TableName]:
        """Returns the tables and views. A partition is left out, since its table has its rows."""
        inspector = self._inspector
        listings = (inspector.get_table_names, inspector.get_view_names, inspector.get_materialized_view_names)
        names = {self._stored(name) for each in listings for name in _optional(each, self._reflected(schema)) or ()}
        if self._database == "postgresql":
            names -= set(execute(self._connection, (_PARTITIONS, Bound(schema))).scalars())
        return [TableName(schema, name) for name in sorted(names)]

    def table(self, table: TableName) -> DeclaredTable:
        inspector, stored = self._inspector, self._stored
        at = (self._reflected(table.name), self._reflected(table.schema))
        with _without_warnings():
            columns, primary = inspector.get_columns(*at), inspector.get_pk_constraint(*at)
            foreign, remark = inspector.get_foreign_keys(*at), _optional(inspector.get_table_comment, *at)
            unique = _optional(inspector.get_unique_constraints, *at) or []
            unique = [*unique, *filter(_is_whole_and_unique, _optional(inspector.get_indexes, *at) or ())]
        return DeclaredTable(
            {stored(each["name"]): self._column(each) for each in columns},
            [*map(stored, primary["constrained_columns"])],
            [[*map(stored, each["column_names"])] for each in unique],
            [self._foreign_key(each) for each in foreign],
            remark and remark["text"],
        )

    def _column(self, found: Mapping[str, Any]) -> DeclaredColumn:
        kind = getattr(found["type"], "data_type", found["type"])  # A domain's own type.
        name, precision = type(kind).__name__.lower(), getattr(kind, "precision", None)
        is_rowversion = name in ("timestamp", "rowversion") and self._database == "mssql"
        text = f"{name}({precision},{getattr(kind, 'scale', None) or 0})" if precision else name
        return DeclaredColumn(
            "rowversion" if is_rowversion else text,
            found["nullable"],
            found.get("comment"),
            is_stamped=is_rowversion,
            padded_to=kind.length if isinstance(kind, CHAR | NCHAR) else None,
            # SQL Server passes over trailing spaces under every collation.
            is_exact=name != "citext"
            and not (isinstance(kind, String) and (self._database == "mssql" or kind.collation not in _BYTEWISE)),
        )

    def _foreign_key(self, found: Mapping[str, Any]) -> ForeignKey:
        stored, actions = self._stored, found.get("options", {})
        return ForeignKey(
            [*map(stored, found["constrained_columns"])],
            TableName(stored(found["referred_schema"] or "") or self.default_schema, stored(found["referred_table"])),
            [*map(stored, found["referred_columns"])],
            actions.get("onupdate"),
            actions.get("ondelete"),
        )

    def _stored(self, reflected: str) -> str:
        """Undoes reflection's lower case for Oracle's names."""
        dialect = self._connection.dialect
        return str(dialect.denormalize_name(reflected) if dialect.requires_name_normalize else reflected)

    def _reflected(self, stored: str) -> Any:
        dialect = self._connection.dialect
        return (dialect.normalize_name(stored) if dialect.requires_name_normalize else stored) or None


class _SqliteDeclarations(Declarations):
    """Asks the pragmas too. Reflection calls any unknown type NUMERIC, and misses a column's own ON DELETE."""

    def table(self, table: TableName) -> DeclaredTable:
        def rows(columns: str, pragma: str, name: str, rest: str = "") -> Sequence[Any]:
            return execute(
                self._connection, (f"SELECT {columns} FROM pragma_{pragma}(", Bound(name), f") {rest}")
            ).all()

        found, links = super().table(table), []
        linked = rows(
            'id, "table", on_update, on_delete, "from", "to"', "foreign_key_list", table.name, "ORDER BY id, seq"
        )
        for (_, target, *actions), group in groupby(linked, lambda row: tuple(row[:4])):
            own, theirs = zip(*(row[4:] for row in group), strict=True)
            if None in theirs:
                theirs = tuple(name for (name,) in rows("name", "table_info", target, "WHERE pk ORDER BY pk"))
            links.append(ForeignKey(own, TableName(table.schema, target), theirs, *actions))
        types = dict(rows("name, lower(type)", "table_xinfo", table.name))
        collated = "AS i, pragma_index_xinfo(i.name) AS c WHERE i.\"unique\" AND upper(c.coll) <> 'BINARY'"
        loose = {name for (name,) in rows("c.name", "index_list", table.name, collated)}
        columns = {
            name: replace(column, type=types[name], padded_to=None, is_exact=name not in loose)
            for name, column in found.columns.items()
        }
        return replace(found, columns=columns, foreign_keys=links)


class _MysqlDeclarations(Declarations):
    """Reads information_schema. Reflection searches the text of CREATE TABLE, and loses comments and odd names."""

    def table(self, table: TableName) -> DeclaredTable:
        def rows(columns: str, view: str, rest: str = "") -> Sequence[Any]:
            # The plain test can use the server's index, and the binary one tells case twins apart.
            name = ("table_name = ", Bound(table.name), " AND HEX(table_name) = ", Bound(table.name.encode().hex()))
            where = (" WHERE table_schema = ", Bound(table.schema), " AND ", *name, f" {rest}")
            return execute(self._connection, (f"SELECT {columns} FROM information_schema.{view}", *where)).all()

        columns = rows("column_name, column_type, is_nullable, column_comment, extra, collation_name", "columns")
        remarks = rows("table_comment", "tables", "AND table_type <> 'VIEW'")
        indexed = rows("index_name, column_name", "statistics", "AND non_unique = 0 ORDER BY index_name, seq_in_index")
        unique = {name: [column for _, column in group] for name, group in groupby(indexed, lambda row: row[0])}
        linked = rows(
            "constraint_name, referenced_table_schema, referenced_table_name, column_name, referenced_column_name",
            "key_column_usage",
            "AND referenced_table_name IS NOT NULL ORDER BY constraint_name, ordinal_position",
        )
        links = {tuple(link): list(group) for link, group in groupby(linked, lambda row: row[:3])}
        # MariaDB's information_schema hides these from an account that may only read.
        with _without_warnings():
            reflected = self._inspector.get_foreign_keys(table.name, table.schema) if links else []
        actions = {each["name"]: [*map(each["options"].get, ("onupdate", "ondelete"))] for each in reflected}
        return DeclaredTable(
            {
                name: DeclaredColumn(
                    _text(kind),
                    nullable == "YES",
                    _text(remark),
                    "on update" in extra.lower(),
                    is_exact=(collation or "binary").endswith(_MYSQL_BYTEWISE),
                )
                for name, kind, nullable, remark, extra, collation in columns
            },
            unique.pop("PRIMARY", []),
            [each for each in unique.values() if None not in each],
            [
                ForeignKey(
                    [row[3] for row in group],
                    TableName(schema, target),
                    [row[4] for row in group],
                    *actions.get(name, ("CASCADE", None)),
                )
                for (name, schema, target), group in links.items()
            ],
            next((_text(remark) for (remark,) in remarks), None),
        )


def declarations_of(connection: Connection) -> Declarations:
    kinds = {"sqlite": _SqliteDeclarations, "mysql": _MysqlDeclarations, "mariadb": _MysqlDeclarations}
    return kinds.get(connection.dialect.name, Declarations)(connection)


def _text(value: str | bytes) -> str:
    """Returns a text of information_schema. MySQL 8 keeps some of them as blobs."""
    return value.decode() if isinstance(value, bytes) else value


def _is_whole_and_unique(index: Mapping[str, Any]) -> bool:
    is_partial = any(key.endswith("_where") for key in index.get("dialect_options", ()))
    return bool(index["unique"]) and None not in index["column_names"] and not is_partial


def _optional(reflect: Callable[..., Any], *at: str) -> Any:
    try:
        return reflect(*at)
    except NotImplementedError:
        return None


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Silences reflection about the types and indexes that it does not know. The reader has its own types."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", exc.SAWarning)
        yield
