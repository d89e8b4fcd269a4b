"""Sources and tables named by OpenLineage's conventions, so that other tools' graphs join ours."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from goldseam.config.connections import FilesConnection, RestConnection, SqlConnection
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.sources.database.connection import database_url
from goldseam.storage.addresses import Cloud, parse

_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql"}
_PORTS = {"postgres": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}
_DEFAULT_SCHEMAS = {"postgres": "public", "mssql": "dbo"}


class DatasetName(NamedTuple):
    namespace: str
    name: str


def at_location(location: str) -> DatasetName:
    place = parse(location)
    if isinstance(place, Path):
        return DatasetName("file", place.as_posix())
    scheme = "s3" if place.cloud is Cloud.S3 else "abfss"
    return DatasetName(f"{scheme}://{place.bucket}{'@' if place.host else ''}{place.host}", place.key)


def of_table(config: ProjectConfig, table: str) -> DatasetName:
    watched = {f"watch.{name.lower()}": watch.path for name, watch in config.settings.watch.items()}
    return at_location(config.locate(watched.get(table) or f"{config.settings.lake}/{table.replace('.', '/', 1)}"))


def of_source(config: ProjectConfig, spec: EntitySpec) -> DatasetName:
    """A path keeps its `{date}` and globs, so that every day's delivery is one dataset. No name has a URL's query."""
    entity, connection = spec.entity, spec.connection
    if isinstance(connection, FilesConnection):
        root = at_location(config.locate(connection.root))
        return root._replace(name=f"{root.name.rstrip('/')}/{entity.path}" if root.name else entity.path or "")
    if isinstance(connection, SqlConnection):
        return _in_database(config, connection, spec)
    if isinstance(connection, RestConnection):
        url = urlsplit(connection.url)
        # The base URL's own path may hold a token that no rule would know for one.
        return DatasetName(
            f"{url.scheme}://{url.netloc.rpartition('@')[2]}", urlsplit(entity.path or "").path or spec.name
        )
    return DatasetName(connection.type, entity.function or spec.name)


def _in_database(config: ProjectConfig, connection: SqlConnection, spec: EntitySpec) -> DatasetName:
    url = database_url(connection.url, config.root)
    scheme = _SCHEMES.get(url.get_backend_name(), url.get_backend_name())
    table = spec.entity.source_table
    parts = [part.strip('"`[]') for part in table.split(".")] if table else [spec.name]
    if scheme == "sqlite":
        return DatasetName(f"sqlite:{Path(url.database or '').as_posix()}", ".".join(parts))
    if table and len(parts) == 1 and scheme in _DEFAULT_SCHEMAS:
        parts.insert(0, _DEFAULT_SCHEMAS[scheme])
    if url.database and len(parts) < (2 if scheme == "mysql" else 3):
        parts.insert(0, url.database)
    port = url.port or _PORTS.get(scheme)
    return DatasetName(f"{scheme}://{url.host or 'localhost'}{f':{port}' if port else ''}", ".".join(parts))
