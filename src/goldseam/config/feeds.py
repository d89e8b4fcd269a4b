"""Entities, models and watched tables as the one kind of thing that monitors look at."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from goldseam.config.calendars import NO_HOLIDAYS, Calendar
from goldseam.config.names import without_schema
from goldseam.config.specs import EntitySpec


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
    holidays: Calendar = NO_HOLIDAYS
    date_offset: int = 0
    inputs_with_holidays: "tuple[Feed, ...]" = ()
    """For a model, the entities and watched tables with a calendar that it is built from, directly or not."""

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


def entity_feed(spec: EntitySpec, freshness: timedelta | None = None) -> Feed:
    has_own_owner = spec.entity.roles.platform or spec.entity.roles.admin
    subject = spec.task if has_own_owner else spec.lock
    is_judged = spec.on_anomaly != "ignore"
    return Feed(spec.task, spec.target, spec.mode, subject, freshness, is_judged, None, spec.holidays, spec.date_offset)
