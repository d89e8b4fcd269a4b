"""Telling other systems how runs go: Python's logging, and an OpenLineage server."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from goldseam.codes.errors import LoadError, missing_extra
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.settings import OpenLineage
from goldseam.runner.observers import Observer
from goldseam.runner.run_log import RunLog
from goldseam.state import events
from goldseam.state.runs import Run
from goldseam.workspace import ProjectCore

if TYPE_CHECKING:
    from goldseam.integrations.openlineage.observer import Transition
    from goldseam.integrations.openlineage.sender import Sender

_logger = logging.getLogger("goldseam.openlineage")
_logger.addHandler(logging.NullHandler())


class Broadcasting(ProjectCore):
    def observers(self, config: ProjectConfig) -> list[Observer]:
        """Lineage comes last, so that no alert waits for its server."""
        following = [RunLog(), *super().observers(config)]
        if (settings := config.settings.openlineage) and settings.url:
            from goldseam.integrations.openlineage.observer import LineageObserver

            following.append(LineageObserver(config, self.clock, partial(self._lineage_sender, config, settings)))
        return following

    def _lineage_sender(self, config: ProjectConfig, settings: OpenLineage, run: Run) -> "Sender[Transition]":
        from goldseam.integrations.openlineage.sender import Sender

        def on_loss(message: str, traceback: str | None) -> None:
            _logger.warning("%s", message, extra={"fields": {"event": "lineage_lost", "run_id": run.run_id}})
            detail = traceback and config.redact(traceback)
            with self.store.writing() as connection:
                events.log(connection, events.Event(self.clock(), run.run_id, None, "lineage_lost", message, detail))

        return Sender(partial(self._lineage_server, config, settings), settings.timeout.total_seconds(), on_loss)

    @contextmanager
    def _lineage_server(self, config: ProjectConfig, settings: OpenLineage) -> Iterator[Callable[["Transition"], None]]:
        if unset := config.unset_under("openlineage"):
            raise LoadError(Code.CFG_INVALID, f"${{{unset[0]}}} is not set. Set it in the environment or in .env.")
        try:
            from goldseam.integrations.openlineage.events import Events
            from goldseam.integrations.openlineage.server import connected
        except ImportError as error:
            raise missing_extra("openlineage", "Sending them") from error
        described = Events(config, settings, partial(self.catalog, config))
        with connected(settings) as emit:
            yield lambda transition: emit(described.of(transition))
