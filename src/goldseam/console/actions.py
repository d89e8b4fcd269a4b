"""The console's actions. Each calls the project as the command line does, and returns the page to go to."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date

from goldseam import operations
from goldseam.codes import Status, UsageError
from goldseam.console.background import StartRun
from goldseam.console.forms import REPEAT_WINDOW
from goldseam.console.notices import Notice
from goldseam.console.request import ConsoleRequest
from goldseam.console.wording import address
from goldseam.reports.under_way import abandoned_locks, running_request
from goldseam.reports.wording import is_incident
from goldseam.runner.plan import RunRequest
from goldseam.state import runs
from goldseam.state.runs import Run

Action = Callable[[ConsoleRequest], str]

_NEAR_DAYS = range(-31, 2)
"""The days from today that a person runs without being asked."""


class UnconfirmedError(UsageError):
    """An action that may be a slip. It is carried out once the field `confirmed` holds `answer`."""

    def __init__(self, question: str, answer: str) -> None:
        super().__init__(question)
        self.answer = answer


def carry_out(action: Action, request: ConsoleRequest) -> str:
    """Calls an action, unless the request repeats one. A form's `once` differs each time that its page is drawn."""
    fields = frozenset(each for each in request.fields.items() if each[0] != "csrf")
    key, is_marked = (action, request.by, fields), bool(request.text("once"))
    result = request.background.submissions.once(key, lambda: action(request), keep=is_marked)
    request.background.refusals.settle(request.text("refused"))
    return result


# Runs


def run(request: ConsoleRequest) -> str:
    target, day, through = request.required("target"), request.day("date"), request.day("through")
    wanted = operations.run_request([target], day, through, None, retry=True, force=False)
    project, by = request.project, request.by
    _confirm_far_dates(request, wanted)
    return _start(request, wanted, lambda shown: project.run(target, date=day, through=through, by=by, progress=shown))


def replay(request: ConsoleRequest) -> str:
    task, batch, force = request.required("task"), request.required("batch"), request.text("force") == "yes"
    wanted, project, by = RunRequest("replay", (task,), batch_id=batch, force=force), request.project, request.by
    return _start(request, wanted, lambda shown: project.replay(task, batch, force=force, by=by, progress=shown))


def dismiss(request: ConsoleRequest) -> str:
    task, batch, reason = request.required("task"), request.required("batch"), request.text("reason")
    project, through, by = request.project, request.day("through"), request.by
    wanted = RunRequest("dismiss", (task,), last=through, batch_id=batch)
    return _start(
        request, wanted, lambda shown: project.dismiss(task, batch, reason, through=through, by=by, progress=shown)
    )


def retract(request: ConsoleRequest) -> str:
    task, batch, reason = request.required("task"), request.required("batch"), request.text("reason")
    project, purge, by = request.project, request.text("purge") == "yes", request.by
    wanted = RunRequest("retract", (task,), batch_id=batch, purge=purge)
    return _start(
        request, wanted, lambda shown: project.retract(task, batch, reason, purge=purge, by=by, progress=shown)
    )


def repair(request: ConsoleRequest) -> str:
    """Repairs a run, after releasing the abandoned locks of the holders that `unlock` lists."""
    _require_current_config(request)
    project, by = request.project, request.by
    with request.background.starting:
        found = _run(request, request.required("run"))
        page = address("runs", found.run_id)
        if request.text("repairs") not in ("", str(found.repairs)):
            return _outdated(request, page, Notice.REPAIRED if found.ended_at else Notice.REPAIRING)
        in_the_way = [each.lock for each in abandoned_locks(request.workspace, found.run_id)]
        agreed = [lock for lock in in_the_way if lock.holder in request.text("unlock").split()]
        if agreed != in_the_way and not request.is_program:
            return Notice.LOCKED.at(page)
        for lock in agreed:
            project.unlock(lock.target, lock.holder, request.text("reason"), by=by)
        try:
            return _follow(request, lambda shown: project.repair(found.run_id, by=by, progress=shown))
        except UsageError:
            found = _run(request, found.run_id)
            if found.repairs and not found.ended_at:
                return page if request.is_program else Notice.REPAIRING.at(page)
            if found.status in (Status.OK, Status.WARN):
                return _outdated(request, page, Notice.SUCCEEDED)
            raise


def cancel(request: ConsoleRequest) -> str:
    run_id = request.required("run")
    try:
        return address("runs", request.project.cancel(run_id, by=request.by))
    except UsageError:
        if (found := _run(request, run_id)).ended_at:
            return _outdated(request, address("runs", found.run_id), Notice.ENDED)
        raise


def unlock(request: ConsoleRequest) -> str:
    """Releases a lock, and leads a person to its holder's run, which is where Repair is."""
    target, holder, force = request.required("target"), request.required("run"), request.text("force") == "yes"
    page = request.back or "/locks"
    with suppress(UsageError):
        page = address("runs", _run(request, holder).run_id)
    try:
        request.project.unlock(target, holder, request.text("reason"), force=force, by=request.by)
    except UsageError:
        held = {(each.lock.target, each.lock.holder) for each in request.project.locks()}
        if request.back and (target, holder) not in held:
            return Notice.RELEASED.at(page)
        raise
    return Notice.UNLOCKED.at(page) if request.back else "/locks"


def _start(request: ConsoleRequest, wanted: RunRequest, start: StartRun) -> str:
    """Starts a run, or leads to the one that is already doing the same."""
    _require_current_config(request)
    with request.background.starting:
        same = running_request(request.workspace, wanted)
        if same and not request.is_program:
            return Notice.RUNNING.at(address("runs", same.run_id))
        # A program is shown no notice, so it must not take a run that began before its files arrived for its own.
        if same and same.started_by == request.by and abs(request.now - same.started_at) < REPEAT_WINDOW:
            return address("runs", same.run_id)
        return _follow(request, start)


def _follow(request: ConsoleRequest, start: StartRun) -> str:
    run_id = request.background.start(start)
    return address("runs", run_id) if run_id else "/runs"


def _run(request: ConsoleRequest, run_id: str) -> Run:
    with request.workspace.store.reading() as connection:
        return runs.get(connection, run_id)


def _require_current_config(request: ConsoleRequest) -> None:
    """Refuses a run from the last good config: whoever has just edited a contract would take its result for theirs."""
    if request.config_faults:
        raise UsageError(f"No run is started from here until the config is mended. {request.config_faults[0]}")


def _confirm_far_dates(request: ConsoleRequest, wanted: RunRequest) -> None:
    today, days = request.config.day_at(request.now), [day for day in (wanted.first, wanted.last) if day]
    far = [day for day in days if (day - today).days not in _NEAR_DAYS]
    answer = " through ".join(map(str, days))
    if far and not request.is_program and request.text("confirmed") not in (answer, "yes"):
        # It is no use asking about what would then be refused.
        operations.check(request.workspace, wanted)
        raise UnconfirmedError(f"{_distance(far[0], today)} Run it all the same?", answer)


def _distance(day: date, today: date) -> str:
    return f"{day} is {abs((day - today).days):,} days {'ago' if day < today else 'from now'}."


# Incidents


def ack(request: ConsoleRequest) -> str:
    incident = request.required("incident")
    return _if_resolved(request, incident) or address(
        "incidents", request.project.ack(incident, by=request.by).incident_id
    )


def silence(request: ConsoleRequest) -> str:
    target, length = request.required("target"), request.required("for").lower()
    if is_incident(target) and not request.is_program and (page := _if_resolved(request, target)):
        return page
    made = request.project.silence(target, length, request.text("reason"), by=request.by)
    return request.back or (address("incidents", made.target) if is_incident(made.target) else "/incidents#silences")


def unsilence(request: ConsoleRequest) -> str:
    """Ends a silence; with `since`, only the one that began then."""
    target, since = request.required("target"), request.text("since")
    page = request.back or (address("incidents", target) if is_incident(target) else "/incidents")
    began = {each.target: each.created_at.isoformat() for each in request.project.silences()}
    if since and began.get(target, since) != since:
        return _outdated(request, page, Notice.RESILENCED)
    try:
        request.project.unsilence(target, by=request.by)
    except UsageError:
        if request.back:
            return Notice.UNSILENCED.at(page)
        raise
    return page


def _if_resolved(request: ConsoleRequest, incident_id: str) -> str | None:
    found = request.project.incident_report(incident_id).incident
    return _outdated(request, address("incidents", found.incident_id), Notice.RESOLVED) if found.resolved_at else None


def _outdated(request: ConsoleRequest, page: str, notice: Notice) -> str:
    """Leads a person from an outdated form to what has happened since. A program gets the notice as an error."""
    if request.is_program:
        raise UsageError(notice.value)
    return notice.at(page)


ACTIONS: dict[str, Action] = {
    each.__name__: each for each in (run, repair, replay, dismiss, retract, cancel, ack, silence, unsilence, unlock)
}
