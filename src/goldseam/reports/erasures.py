"""The record of erasures: who erased, when and why, and how many rows went from each table. It holds no value."""

from typing import Any

from sqlalchemy import Connection, Text, cast, or_

from goldseam.catalog.lineage import upstream_writers
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec
from goldseam.reports.paging import Page, page_of
from goldseam.runner.targets import find_spec
from goldseam.state.erasures import Erasure, erasures
from goldseam.workspace import Workspace


def erasure_history(workspace: Workspace, *, table: str, page: int) -> Page[Erasure]:
    config = workspace.config
    wanted = [_has_touched(config, find_spec(config, table))] if table else []
    with workspace.store.reading() as connection:
        shown = page_of(range(erasures.count(connection, *wanted)), page)
        return shown.holding(_newest(connection, *wanted, limit=shown.size, skip=shown.skipped))


def erasures_of(connection: Connection, config: ProjectConfig, spec: Spec, limit: int) -> list[Erasure]:
    """Returns the latest erasures that took rows from an entity's tables, or from those that a model is made from."""
    return _newest(connection, _has_touched(config, spec), limit=limit)


def _has_touched(config: ProjectConfig, spec: Spec) -> Any:
    names = [*spec.tables, *(upstream_writers(config, spec) if isinstance(spec, ModelSpec) else ())]
    counts = cast(erasures.c.rows_by_table, Text)
    return or_(*(counts.contains(f'"{name}"', autoescape=True) for name in names))


def _newest(connection: Connection, *conditions: Any, limit: int, skip: int = 0) -> list[Erasure]:
    query = erasures.where(*conditions).order_by(erasures.c.erased_at.desc(), erasures.c.erasure_id.desc())
    return erasures.read(connection, query.limit(limit).offset(skip))
