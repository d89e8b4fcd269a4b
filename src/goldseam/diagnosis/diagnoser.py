"""Groups a run's failures by cause, and gathers everything that is known about each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from goldseam.alerts.incidents.outages import shared_by
from goldseam.catalog.catalog import Catalog
from goldseam.catalog.lineage import Lineage
from goldseam.catalog.rejects import Quarantine, RejectReason
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.codes.registry import SPECS, Code, Role, Status
from goldseam.codes.runbooks import Runbook
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, owner_of
from goldseam.diagnosis.checks import CheckRunner, CommandAnswers, MaskedTables, why_not
from goldseam.diagnosis.history import RESOLVED, changes_since_good_run, precedent_of
from goldseam.diagnosis.placeholders import fill_text, recovery_of
from goldseam.diagnosis.report import Evidence, Failure, Member, Precedent
from goldseam.diagnosis.symptom import Symptom
from goldseam.engines.base import Engine
from goldseam.state import locks
from goldseam.state.events import Event
from goldseam.state.task_runs import TaskRun, TaskState


def causes_in(config: ProjectConfig, tasks: Sequence[TaskRun]) -> list[list[Symptom]]:
    """The tasks that ended with one code, for one owner, in one load or one outage, are taken to share a cause."""
    specs = config.specs
    groups: dict[object, list[Symptom]] = {}
    for task in tasks:
        if task.status in (Status.FAILED, Status.WARN):
            where = shared_by(config, task.code or "", task.task) or task.load_key or task.task
            cause = (where, task.code, task.status, task.owner)
            groups.setdefault(cause, []).append(Symptom.of(task, specs.get(task.task)))
    if canceled := [task for task in tasks if task.state == TaskState.CANCELED]:
        role = SPECS[Code.OPS_CANCELED].role
        ending = {"status": Status.FAILED, "code": Code.OPS_CANCELED, "owner": owner_of(config.settings.roles, role)}
        symptoms = [Symptom.of(task, specs.get(task.task)) for task in canceled]
        groups[Code.OPS_CANCELED] = [replace(each, role=role, **ending) for each in symptoms]  # type: ignore[arg-type]
    return sorted(groups.values(), key=lambda group: group[0].status != Status.FAILED)


def blocked_by(symptoms: Sequence[Symptom], tasks: Sequence[TaskRun]) -> list[str]:
    own = [each.task_run for each in symptoms if each.task_run in tasks]
    stopped = {task.position for task in own if task and task.failed}
    waiting = [task for task in tasks if task.state == TaskState.UPSTREAM_FAILED]
    while reached := {task.position for task in waiting if stopped.intersection(task.depends_on)} - stopped:
        stopped |= reached
    return list(dict.fromkeys(task.task for task in waiting if task.position in stopped))


_LINES = 4
_TRACEBACK = re.compile(
    r'^Traceback \(most recent call last\):\r?\n(?P<frames>  File ".*\n(?: .*\n)*)(?P<kind>[\w.]+)(?P<text>.{0,300})',
    re.M,
)
_FRAME = re.compile(r"^  (File .*?)\r?$", re.M)
_ROUTINE = ("attempt_started", "attempt_ended")


def last_words(events: Sequence[Event], symptom: Symptom, *, may_quote: bool) -> Evidence:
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


Found = TypeVar("Found")

_ROLE = re.compile(f"`({'|'.join(Role)})`")
_PAGES_DIALECT = "duckdb"
"""Of the built-in pages. A project's own are in its `sql_dialect`."""


class Diagnoser:
    def __init__(
        self, config: ProjectConfig, catalog: Catalog, engine: Engine, commands: Callable[[Sensitivity], CommandAnswers]
    ) -> None:
        self._config, self._catalog, self._engine = config, catalog, engine
        self._lineage = Lineage.of(config)
        sensitivity = Sensitivity(config, catalog, self._lineage)
        masked = MaskedTables(catalog, engine, sensitivity)
        self._checks = CheckRunner(config, masked, engine, commands(sensitivity))

    def explain(self, symptoms: Sequence[Symptom], tasks: Sequence[TaskRun] = ()) -> Failure:
        """`tasks` are those of the symptoms' run."""
        first, runbook = symptoms[0], self._runbook(symptoms[0].code)
        dialect = _PAGES_DIALECT if first.code in SPECS else self._config.settings.sql_dialect
        gaps: list[str] = []

        def attempt(what: str, gather: Callable[[], Found]) -> Found | None:
            try:
                return gather()
            except Exception as error:
                gaps.append(self._config.redact(f"{what} could not be read. {why_not(error)}"))
                return None

        with self._catalog.store.reading() as connection:
            changes = attempt("The last good run", lambda: changes_since_good_run(connection, first))
            precedent = attempt("The task's history", lambda: precedent_of(connection, first))
            held = locks.held(connection)
        sources = [name for each in symptoms if (name := each.task or each.name)]
        return Failure(
            status=str(first.status),
            code=str(first.code),
            subject=first.task or first.name or "",
            task=first.task,
            batch_id=first.batch_id,
            message=first.message,
            meaning=runbook.meaning,
            role=str(first.role),
            owner=first.owner,
            checks=[self._checks.answer(check, first, dialect) for check in runbook.checks],
            escalation=self._with_owners(fill_text(runbook.advice, first.values), first),
            recovery=[] if first.status == RESOLVED else recovery_of(runbook, symptoms, held),
            notes=fill_text(runbook.notes.strip(), first.values),
            others=[Member(each.task or each.name or "", each.batch_id, each.message) for each in symptoms[1:]],
            rejects=attempt("The quarantine table", lambda: self._dominant_reason(first)),
            changes=changes,
            precedent=precedent or Precedent(),
            tables=list(dict.fromkeys(each.target for each in symptoms if each.target)),
            downstream=[model for model in self._lineage.downstream(sources) if model not in sources],
            blocked=blocked_by(symptoms, tasks),
            gaps=gaps,
        )

    def _with_owners(self, advice: str, symptom: Symptom) -> str:
        """A page can only name a role, and the reader needs to know who holds it."""
        specs, task = self._config.specs, symptom.task or ""
        # A load's `gold` is that of the models which read it, and a model's `source` that of its inputs.
        related = {"gold": self._lineage.downstream([task]), "source": self._lineage.upstream(task)}

        def named(role: re.Match[str]) -> str:
            layers = [specs[name].roles for name in related.get(role[1], ()) if name in specs]
            own = getattr(symptom.spec.roles if symptom.spec else self._config.settings.roles, role[1])
            holders = [who for roles in layers if (who := getattr(roles, role[1]))]
            holders = [own] if own and (symptom.role == role[1] or not holders) else holders
            return f"{', '.join(list(dict.fromkeys(holders))[:3])} ({role[1]})" if holders else role[0]

        return _ROLE.sub(named, advice)

    def _runbook(self, code: str) -> Runbook:
        runbooks = self._config.runbooks
        if code in runbooks.codes:
            return runbooks.get(code)
        return Runbook(code, f"## Meaning\n\nThis is a code of the project's own, and runbooks/{code}.md is gone.")

    def _dominant_reason(self, symptom: Symptom) -> RejectReason | None:
        spec, task = symptom.spec, symptom.task_run
        has_rejects = task is not None and (task.rejected_rows or task.code == Code.RAW_EXPECTATION)
        if not (isinstance(spec, EntitySpec) and spec.contract and symptom.batch_id and has_rejects):
            return None
        reasons = Quarantine(self._engine, self._catalog, spec, symptom.batch_id).summary().reasons
        if not reasons:
            return None
        redact = self._config.redact
        samples = [
            replace(sample, values={name: value and redact(value) for name, value in sample.values.items()})
            for sample in reasons[0].samples
        ]
        return replace(reasons[0], samples=samples)
