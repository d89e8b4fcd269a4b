"""Opens a task's source."""

from goldseam.engines.base import Cluster
from goldseam.pipeline.task import Task
from goldseam.sources.base import Request
from goldseam.sources.loader import Loader
from goldseam.storage.base import Folder


def source_of(task: Task) -> Loader:
    """Opens the task's source. Call it once in a task."""
    request, places = task.request, task.request.places

    def reach(holder: Folder, path: str) -> str:
        return task.engine.reach(holder, [path])[0]

    scratch = task.scratch / "source"
    scratch.mkdir()
    return Loader(
        Request(
            task.entity,
            request.date,
            request.now,
            places.root,
            scratch,
            task.folder,
            reach,
            task.engine.share,
            task.report.step,
            task.engine if isinstance(task.engine, Cluster) else None,
        )
    )
