"""Sources and tables named by OpenLineage's conventions, so that other tools' graphs join ours."""

from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.sources.base import DatasetName as DatasetName
from goldseam.sources.base import source_class
from goldseam.sources.files.source import dataset_at


def of_table(config: ProjectConfig, table: str) -> DatasetName:
    watched = {f"watch.{name.lower()}": watch.path for name, watch in config.settings.watch.items()}
    return dataset_at(config.locate(watched.get(table) or f"{config.settings.lake}/{table.replace('.', '/', 1)}"))


def of_source(config: ProjectConfig, spec: EntitySpec) -> DatasetName:
    return source_class(spec).dataset(spec.connection, spec.entity, spec.name, config.root)
