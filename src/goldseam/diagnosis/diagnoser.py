"""Gathers everything that is known about one cause of failure."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from goldseam.catalog.lineage import Lineage
from goldseam.catalog.rejects import Quarantine, RejectedRow, RejectReason
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.codes import SPECS, Code, Role
from goldseam.codes.runbooks import Runbook
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.contracts.verdict import REJECTED_DELETE
from goldseam.diagnosis.checks import CheckRunner, MaskedTables, why_not
from goldseam.diagnosis.history import RESOLVED, changes_since_good_run, precedent_of
from goldseam.diagnosis.placeholders import fill_text, recovery_of
from goldseam.diagnosis.report import Failure, Member, Precedent
from goldseam.diagnosis.symptom import Symptom
from goldseam.engines.base import Engine
from goldseam.state import locks
from goldseam.state.task_runs import TaskRun, TaskState
from goldseam.workspace import Workspace

Found = TypeVar("Found")

_ROLE = re.compile(f"`({'|'.join(Role)})`")
_PAGES_DIALECT = "duckdb"
"""The SQL dialect of the built-in pages. A project's own are in its `sql_dialect`."""
_RELEASED = "The lock was held by a run that had died or could not be seen, and is free again."
_AFTER_RELEASE = "The lock is no longer in the way, and its holder can commit nothing more."


class Diagnoser:
    def __init__(self, workspace: Workspace, config: ProjectConfig, engine: Engine) -> None:
        self._config, self._catalog, self._engine = config, workspace.catalog(config), engine
        self._lineage = Lineage.of(config)
        masked = MaskedTables(self._catalog, engine, Sensitivity(config, self._catalog, self._lineage))
        self._checks = CheckRunner(workspace, config, masked, engine)

    def explain(self, symptoms: Sequence[Symptom], tasks: Sequence[TaskRun]) -> Failure:
        """Returns the diagnosis of symptoms that share a cause. `tasks` are those of their run."""
        first, runbook = symptoms[0], self._runbook(symptoms[0].code)
        dialect = _PAGES_DIALECT if first.code in SPECS else self._config.settings.sql_dialect
        gaps: list[str] = []

        def gathered(what: str, gather: Callable[[], Found]) -> Found | None:
            try:
                return gather()
            except Exception as error:
                gaps.append(self._config.redact(f"{what} could not be read. {why_not(error)}"))
                return None

        with self._catalog.store.reading() as connection:
            changes = gathered("The last good run", lambda: changes_since_good_run(connection, first))
            precedent = gathered("The task's history", lambda: precedent_of(connection, first))
            held = locks.held(connection)
        reasons = gathered("The quarantine table", lambda: self._reasons(first)) or []
        sources = [name for each in symptoms if (name := each.task or each.name)]
        meaning, advice = (
            (_RELEASED, _AFTER_RELEASE) if _is_released(first, held) else (runbook.meaning, runbook.advice)
        )
        return Failure(
            status=str(first.status),
            code=str(first.code),
            subject=first.task or first.name or "",
            task=first.task,
            batch_id=first.batch_id,
            message=first.message,
            meaning=meaning,
            role=str(first.role),
            owner=first.owner,
            checks=[self._checks.answer(check, first, dialect) for check in runbook.checks],
            escalation=self._with_owners(fill_text(advice, first.values), first),
            recovery=[] if first.status == RESOLVED else recovery_of(runbook, symptoms, held),
            notes=fill_text(runbook.notes.strip(), first.values),
            others=[Member(each.task or each.name or "", each.batch_id, each.message) for each in symptoms[1:]],
            rejects=next((each for each in reasons if each.reason != REJECTED_DELETE), None),
            rejected_deletes=next((each for each in reasons if each.reason == REJECTED_DELETE), None),
            changes=changes,
            precedent=precedent or Precedent(),
            tables=list(dict.fromkeys(each.target for each in symptoms if each.target)),
            downstream=[model for model in self._lineage.downstream(sources) if model not in sources],
            blocked=_blocked_by(symptoms, tasks),
            gaps=gaps,
        )

    def _with_owners(self, advice: str, symptom: Symptom) -> str:
        """Adds to each role that a runbook's advice names the owners who hold it."""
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

    def _reasons(self, symptom: Symptom) -> list[RejectReason]:
        """Returns why the batch's rows were rejected, most frequent first."""
        spec, task, redact = symptom.spec, symptom.task_run, self._config.redact
        has_rejects = task is not None and (task.rejected_rows or task.code == Code.RAW_EXPECTATION)
        if not (isinstance(spec, EntitySpec) and spec.contract and symptom.batch_id and has_rejects):
            return []

        def masked(sample: RejectedRow) -> RejectedRow:
            return replace(sample, values={name: value and redact(value) for name, value in sample.values.items()})

        reasons = Quarantine(self._engine, self._catalog, spec, symptom.batch_id).summary().reasons
        return [replace(reason, samples=[*map(masked, reason.samples)]) for reason in reasons]


def _is_released(symptom: Symptom, held: Sequence[locks.Lock]) -> bool:
    holder = symptom.lock_holder
    return symptom.code == Code.OPS_LOCK and holder is not None and all(lock.holder != holder for lock in held)


def _blocked_by(symptoms: Sequence[Symptom], tasks: Sequence[TaskRun]) -> list[str]:
    own = [each.task_run for each in symptoms if each.task_run in tasks]
    stopped = {task.position for task in own if task and task.failed}
    waiting = [task for task in tasks if task.state == TaskState.UPSTREAM_FAILED]
    while reached := {task.position for task in waiting if stopped.intersection(task.depends_on)} - stopped:
        stopped |= reached
    return list(dict.fromkeys(task.task for task in waiting if task.position in stopped))
