"""The console's actions. Each calls the project as the command line does, and returns the page to go to."""

from goldseam.console.background import StartRun
from goldseam.console.request import ConsoleRequest
from goldseam.console.wording import address
from goldseam.reports.wording import is_incident


def run(request: ConsoleRequest) -> str:
    target, day, through = request.required("target"), request.day("date"), request.day("through")
    project, by = request.project, request.by
    return _follow(request, lambda shown: project.run(target, date=day, through=through, by=by, progress=shown))


def repair(request: ConsoleRequest) -> str:
    run_id = request.required("run")
    return _follow(request, lambda shown: request.project.repair(run_id, by=request.by, progress=shown))


def replay(request: ConsoleRequest) -> str:
    task, batch = request.required("task"), request.required("batch")
    return _follow(request, lambda shown: request.project.replay(task, batch, by=request.by, progress=shown))


def dismiss(request: ConsoleRequest) -> str:
    task, batch, reason = request.required("task"), request.required("batch"), request.text("reason")
    return _follow(request, lambda shown: request.project.dismiss(task, batch, reason, by=request.by, progress=shown))


def retract(request: ConsoleRequest) -> str:
    task, batch, reason = request.required("task"), request.required("batch"), request.text("reason")
    project, purge, by = request.project, request.text("purge") == "yes", request.by
    return _follow(request, lambda shown: project.retract(task, batch, reason, purge=purge, by=by, progress=shown))


def cancel(request: ConsoleRequest) -> str:
    return address("runs", request.project.cancel(request.required("run"), by=request.by))


def ack(request: ConsoleRequest) -> str:
    return address("incidents", request.project.ack(request.required("incident"), by=request.by).incident_id)


def silence(request: ConsoleRequest) -> str:
    made = request.project.silence(
        request.required("target"), request.required("for"), request.text("reason"), by=request.by
    )
    return address("incidents", made.target) if is_incident(made.target) else "/incidents#silences"


def unsilence(request: ConsoleRequest) -> str:
    request.project.unsilence(target := request.required("target"), by=request.by)
    return address("incidents", target) if is_incident(target) else "/incidents"


def unlock(request: ConsoleRequest) -> str:
    target, holder, force = request.required("target"), request.required("run"), request.text("force") == "yes"
    request.project.unlock(target, holder, request.text("reason"), force=force, by=request.by)
    return "/locks"


def _follow(request: ConsoleRequest, start: StartRun) -> str:
    run_id = request.background.start(start)
    return address("runs", run_id) if run_id else "/runs"


ACTIONS = {
    each.__name__: each for each in (run, repair, replay, dismiss, retract, cancel, ack, silence, unsilence, unlock)
}
