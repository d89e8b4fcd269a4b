"""What the runner asks of a worker. It holds everything that the task needs, and imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path

from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.contracts.verdict import RowRange


class Action(StrEnum):
    LOAD = "load"
    REPLAY = "replay"
    DISMISS = "dismiss"
    RETRACT = "retract"
    REBUILD_BRONZE = "rebuild_bronze"
    REBUILD_SILVER = "rebuild_silver"
    BUILD = "build"
    COMMAND = "command"
    CHECK_REFERENCES = "check_references"
    """The last step of a task whose contract has `references`. It waits for the loads that it refers to."""
    UPKEEP = "upkeep"
    """Work outside a run, such as an erasure."""


@dataclass(frozen=True)
class Places:
    """Where a project keeps things, as absolute paths or URLs."""

    root: Path
    lake: str
    state: str
    scratch: str
    storage_options: Mapping[str, str] = field(default_factory=dict)
    watched: Mapping[str, str] = field(default_factory=dict)
    erasure_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class TaskRequest:
    action: Action
    spec: EntitySpec | ModelSpec
    places: Places
    run_id: str
    holder: str
    """The id under which the run holds the task's lock."""
    attempt_id: str | None
    """Unique to this attempt; its commits carry it. None outside a run."""
    now: datetime
    today: date
    """The snapshot date that the present stands for: today in the project's zone, plus `date_offset`."""
    through: date | None = field(default=None, kw_only=True)
    """The last date to dismiss, if several are."""
    date: date
    sql_dialect: str = "duckdb"
    resumed: bool = False
    """An earlier attempt in this run may have done part of the work."""
    batch_id: str | None = None
    reason: str | None = None
    force: bool = False
    purge: bool = False
    in_full: bool = False
    """Builds an incremental model whole."""
    volume: RowRange | None = None
    """The range of row counts outside which the task fails, if there is one."""
    upstream: Mapping[str, EntitySpec | ModelSpec] = field(default_factory=dict)
    """The writer of each table that it is made from, or refers to. Their contracts say what is sensitive."""
