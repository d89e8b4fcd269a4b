"""The pages. Each asks the project, and hands the answer to its template."""

from datetime import timedelta
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, RedirectResponse, Response

from goldseam.codes import GoldseamError
from goldseam.conditions.conditions import Condition
from goldseam.console import api, charts, graph
from goldseam.console.background import Cache
from goldseam.console.rendering import render
from goldseam.console.request import ConsoleRequest
from goldseam.console.wording import INCIDENT_FILTERS, task_dates
from goldseam.reports.batches import STAGES
from goldseam.reports.incidents import owner_names
from goldseam.reports.paging import PAGE_SIZE, page_of
from goldseam.reports.runs import RUN_FILTERS
from goldseam.reports.silences import silences_of_table
from goldseam.reports.under_way import abandoned_locks
from goldseam.runner.targets import find_entity


def overview(request: ConsoleRequest) -> Response:
    return render(request, "overview", found=api.overview(request), conditions=list(Condition))


def runs(request: ConsoleRequest) -> Response:
    return render(request, "runs", runs=api.runs(request), statuses=RUN_FILTERS, page_size=PAGE_SIZE)


def run(request: ConsoleRequest) -> Response:
    report = api.run(request)
    dates = task_dates(report.tasks)
    needs_diagnosis = report.run.status in ("WARN", "FAILED")
    return render(
        request,
        "run",
        report=report,
        locks=abandoned_locks(request.workspace, report.run.run_id),
        graph=graph.draw(report.tasks),
        dates=dates,
        timeline=charts.timeline(report.attempts, report.passes, request.now, dates),
        failures=request.project.diagnose(report.run.run_id).failures if needs_diagnosis else [],
    )


def table(request: ConsoleRequest) -> Response:
    project, report = request.project, request.project.table_report(request.named)
    if not report.is_readable:
        return render(request, "unread_table", report=report)
    task, contract = report.status.task, report.contract
    with_rejects = report.with_rejects
    batch = request.text("batch") or next(iter(with_rejects), None)
    rejects = fixes = lake_trouble = None
    try:
        rejects = project.quarantine(task, batch) if contract and batch else None
        fixes = project.date_fixes(task, request.page()) if report.fixes_dates else None
    except GoldseamError as error:
        # The rest of the page is needed most when the lake is out of reach.
        lake_trouble = str(error)
    return render(
        request,
        "table",
        report=report,
        silences=silences_of_table(project.silences(), task, report.incidents),
        volume=charts.volume_chart(project.volume_series(task)),
        ratios=charts.reject_chart(report.batches, float(contract.max_reject_ratio)) if contract else None,
        with_rejects=with_rejects,
        rejects=rejects,
        fixes=fixes,
        lake_trouble=lake_trouble,
    )


def batches(request: ConsoleRequest) -> Response:
    """Lists an entity's batches, or shows the one that `batch` names."""
    spec, found, wanted = find_entity(request.config, request.named), api.batches(request), request.text("batch")
    if request.text("stage") or not (deliveries := [each for each in found.items if each.batch_id == wanted]):
        return render(request, "batches", spec=spec, batches=found, stages=STAGES)
    rejects = lake_trouble = None
    try:
        rejects = request.project.quarantine(spec.task, wanted) if spec.contract else None
    except GoldseamError as error:
        lake_trouble = str(error)
    return render(request, "batch", spec=spec, deliveries=deliveries, rejects=rejects, lake_trouble=lake_trouble)


def retract(request: ConsoleRequest) -> Response:
    needs_purge = find_entity(request.config, request.named).contract is None
    return render(request, "retract", preview=api.retraction(request, purge=needs_purge))


def erasures(request: ConsoleRequest) -> Response:
    return render(request, "erasures", found=api.erasures(request))


def rejects_file(request: ConsoleRequest) -> Response:
    folder = Path(mkdtemp(prefix="goldseam-export-"))
    try:
        found = request.project.quarantine(request.named, request.text("batch") or None, folder / "rejects.csv")
    except BaseException:
        rmtree(folder)
        raise
    name = "-".join(filter(None, (found.table, found.batch_id)))
    tidy = BackgroundTask(rmtree, folder, ignore_errors=True)
    return FileResponse(folder / "rejects.csv", media_type="text/csv", filename=f"{name}.csv", background=tidy)


def incidents(request: ConsoleRequest) -> Response:
    return render(
        request,
        "incidents",
        open=page_of(api.open_incidents(request), request.page("open_page")),
        resolved=None if request.text("still_open") else api.resolved(request),
        silences=request.project.silences(),
        owners=owner_names(request.config),
        narrowed={name: words for name, words in INCIDENT_FILTERS.items() if request.text(name)},
    )


def incident(request: ConsoleRequest) -> Response:
    report = request.project.incident_report(request.named)
    held = abandoned_locks(request.workspace, report.incident.run_id, report.incident.subject)
    failure = request.project.diagnose_incident(report.incident)
    return render(request, "incident", report=report, failure=failure, held=held)


def runbooks(request: ConsoleRequest) -> Response:
    return render(request, "runbooks", runbooks=api.runbooks(request))


def runbook(request: ConsoleRequest) -> Response:
    found = request.project.runbook(request.named)
    return render(request, "runbook", runbook=found, text=found.page.removeprefix(f"# {found.code}\n"))


def owners(request: ConsoleRequest) -> Response:
    found = request.project.ownership()
    return render(request, "owners", found=found, tables=page_of(found.tables, request.page()))


def locks(request: ConsoleRequest) -> Response:
    return render(request, "locks", held=request.project.locks(), releases=request.project.lock_releases())


def schedule(request: ConsoleRequest) -> Response:
    if request.text("again"):
        return _check_again(request.background.schedule, "/schedule")
    cached, health = request.background.schedule.latest(request.config, request.now), request.project.scheduler_health()
    return render(request, "schedule", cached=cached, decisions=page_of(cached.found, request.page()), health=health)


def drift(request: ConsoleRequest) -> Response:
    if request.text("again"):
        return _check_again(request.background.drift, "/drift")
    cached = request.background.drift.latest(request.config, request.now)
    return render(request, "drift", cached=cached, findings=page_of(cached.found.findings, request.page()))


def _check_again(cache: Cache[Any], path: str) -> Response:
    """Outdates a kept result and leads back to its page, so that a reload does not ask once more."""
    cache.outdate()
    return RedirectResponse(path, 303)


def on_call(request: ConsoleRequest) -> Response:
    today = request.config.day_at(request.now)
    shortcuts = {days: today - timedelta(days=days - 1) for days in (7, 28, 90)}
    return render(request, "on_call", report=api.on_call(request), shortcuts=shortcuts)


PAGES = {
    "/": overview,
    "/runs": runs,
    "/runs/{name}": run,
    "/tables/{name}": table,
    "/tables/{name}/rejects.csv": rejects_file,
    "/tables/{name}/batches": batches,
    "/tables/{name}/retract": retract,
    "/erasures": erasures,
    "/incidents": incidents,
    "/incidents/{name}": incident,
    "/runbooks": runbooks,
    "/runbooks/{name}": runbook,
    "/owners": owners,
    "/locks": locks,
    "/schedule": schedule,
    "/drift": drift,
    "/on-call": on_call,
}
