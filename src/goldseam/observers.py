"""The observers of each run, in the order in which they are told. A new observer is one line here."""

from collections.abc import Callable
from functools import partial

from goldseam.alerts.digests import note_skipped
from goldseam.alerts.dispatch import dispatch, send_leftovers
from goldseam.alerts.observer import AlertObserver
from goldseam.conditions.gaps import GapKeeper
from goldseam.config.common import EngineConfig
from goldseam.config.problems import Problem
from goldseam.config.project import ProjectConfig
from goldseam.integrations.openlineage.observer import lineage_observers
from goldseam.maintenance.status_copy import StatusPublisher
from goldseam.monitors.monitor import volume_limits
from goldseam.monitors.volume import VolumeObserver
from goldseam.runner.observers import Observer
from goldseam.runner.run_log import RunLog
from goldseam.scheduler.bookkeeping import Bookkeeper
from goldseam.workspace import Hooks, Workspace


def observers_of(workspace: Workspace, config: ProjectConfig) -> list[Observer]:
    return [
        RunLog(),
        GapKeeper(config, partial(note_skipped, config)),
        Bookkeeper(config),
        VolumeObserver(config),
        AlertObserver(config, workspace.clock, lambda: workspace.store.id, partial(dispatch, workspace, config)),
        StatusPublisher(workspace, config),
        # Last, so that no alert waits for its server.
        *lineage_observers(workspace, config),
    ]


def _validate(config: ProjectConfig, engine_type: Callable[[EngineConfig], str]) -> list[Problem]:
    from goldseam.governance.validation import find_problems

    return find_problems(config, engine_type)


HOOKS = Hooks(observers_of, volume_limits, after_dead_runs=send_leftovers, validate=_validate)
