"""A runbook's command checks, answered through the API. Only commands that look are among them."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldseam.alerts.routing import routes
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.config.problems import Level
from goldseam.diagnosis.diagnoser import last_words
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
from goldseam.workspace import Workspace

_LIVES = {True: "alive", False: "dead", None: "unknown"}


@dataclass(frozen=True)
class CommandChecks:
    workspace: Workspace
    sensitivity: Sensitivity

    def __call__(self, arguments: Sequence[str], symptom: Symptom) -> Evidence:
        match list(arguments):
            case ["locks"]:
                return self._locks(symptom)
            case ["show", run_id, "--events"]:
                return self._events(run_id, symptom)
            case ["show", run_id]:
                tasks = run_result(self.workspace, run_id).tasks
                return Evidence(("task", "outcome", "code"), [(t.task, t.status or t.state, t.code) for t in tasks])
            case ["runs"]:
                found = latest_runs(self.workspace)
                return Evidence(("run", "status", "code"), [(run.run_id, run.status, run.code) for run in found])
            case ["status"]:
                broken = [(each.task, each.code, each.owner) for each in project_status(self.workspace).broken]
                return _listing(("task", "code", "owner"), broken, "Nothing is broken.")
            case ["validate"] | ["validate", "--strict"]:
                return self._problems(symptom, is_strict="--strict" in arguments)
            case ["quarantine", table] | ["quarantine", table, "--batch", _]:
                reasons = quarantine(self.workspace, table, *arguments[3:]).reasons
                return _listing(("reason", "rows"), [(each.reason, each.rows) for each in reasons], "No rejects.")
            case ["incidents"]:
                open_now = list_incidents(self.workspace)
                rows = [(each.incident_id, each.code, each.subject, each.owner) for each in open_now]
                return _listing(("incident", "code", "subject", "owner"), rows, "No incident is open.")
            case ["drill", "--dry-run"]:
                lost = {(route.owner, route.problem): None for route in routes(self.workspace.config) if route.problem}
                return _listing(("owner", "problem"), list(lost), "Every route has a channel.")
            case ["audit"]:
                findings = [(each.kind, each.message) for each in audit(self.workspace)]
                return _listing(("kind", "finding"), findings, "Nothing disagrees.")
        raise UnanswerableError("A diagnosis does not run this command, so it is yours to run.")

    def _locks(self, symptom: Symptom) -> Evidence:
        held = sorted(held_locks(self.workspace), key=lambda each: each.lock.target != symptom.load)
        rows = [
            (lock.target, lock.holder, lock.process.host, lock.process.pid, lock.acquired_at, _LIVES[alive])
            for lock, alive in ((each.lock, each.alive) for each in held)
        ]
        return _listing(("target", "run", "host", "pid", "taken", "holder"), rows, "No lock is held.")

    def _events(self, run_id: str, symptom: Symptom) -> Evidence:
        may_quote = symptom.task is not None and not self.sensitivity.may_log_values(symptom.task)
        return last_words(run_events(self.workspace, run_id), symptom, may_quote=may_quote)

    def _problems(self, symptom: Symptom, *, is_strict: bool) -> Evidence:
        # A note is what an unset variable gets, which is a cause worth seeing.
        found = find_problems(self.workspace.config, self.workspace.engine_type)
        left_out = Level.NOTE if is_strict else Level.WARNING
        problems = [problem for problem in found if problem.level is not left_out]
        problems.sort(key=lambda problem: problem.file != (symptom.spec and symptom.spec.file))
        rows = [(f"{problem.file}:{problem.line}", problem.message) for problem in problems]
        return _listing(("where", "problem"), rows, "It finds nothing wrong.")


def _listing(columns: Sequence[str], rows: Sequence[Sequence[object]], otherwise: str) -> Evidence:
    return Evidence(columns, rows) if rows else Evidence(note=otherwise)
