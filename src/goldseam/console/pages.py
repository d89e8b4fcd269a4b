"""The pages. Each asks the project, and hands the answer to its template."""

from datetime import timedelta
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from goldseam.codes.errors import GoldseamError
from goldseam.console import charts, graph, reads
from goldseam.console.rendering import render
from goldseam.console.request import Visit
from goldseam.reports.paging import PAGE_SIZE, page_of
from goldseam.reports.table_status import Condition


def overview(visit: Visit) -> Response:
    return render(visit, "overview", found=reads.overview(visit), conditions=list(Condition))


def runs(visit: Visit) -> Response:
    return render(visit, "runs", runs=reads.runs(visit), page_size=PAGE_SIZE)


def run(visit: Visit) -> Response:
    report = reads.run(visit)
    needs_diagnosis = report.run.status in ("WARN", "FAILED")
    return render(
        visit,
        "run",
        report=report,
        graph=graph.draw(report.tasks),
        timeline=charts.timeline(report.attempts, report.passes, visit.now),
        failures=visit.project.diagnose(report.run.run_id).failures if needs_diagnosis else [],
    )


def table(visit: Visit) -> Response:
    project, report = visit.project, reads.table(visit)
    task, contract = report.status.task, report.contract
    with_rejects = [each.batch_id for each in reversed(report.batches) if each.rejected_rows]
    batch = visit.text("batch") or next(iter(with_rejects), None)
    rejects = fixes = lake_trouble = None
    try:
        rejects = project.quarantine(task, batch) if contract and batch else None
        fixes = project.date_fixes(task, visit.page()) if report.fixes_dates else None
    except GoldseamError as error:
        # The rest of the page is needed most when the lake is out of reach.
        lake_trouble = str(error)
    return render(
        visit,
        "table",
        report=report,
        volume=charts.volume_chart(project.volume_series(task)),
        ratios=charts.reject_chart(report.batches, float(contract.max_reject_ratio)) if contract else None,
        with_rejects=with_rejects,
        rejects=rejects,
        fixes=fixes,
        lake_trouble=lake_trouble,
    )


def rejects_file(visit: Visit) -> Response:
    folder = Path(mkdtemp(prefix="goldseam-export-"))
    try:
        found = visit.project.quarantine(visit.named, visit.text("batch") or None, folder / "rejects.csv")
    except BaseException:
        rmtree(folder)
        raise
    name = "-".join(filter(None, (found.table, found.batch_id)))
    tidy = BackgroundTask(rmtree, folder, ignore_errors=True)
    return FileResponse(folder / "rejects.csv", media_type="text/csv", filename=f"{name}.csv", background=tidy)


def incidents(visit: Visit) -> Response:
    open_now = page_of(reads.open_incidents(visit), visit.page("open_page"))
    return render(visit, "incidents", open=open_now, resolved=reads.resolved(visit), silences=visit.project.silences())


def incident(visit: Visit) -> Response:
    report = reads.incident(visit)
    held = [each for each in visit.project.locks() if each.lock.target == report.incident.subject and not each.alive]
    return render(visit, "incident", report=report, failure=visit.project.diagnose_incident(report.incident), held=held)


def runbooks(visit: Visit) -> Response:
    return render(visit, "runbooks", runbooks=reads.runbooks(visit))


def runbook(visit: Visit) -> Response:
    found = visit.project.runbook(visit.named)
    return render(visit, "runbook", runbook=found, text=found.page.removeprefix(f"# {found.code}\n"))


def owners(visit: Visit) -> Response:
    found = visit.project.ownership()
    return render(visit, "owners", found=found, tables=page_of(found.tables, visit.page()))


def locks(visit: Visit) -> Response:
    return render(visit, "locks", held=visit.project.locks(), releases=visit.project.lock_releases())


def schedule(visit: Visit) -> Response:
    survey, health = visit.surveys.schedule.latest(visit.config, visit.now), visit.project.scheduler_health()
    return render(visit, "schedule", survey=survey, decisions=page_of(survey.found, visit.page()), health=health)


def drift(visit: Visit) -> Response:
    survey = visit.surveys.drift.latest(visit.config, visit.now)
    return render(visit, "drift", survey=survey, findings=page_of(survey.found, visit.page()))


def on_call(visit: Visit) -> Response:
    today = visit.now.astimezone(visit.zone).date()
    shortcuts = {days: today - timedelta(days=days - 1) for days in (7, 28, 90)}
    return render(visit, "on_call", report=reads.on_call(visit), shortcuts=shortcuts)


PAGES = {
    "/": overview,
    "/runs": runs,
    "/runs/{name}": run,
    "/tables/{name}": table,
    "/tables/{name}/rejects.csv": rejects_file,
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
