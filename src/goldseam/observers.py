"""The observers of each run, in the order in which they are told. A new observer is one line here."""

from functools import partial

from goldseam.alerts.dispatch import dispatch, send_leftovers
from goldseam.alerts.observer import AlertObserver
from goldseam.config.project import ProjectConfig
from goldseam.integrations.openlineage.observer import lineage_observers
from goldseam.monitors.monitor import volume_limits
from goldseam.monitors.volume import VolumeObserver
from goldseam.runner.observers import Observer
from goldseam.runner.run_log import RunLog
from goldseam.scheduler.bookkeeping import Bookkeeper
from goldseam.workspace import Hooks, Workspace


def observers_of(workspace: Workspace, config: ProjectConfig) -> list[Observer]:
    return [
        RunLog(),
        Bookkeeper(config),
        VolumeObserver(config),
        AlertObserver(config, workspace.clock, lambda: workspace.store.id, partial(dispatch, workspace, config)),
        # Last, so that no alert waits for its server.
        *lineage_observers(workspace, config),
    ]


HOOKS = Hooks(observers_of, volume_limits, after_dead_runs=send_leftovers)
