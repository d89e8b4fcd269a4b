"""The start of the `goldseam` process. Imports are most of a small run, so its first worker starts before them."""

import atexit
import gc
import sys
from contextlib import closing, suppress

_RUN_TASKS = {"run", "repair", "replay", "dismiss", "retract", "rebuild"}


def main() -> None:
    # Imports make objects that live to the end. Searching them for garbage takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    # The line is not parsed yet. A wrong guess costs only a worker that gets no task.
    if _RUN_TASKS.isdisjoint(arguments) or {"-h", "--help"} & {*arguments}:
        from goldseam.cli import app

        return app.main(arguments)
    from goldseam.runner.workers.pool import WorkerPool

    with closing(WorkerPool()) as workers:
        # A worker that cannot start is reported by the task that needs it.
        with suppress(OSError):
            workers.warm_up()
        from goldseam.cli import app

        return app.main(arguments, workers)
