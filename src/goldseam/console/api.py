"""The console's JSON API. Its functions turn a query string into a call of the project, for the pages too."""

from collections.abc import Callable

from goldseam.codes.runbooks import Runbook
from goldseam.console.request import ConsoleRequest
from goldseam.previews.results import RetractionPreview
from goldseam.reports.batches import BatchReport
from goldseam.reports.incidents import IncidentFilter
from goldseam.reports.on_call import OnCallReport
from goldseam.reports.paging import Page
from goldseam.reports.runs import RunReport, RunSummary
from goldseam.reports.status import Overview
from goldseam.state.erasures import Erasure
from goldseam.state.incidents import Incident


def overview(request: ConsoleRequest) -> Overview:
    filters = {"owner": request.text("owner"), "domain": request.text("domain"), "search": request.text("search")}
    return request.project.overview(condition=request.text("status").lower(), page=request.page(), **filters)


def runs(request: ConsoleRequest) -> list[RunSummary]:
    filters = {"status": request.text("status").upper(), "job": request.text("job")}
    return request.project.run_history(before=request.text("before"), **filters)


def run(request: ConsoleRequest) -> RunReport:
    pages = {"page": request.page(), "event_page": request.page("events"), "pass_page": request.page("pass_page")}
    return request.project.run_report(request.named, **pages)


def batches(request: ConsoleRequest) -> Page[BatchReport]:
    batch, stage = request.text("batch"), request.text("stage").lower()
    return request.project.batch_history(request.named, batch=batch, stage=stage, page=request.page())


def retraction(request: ConsoleRequest, *, purge: bool = False) -> RetractionPreview:
    purge = purge or request.text("purge") == "yes"
    return request.project.preview_retraction(request.named, request.text("batch"), purge=purge)


def erasures(request: ConsoleRequest) -> Page[Erasure]:
    return request.project.erasure_history(table=request.text("table"), page=request.page())


def open_incidents(request: ConsoleRequest) -> list[Incident]:
    return request.project.incidents(owner=request.text("owner") or None, where=_incident_filter(request))


def resolved(request: ConsoleRequest) -> Page[Incident]:
    owner, where = request.text("owner"), _incident_filter(request)
    return request.project.incident_history(owner=owner, where=where, page=request.page())


def _incident_filter(request: ConsoleRequest) -> IncidentFilter:
    return IncidentFilter(
        assigned_to=request.text("assigned_to"),
        unassigned=bool(request.text("unassigned")),
        task=request.text("task"),
        code=request.text("code"),
        first_day=request.day("from"),
        last_day=request.day("to"),
    )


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
    "tables/{name}/batches": batches,
    "tables/{name}/retraction": retraction,
    "erasures": erasures,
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
    "drift": lambda request: request.project.drift(),
    "on-call": on_call,
}
