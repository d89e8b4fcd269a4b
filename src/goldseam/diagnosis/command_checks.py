"""Answers a runbook's `goldseam` commands through the API. Only commands that change nothing are among them."""

import re
from collections.abc import Sequence

from goldseam.alerts.routing import routes
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.config.problems import Level
from goldseam.diagnosis.placeholders import UnanswerableError
from goldseam.diagnosis.report import Evidence
from goldseam.diagnosis.symptom import Symptom
from goldseam.governance.audit import audit
from goldseam.governance.validation import find_problems
from goldseam.operations import held_locks
from goldseam.reports.incidents import list_incidents
from goldseam.reports.runs import latest_runs, run_events, run_result
from goldseam.reports.sql import quarantine
from goldseam.reports.status import project_status
from goldseam.state.events import Event
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace

_LINES = 4
_TRACEBACK = re.compile(
    r'^Traceback \(most recent call last\):\r?\n(?P<frames>  File ".*\n(?: .*\n)*)(?P<kind>[\w.]+)(?P<text>.{0,300})',
    re.M,
)
_FRAME = re.compile(r"^  (File .*?)\r?$", re.M)
_ROUTINE = ("attempt_started", "attempt_ended")
_LIVES = {True: "alive", False: "dead", None: "unknown"}


def answer_command(
    workspace: Workspace, sensitivity: Sensitivity, arguments: Sequence[str], symptom: Symptom
) -> Evidence:
    """Returns what the command would show. Raises `UnanswerableError` for any that does more than look."""
    match list(arguments):
        case ["locks"]:
            return _locks(workspace, symptom)
        case ["show", run_id, "--events"]:
            may_quote = symptom.task is not None and not sensitivity.may_log_values(symptom.task)
            return _last_logged(run_events(workspace, run_id), symptom, may_quote=may_quote)
        case ["show", run_id]:
            tasks = run_result(workspace, run_id).tasks
            return Evidence(("task", "outcome", "code"), [(t.task, t.status or t.state, t.code) for t in tasks])
        case ["runs"]:
            found = latest_runs(workspace)
            return Evidence(("run", "status", "code"), [(run.run_id, run.status, run.code) for run in found])
        case ["status"]:
            troubled = (
                each for each in project_status(workspace).tables if each.enabled and not each.condition.is_sound
            )
            broken = [(each.task, each.code, each.owner, each.condition) for each in troubled]
            return _listing(("task", "code", "owner", "condition"), broken, "Nothing is broken.")
        case ["validate"] | ["validate", "--strict"]:
            return _problems(workspace, symptom, is_strict="--strict" in arguments)
        case ["quarantine", table] | ["quarantine", table, "--batch", _]:
            reasons = quarantine(workspace, table, *arguments[3:]).reasons
            return _listing(("reason", "rows"), [(each.reason, each.rows) for each in reasons], "No rejects.")
        case ["incidents"]:
            open_now = list_incidents(workspace)
            rows = [(each.incident_id, each.code, each.subject, each.owner) for each in open_now]
            return _listing(("incident", "code", "subject", "owner"), rows, "No incident is open.")
        case ["drill", "--dry-run"]:
            lost = {(route.owner, route.problem): None for route in routes(workspace.config) if route.problem}
            return _listing(("owner", "problem"), list(lost), "Every route has a channel.")
        case ["audit"]:
            findings = [(each.kind, each.message) for each in audit(workspace)]
            return _listing(("kind", "finding"), findings, "Nothing disagrees.")
    raise UnanswerableError("A diagnosis does not run this command, so it is yours to run.")


def _locks(workspace: Workspace, symptom: Symptom) -> Evidence:
    held = sorted(held_locks(workspace), key=lambda each: each.lock.target != symptom.load)
    rows = [
        (lock.target, lock.holder, lock.process.host, lock.process.pid, lock.acquired_at, _LIVES[alive])
        for lock, alive in ((each.lock, each.alive) for each in held)
    ]
    return _listing(("target", "run", "host", "pid", "taken", "holder"), rows, "No lock is held.")


def _problems(workspace: Workspace, symptom: Symptom, *, is_strict: bool) -> Evidence:
    # A note is what an unset variable gets, which is a cause worth seeing.
    found = find_problems(workspace.config, workspace.engine_type)
    left_out = Level.NOTE if is_strict else Level.WARNING
    problems = [problem for problem in found if problem.level is not left_out]
    problems.sort(key=lambda problem: problem.file != (symptom.spec and symptom.spec.file))
    rows = [(f"{problem.file}:{problem.line}", problem.message) for problem in problems]
    return _listing(("where", "problem"), rows, "It finds nothing wrong.")


def _last_logged(events: Sequence[Event], symptom: Symptom, *, may_quote: bool) -> Evidence:
    """Returns what the symptom's last attempt logged. Without `may_quote`, nothing that could hold a row's values."""
    own = _of_attempt([event for event in events if symptom.task in (None, event.task)], symptom.task_run)
    details = [event.detail for event in own if event.detail]
    if not details:
        said = [(event.logged_at, event.event, event.message) for event in own if event.event not in _ROUTINE]
        if not said:
            return Evidence(note="The event log has nothing beyond the message.")
        return Evidence(("logged_at", "event", "message"), said[-_LINES:])
    if raised := _TRACEBACK.search(details[-1]):
        # Of a chain of exceptions, the first is the cause. The others only wrap it.
        place = _FRAME.findall(raised["frames"])[-1]
        return Evidence(note=f"{raised['kind']}{raised['text'] if may_quote else ''}\n{place}", has_more=True)
    if not may_quote:
        return Evidence(note="The event log has it. It may quote sensitive values, so it is not shown.", has_more=True)
    lines = [line for line in details[-1].splitlines() if line.strip()]
    return Evidence(note="\n".join(lines[-_LINES:]), has_more=len(lines) > _LINES)


def _of_attempt(events: list[Event], task: TaskRun | None) -> list[Event]:
    """Returns the events of the task's last attempt. A run of several dates has its name once for each."""
    matching = [at for at, event in enumerate(events) if task and event.position == task.position]
    upto = events[: matching[-1] + 1] if matching else events
    start = max((at for at, event in enumerate(upto) if event.event == "attempt_started"), default=0)
    return upto[start:]


def _listing(columns: Sequence[str], rows: Sequence[Sequence[object]], otherwise: str) -> Evidence:
    return Evidence(columns, rows) if rows else Evidence(note=otherwise)
