"""Connects a workspace's runs to its OpenLineage server. The client is imported on first use."""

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
from goldseam.state import events
from goldseam.state.runs import Run
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.integrations.openlineage.observer import Transition
    from goldseam.integrations.openlineage.sender import Sender

_logger = logging.getLogger("goldseam.openlineage")
_logger.addHandler(logging.NullHandler())


def lineage_observers(workspace: Workspace, config: ProjectConfig) -> list[Observer]:
    """Returns the observer that sends lineage events, or none where the config names no server."""
    settings = config.settings.openlineage
    if not (settings and settings.url):
        return []
    from goldseam.integrations.openlineage.observer import LineageObserver

    return [LineageObserver(config, workspace.clock, partial(_lineage_sender, workspace, config, settings))]


def _lineage_sender(
    workspace: Workspace, config: ProjectConfig, settings: OpenLineage, run: Run
) -> "Sender[Transition]":
    from goldseam.integrations.openlineage.sender import Sender

    def on_loss(message: str, traceback: str | None) -> None:
        _logger.warning("%s", message, extra={"fields": {"event": "lineage_lost", "run_id": run.run_id}})
        detail = traceback and config.redact(traceback)
        with workspace.store.writing() as connection:
            events.log(connection, events.Event(workspace.clock(), run.run_id, None, "lineage_lost", message, detail))

    return Sender(partial(_lineage_server, workspace, config, settings), settings.timeout.total_seconds(), on_loss)


@contextmanager
def _lineage_server(
    workspace: Workspace, config: ProjectConfig, settings: OpenLineage
) -> Iterator[Callable[["Transition"], None]]:
    if unset := config.unset_under("openlineage"):
        raise LoadError(Code.CFG_INVALID, f"${{{unset[0]}}} is not set. Set it in the environment or in .env.")
    try:
        from goldseam.integrations.openlineage.events import Events
        from goldseam.integrations.openlineage.server import connected
    except ImportError as error:
        raise missing_extra("openlineage", "Sending them") from error
    described = Events(config, settings, partial(workspace.catalog, config))
    with connected(settings) as emit:
        yield lambda transition: emit(described.of(transition))
