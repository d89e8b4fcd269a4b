"""Runs a drafted load into a lake that is thrown away."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam import operations
from goldseam.observers import HOOKS
from goldseam.runner.workers.threads import InProcess
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import WorkingFiles, Workspace


def try_load(text: str) -> dict[str, TaskRun]:
    """Returns each entity's result, by its name. The load's paths must not start at its project."""
    with TemporaryDirectory(prefix="goldseam-") as scratch:
        folder = Path(scratch)
        (folder / "goldseam.yml").touch()
        (folder / "loads").mkdir()
        (folder / "loads" / "draft.yml").write_text(text, encoding="utf-8")
        with closing(Workspace(WorkingFiles(folder, folder), HOOKS)) as workspace:
            workspace.executor = InProcess(lambda: workspace.store)
            request = operations.run_request((), None, None, None, retry=False, force=False)
            return {
                each.task.partition(".")[2]: each for each in operations.start(workspace, request, None, None).tasks
            }
