"""The console's JSON API. Its functions turn a query string into a call of the project, for the pages too."""

from collections.abc import Callable

from goldseam.codes.runbooks import Runbook
from goldseam.console.request import ConsoleRequest
from goldseam.reports.on_call import OnCallReport
from goldseam.reports.paging import Page
from goldseam.reports.runs import RunReport
from goldseam.reports.status import Overview
from goldseam.state.incidents import Incident
from goldseam.state.runs import Run


def overview(request: ConsoleRequest) -> Overview:
    filters = {"owner": request.text("owner"), "domain": request.text("domain"), "search": request.text("search")}
    return request.project.overview(condition=request.text("status").lower(), page=request.page(), **filters)


def runs(request: ConsoleRequest) -> list[Run]:
    return request.project.run_history(status=request.text("status").upper(), before=request.text("before"))


def run(request: ConsoleRequest) -> RunReport:
    return request.project.run_report(request.named, page=request.page(), event_page=request.page("events"))


def open_incidents(request: ConsoleRequest) -> list[Incident]:
    return request.project.incidents(owner=request.text("owner") or None)


def resolved(request: ConsoleRequest) -> Page[Incident]:
    return request.project.incident_history(owner=request.text("owner"), page=request.page())


def runbooks(request: ConsoleRequest) -> list[Runbook]:
    return [request.project.runbook(code) for code in request.config.runbooks.codes]


def on_call(request: ConsoleRequest) -> OnCallReport:
    return request.project.on_call_report(request.day("from"), request.day("to"))


def _runbook_json(runbook: Runbook) -> dict[str, object]:
    return {"code": runbook.code, "meaning": runbook.meaning, "role": runbook.role, "markdown": runbook.page}


API: dict[str, Callable[[ConsoleRequest], object]] = {
    "status": lambda request: request.project.status(),
    "overview": overview,
    "runs": runs,
    "runs/{name}": lambda request: request.project.show(request.named),
    "runs/{name}/report": run,
    "runs/{name}/diagnosis": lambda request: request.project.diagnose(request.named),
    "tables/{name}": lambda request: request.project.table_report(request.named),
    "tables/{name}/volume": lambda request: request.project.volume_series(request.named),
    "tables/{name}/rejects": lambda request: request.project.quarantine(request.named, request.text("batch") or None),
    "tables/{name}/date-fixes": lambda request: request.project.date_fixes(request.named, request.page()),
    "incidents": open_incidents,
    "incidents/resolved": resolved,
    "incidents/{name}": lambda request: request.project.incident_report(request.named),
    "incidents/{name}/diagnosis": lambda request: request.project.diagnose_incident(request.named),
    "silences": lambda request: request.project.silences(),
    "runbooks": lambda request: list(map(_runbook_json, runbooks(request))),
    "runbooks/{name}": lambda request: _runbook_json(request.project.runbook(request.named)),
    "owners": lambda request: request.project.ownership(),
    "locks": lambda request: request.project.locks(),
    "schedule": lambda request: request.project.schedule(),
    "drift": lambda request: {"findings": request.project.audit()},
    "on-call": on_call,
}
