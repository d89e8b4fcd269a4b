"""Running what is due."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, cast

from goldseam.codes.errors import UsageError
from goldseam.config.project import ProjectConfig
from goldseam.runner.observers import Observer
from goldseam.scheduler.bookkeeping import Bookkeeper
from goldseam.scheduler.decisions import Decision, TickReport
from goldseam.scheduler.health import SchedulerHealth, health_of
from goldseam.state import ticks
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    from goldseam.project import Project
    from goldseam.scheduler.loop import Ticker


class Scheduling(ProjectCore):
    def observers(self, config: ProjectConfig) -> list[Observer]:
        return [Bookkeeper(config), *super().observers(config)]

    def schedule(self, at: datetime | str | None = None) -> list[Decision]:
        """For each load, model and job: whether it is due, when it next will be, and why. It changes nothing."""
        return list(self.tick(dry_run=True, at=at).decisions)

    def tick(self, *, dry_run: bool = False, at: datetime | str | None = None) -> TickReport:
        """Runs what is due and what follows from it, waits for that, checks the tables and sends the alerts.

        With `at`, that time is the clock. A dry run only decides.
        """
        ticker = self._ticker(at)
        return ticker.preview() if dry_run else ticker.tick()

    def schedule_forever(
        self,
        stop: threading.Event,
        interval: timedelta | float = 15,
        on_tick: Callable[[TickReport], None] | None = None,
    ) -> None:
        """Ticks every `interval` (in seconds, if a number) until `stop` is set, without waiting for its runs.

        It then cancels them, and the next scheduler finishes them.
        """
        seconds = interval.total_seconds() if isinstance(interval, timedelta) else interval
        if not seconds > 0:
            raise UsageError("The interval between ticks must be longer than nothing.")
        self._ticker(None).loop(stop, seconds, on_tick or (lambda report: None))

    def scheduler_health(self, config: ProjectConfig | None = None) -> SchedulerHealth:
        """When the last tick was, and whether ticks have stopped."""
        with self.store.reading() as connection:
            last = ticks.ticks.get(connection, duty=ticks.TICK)
        return health_of(config or self.config, last, self.clock())

    def _ticker(self, at: datetime | str | None) -> "Ticker":
        from goldseam.scheduler.loop import Ticker

        return Ticker(cast("Project", self).at(at))
