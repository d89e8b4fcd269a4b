"""The rules for who may endorse a table, and for what it needs to be certified. Each returns what is missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection

from goldseam.alerts.routing import Route, channels_of
from goldseam.catalog.lineage import Lineage
from goldseam.codes import Code, Role
from goldseam.codes.phrases import listed
from goldseam.conditions.conditions import Conditions
from goldseam.conditions.table_status import table_statuses
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec, owner_of
from goldseam.state import task_runs

# A lapsed endorsement is itself reported as CFG-SYNC-01, which must not keep it lapsed.
_HARMLESS = (Code.CFG_SYNC, Code.RAW_QUARANTINE)


def unreachable_owners(config: ProjectConfig, routes: Iterable[Route]) -> Iterator[tuple[str, str]]:
    """Yields an owner or a role, and a sentence on which alerts do not reach it, once for each cause."""
    by_cause = defaultdict[tuple[str, str], list[Route]](list)
    for route in routes:
        # An owner who can be paged, and has asked for no digest, has chosen not to hear of warnings.
        declined = not route.urgent and not route.channels and channels_of(config, route.owner)
        if route.problem and not declined:
            by_cause[route.owner or route.role, route.problem].append(route)
    for (subject, problem), dead in by_cause.items():
        codes = listed(dict.fromkeys(each.code for each in dead), 4)
        loads = listed(dict.fromkeys(each.load for each in dead), 4)
        yield subject, f"{codes} of {loads} would reach nobody: {problem}."


@dataclass(frozen=True)
class Candidate:
    config: ProjectConfig
    spec: Spec

    @property
    def role(self) -> Role:
        return Role.GOLD if isinstance(self.spec, ModelSpec) else Role.SILVER

    @cached_property
    def tasks(self) -> list[str]:
        """Returns the table's own task, and all that it is built from."""
        return [self.spec.task, *Lineage.of(self.config).upstream(self.spec.task)]

    @cached_property
    def specs(self) -> list[Spec]:
        return [self.config.specs[task] for task in self.tasks if task in self.config.specs]

    @cached_property
    def reviewers(self) -> list[str]:
        """Returns who may certify the table. A model with no domain needs a reviewer of all its inputs' domains."""
        rules = self.config.settings.endorsement
        inherited = {spec.domain for spec in self.specs} - {None}
        delegates = [{*rules.domain_reviewers.get(each or "", ())} for each in {self.spec.domain} - {None} or inherited]
        return sorted({*rules.reviewers, *(set.intersection(*delegates) if delegates else ())})

    def right_to_promote(self, by: str) -> list[str]:
        owner = owner_of(self.spec.roles, self.role)
        if by == owner:
            return []
        return [f"Only its owner, {owner}, may promote it." if owner else self._no_owner()]

    def right_to_certify(self, by: str) -> list[str]:
        if by in self.reviewers:
            return []
        listed = ", ".join(self.reviewers) or "nobody yet; see `endorsement.reviewers` in goldseam.yml"
        return [f"{by} is not a reviewer of this table. Listed: {listed}."]

    def right_to_withdraw(self, by: str) -> list[str]:
        allowed = list(dict.fromkeys(filter(None, (owner_of(self.spec.roles, self.role), *self.reviewers))))
        return [] if by in allowed else [f"Only its owner or a reviewer may withdraw it: {', '.join(allowed)}."]

    def gaps(self, conditions: Conditions, routes: Sequence[Route]) -> list[str]:
        """Returns all that the table lacks to be certified."""
        connection, now = conditions.connection, conditions.now
        own = [route for route in routes if self._concerns(route)]
        return [
            *([] if getattr(self.spec.roles, self.role) else [self._no_owner()]),
            *(f"{spec.task} is parked." for spec in self.specs if not spec.enabled),
            *self._runbook_gaps(own),
            *(sentence for _, sentence in unreachable_owners(self.config, own)),
            *self._history_gaps(connection, now),
            *(self._open_incidents(conditions) or self._unfit(conditions)),
        ]

    def _unfit(self, conditions: Conditions) -> list[str]:
        if conditions.of(self.spec.task).is_sound or not all(spec.enabled for spec in self.specs):
            return []
        [status] = table_statuses(conditions, [self.spec.task])
        return [" ".join([f"It is {status.condition}. {status.summary}", *status.config_errors])]

    def _no_owner(self) -> str:
        return f"It has no named owner. Set `roles: {{{self.role}: …}}` in {self.spec.file} or goldseam.yml."

    def _concerns(self, route: Route) -> bool:
        """Tells whether a route is for one of the table's tasks, or for a job whose commands can hold one up."""
        if job := self.config.jobs.get(route.load):
            names = {name for spec in self.specs for name in (spec.lock, spec.task, spec.name)}
            return any((task.load or task.model) in names for task in job.tasks.values())
        return not {task.lower() for task in route.tasks}.isdisjoint(task.lower() for task in self.tasks)

    def _runbook_gaps(self, routes: Sequence[Route]) -> Iterator[str]:
        for code in dict.fromkeys(route.code for route in routes):
            yield from (f"The runbook of {code} {gap}." for gap in self.config.runbooks.get(code).gaps())

    def _history_gaps(self, connection: Connection, now: datetime) -> Iterator[str]:
        needed = self.config.settings.endorsement.stable_for
        first = task_runs.first_success(connection, self.spec.task)
        if first is None or now - first < needed:
            has = format_duration(now - first) if first else "no successful run"
            yield f"It needs {format_duration(needed)} of run history (`stable_for`), and has {has}."

    def _open_incidents(self, conditions: Conditions) -> list[str]:
        names = {*self.tasks, *(table for spec in self.specs for table in spec.tables)}
        return [
            f"Incident {each.incident_id} is open: {each.code} on {each.subject}."
            for each in conditions.incidents
            if each.code not in _HARMLESS and not names.isdisjoint({each.subject, *each.tasks, *each.tables})
        ]
