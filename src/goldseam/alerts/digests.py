"""Each owner's digest: the warnings gathered for it, and the tables that still lack a batch or are broken."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

from sqlalchemy import Connection

from goldseam.alerts import wording
from goldseam.alerts.context import AlertContext
from goldseam.alerts.routing import channels_of
from goldseam.alerts.silences import covers, is_quiet
from goldseam.codes import Code, Role
from goldseam.codes.phrases import listed
from goldseam.conditions.conditions import Condition, Conditions
from goldseam.conditions.table_status import table_statuses
from goldseam.conditions.validity import known_validity
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec, owner_of, owners_of
from goldseam.state.outbox import DigestItem, digest_items
from goldseam.state.task_runs import TaskRun

_RECALLED = (Condition.BROKEN, Condition.INCOMPLETE)
"""The conditions that last without an open incident."""
_MOST_RECALLED = 3


def queue_digests(context: AlertContext) -> None:
    config, connection = context.config, context.connection
    conditions = cache(lambda: Conditions(connection, config, known_validity(connection, config), context.now))
    by_owner = defaultdict[str, list[DigestItem]](list)
    for item in digest_items.find(connection, ready=True):
        by_owner[item.owner].append(item)
    for name, items in by_owner.items():
        owner = config.settings.owners.get(name)
        gathers_for = (owner.digest_every if owner else None) or timedelta()
        is_gathering = bool(gathers_for) and abs(context.now - items[0].noted_at) < gathers_for
        if not is_gathering and not is_quiet(config, name, context.now):
            message = replace(wording.digest(config, name, items), details=_reminders(context, conditions(), name))
            context.queue(message, channels_of(config, name, urgent=False))
            for item in items:
                digest_items.remove(connection, item_id=item.item_id)


def _reminders(context: AlertContext, conditions: Conditions, owner: str) -> tuple[tuple[str, str], ...]:
    """Returns, for each such condition, what the readers of the owner's tables in it see."""

    def is_told(spec: Spec | None) -> bool:
        return spec is not None and owner in owners_of(spec).values() and not _is_silenced(context, spec)

    details = []
    for condition in _RECALLED:
        own = [
            task for task, each in conditions.tables.items() if conditions.of(task) is condition and is_told(each.spec)
        ]
        said = [f"{each.table}: {each.summary}" for each in table_statuses(conditions, own[:_MOST_RECALLED])]
        more = [f"And {len(own) - len(said):,} more."] if own[len(said) :] else []
        details += [(condition.capitalize(), " ".join([*said, *more]))] if own else []
    return tuple(details)


def _is_silenced(context: AlertContext, spec: Spec, *codes: str) -> bool:
    return covers(context.silenced, (*codes, spec.lock), [spec.task])


def note_skipped(config: ProjectConfig, connection: Connection, task: TaskRun, days: Sequence[date]) -> None:
    """Puts dates that no run was made for in a digest, since no failure tells of them."""
    spec = config.entities[task.task]
    owner = owner_of(spec.roles, Role.PLATFORM)
    if not (owner and task.ended_at and channels_of(config, owner, urgent=False)):
        return
    if not _is_silenced(AlertContext(config, connection, task.ended_at), spec, Code.RAW_EMPTY):
        item = DigestItem(
            owner=owner,
            code=str(Code.RAW_EMPTY),
            subject=spec.task,
            batch_id=str(days[0]),
            tables=[spec.target],
            message=f"Nothing was run for {listed(days)}, so {spec.target} is incomplete.",
            next_command="goldseam status",
            run_id=task.run_id,
            noted_at=task.ended_at,
            ready=False,
        )
        digest_items.insert(connection, item)
