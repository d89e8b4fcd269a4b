"""Opens a task's source."""

from goldseam.pipeline.task import Task
from goldseam.sources.base import SourceContext
from goldseam.sources.loader import Loader


def source_of(task: Task) -> Loader:
    """Opens the task's source. Call it once in a task."""
    request, scratch = task.request, task.scratch / "source"
    scratch.mkdir()
    context = SourceContext(
        task.entity, request.date, request.now, request.places.root, scratch, task.folder, task.report.step
    )
    return Loader(context, task.engine)
