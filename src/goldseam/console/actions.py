"""What an operator can do. Each calls the project as the command line does, and returns the page to go to."""

from collections.abc import Callable

from goldseam.console.request import Visit
from goldseam.console.wording import address
from goldseam.runner.observers import Progress
from goldseam.runner.results import RunResult


def run(visit: Visit) -> str:
    target, day = visit.required("target"), visit.day("date")
    return _follow(visit, lambda shown: visit.project.run(target, date=day, by=visit.by, progress=shown))


def repair(visit: Visit) -> str:
    run_id = visit.required("run")
    return _follow(visit, lambda shown: visit.project.repair(run_id, by=visit.by, progress=shown))


def replay(visit: Visit) -> str:
    task, batch = visit.required("task"), visit.required("batch")
    return _follow(visit, lambda shown: visit.project.replay(task, batch, by=visit.by, progress=shown))


def cancel(visit: Visit) -> str:
    return address("runs", visit.project.cancel(visit.required("run"), by=visit.by))


def ack(visit: Visit) -> str:
    return address("incidents", visit.project.ack(visit.required("incident"), by=visit.by).incident_id)


def silence(visit: Visit) -> str:
    made = visit.project.silence(visit.required("target"), visit.required("for"), visit.text("reason"), by=visit.by)
    return address("incidents", made.target) if made.target.isdecimal() else "/incidents#silences"


def unsilence(visit: Visit) -> str:
    visit.project.unsilence(target := visit.required("target"), by=visit.by)
    return address("incidents", target) if target.isdecimal() else "/incidents"


def unlock(visit: Visit) -> str:
    target, holder, force = visit.required("target"), visit.required("run"), visit.text("force") == "yes"
    visit.project.unlock(target, holder, visit.text("reason"), force=force, by=visit.by)
    return "/locks"


def _follow(visit: Visit, start: Callable[[Callable[[Progress], None]], RunResult]) -> str:
    run_id = visit.background.start(start)
    return address("runs", run_id) if run_id else "/runs"


ACTIONS = {each.__name__: each for each in (run, repair, replay, cancel, ack, silence, unsilence, unlock)}
