"""Entities, models and watched tables as the one kind of thing that monitors look at."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from goldseam.config.names import without_schema
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec


@dataclass(frozen=True)
class Feed:
    task: str
    """`LOAD.entity`, `gold.M` or `watch.NAME`."""
    table: str
    kind: Literal["snapshot", "incremental", "model", "watch"]
    subject: str
    """What its lateness is reported under, so that a load's tables are one message."""
    freshness: timedelta | None
    judges_volume: bool = True
    owner: str | None = None
    """The owner of a watched table. The others have roles."""

    @property
    def has_batches(self) -> bool:
        return self.kind in ("snapshot", "incremental")

    @property
    def accumulates(self) -> bool:
        """Whether a day's arrivals add up, rather than replace each other."""
        return self.kind in ("incremental", "watch")

    @property
    def name(self) -> str:
        return without_schema(self.table)

    @property
    def landing_table(self) -> str:
        return f"bronze.{self.name}" if self.has_batches else self.table


def feeds_of(config: ProjectConfig) -> list[Feed]:
    """Returns the project's feeds, without its parked tables."""
    own = [feed_of(config, spec) for spec in config.specs.values() if spec.enabled]
    watched = config.watched
    return own + [Feed(name, name, "watch", name, each.freshness, owner=each.owner) for name, each in watched.items()]


def feed_of(config: ProjectConfig, spec: Spec) -> Feed:
    is_judged = spec.on_anomaly != "ignore"
    if isinstance(spec, ModelSpec):
        return Feed(spec.task, spec.target, "model", spec.task, spec.model.freshness, is_judged)
    has_own_owner = spec.entity.roles.platform or spec.entity.roles.admin
    subject = spec.task if has_own_owner else spec.lock
    return Feed(spec.task, spec.target, spec.mode, subject, config.loads[spec.lock].freshness, is_judged)
