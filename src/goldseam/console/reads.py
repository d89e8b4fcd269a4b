"""A request's path and query as a call of the project. Pages and the JSON API share these."""

from collections.abc import Callable

from goldseam.codes.runbooks import Runbook
from goldseam.console.request import Visit
from goldseam.reports.incidents import IncidentReport
from goldseam.reports.on_call import OnCallReport
from goldseam.reports.paging import Page
from goldseam.reports.runs import RunReport
from goldseam.reports.status import Overview
from goldseam.reports.table import TableReport
from goldseam.state.incidents import Incident
from goldseam.state.runs import Run


def overview(visit: Visit) -> Overview:
    filters = {"owner": visit.text("owner"), "domain": visit.text("domain"), "search": visit.text("search")}
    return visit.project.overview(condition=visit.text("status").lower(), page=visit.page(), **filters)


def runs(visit: Visit) -> list[Run]:
    return visit.project.run_history(status=visit.text("status").upper(), before=visit.text("before"))


def run(visit: Visit) -> RunReport:
    return visit.project.run_report(visit.named, page=visit.page(), event_page=visit.page("events"))


def table(visit: Visit) -> TableReport:
    return visit.project.table_report(visit.named)


def open_incidents(visit: Visit) -> list[Incident]:
    return visit.project.incidents(owner=visit.text("owner") or None)


def resolved(visit: Visit) -> Page[Incident]:
    return visit.project.incident_history(owner=visit.text("owner"), page=visit.page())


def incident(visit: Visit) -> IncidentReport:
    return visit.project.incident_report(visit.named)


def runbooks(visit: Visit) -> list[Runbook]:
    return [visit.project.runbook(code) for code in visit.config.runbooks.codes]


def on_call(visit: Visit) -> OnCallReport:
    return visit.project.on_call_report(visit.day("from"), visit.day("to"))


def _page(runbook: Runbook) -> dict[str, object]:
    return {"code": runbook.code, "meaning": runbook.meaning, "role": runbook.role, "markdown": runbook.page}


API: dict[str, Callable[[Visit], object]] = {
    "status": lambda visit: visit.project.status(),
    "overview": overview,
    "runs": runs,
    "runs/{name}": lambda visit: visit.project.show(visit.named),
    "runs/{name}/report": run,
    "runs/{name}/diagnosis": lambda visit: visit.project.diagnose(visit.named),
    "tables/{name}": table,
    "tables/{name}/volume": lambda visit: visit.project.volume_series(visit.named),
    "tables/{name}/rejects": lambda visit: visit.project.quarantine(visit.named, visit.text("batch") or None),
    "tables/{name}/date-fixes": lambda visit: visit.project.date_fixes(visit.named, visit.page()),
    "incidents": open_incidents,
    "incidents/resolved": resolved,
    "incidents/{name}": incident,
    "incidents/{name}/diagnosis": lambda visit: visit.project.diagnose_incident(visit.named),
    "silences": lambda visit: visit.project.silences(),
    "runbooks": lambda visit: list(map(_page, runbooks(visit))),
    "runbooks/{name}": lambda visit: _page(visit.project.runbook(visit.named)),
    "owners": lambda visit: visit.project.ownership(),
    "locks": lambda visit: visit.project.locks(),
    "schedule": lambda visit: visit.project.schedule(),
    "drift": lambda visit: {"findings": visit.project.audit()},
    "on-call": on_call,
}
