"""An entity's gaps in stretches, each of which one command closes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from goldseam.batch import BatchId
from goldseam.conditions.conditions import Conditions
from goldseam.conditions.tables import Listed
from goldseam.config.specs import EntitySpec
from goldseam.state.gaps import Gap

Remedy = Literal["repair", "run", "replay"]


@dataclass(frozen=True)
class Missing:
    """Batches that follow each other, and are missing for one cause."""

    task: str
    table: str
    batches: Sequence[str]
    through: date | None
    """The last date, if the batches are those of several dates that each need a run."""
    since: datetime
    run_id: str | None
    """The run that failed for them, or was cut short."""
    code: str | None
    is_resend: bool
    """Readers have an earlier delivery of each."""
    remedy: Remedy | None
    """None where the source can no longer show those dates."""
    next_command: str
    dismiss_command: str

    @property
    def first_day(self) -> date:
        return BatchId.parse(self.batches[0]).day


def missing_from(conditions: Conditions, table: Listed) -> list[Missing]:
    stretches: list[list[Gap]] = []
    for gap in conditions.gaps.get(table.task, ()):
        if stretches and _goes_on(table, stretches[-1][-1], gap):
            stretches[-1].append(gap)
        else:
            stretches.append([gap])
    return [_missing(table, stretch, _remedy(conditions, table, stretch[0])) for stretch in stretches]


def _goes_on(table: Listed, before: Gap, gap: Gap) -> bool:
    # Increments that only wait go with the failed one that holds them back.
    if isinstance(table.spec, EntitySpec) and table.spec.mode != "snapshot":
        return before.has_landed and gap.has_landed and gap.code is None
    is_alike = (before.run_id, before.is_resend) == (gap.run_id, gap.is_resend)
    return is_alike and not (before.has_landed or gap.has_landed) and gap.day - before.day == timedelta(days=1)


def _missing(table: Listed, stretch: Sequence[Gap], remedy: Remedy | None) -> Missing:
    first, last = stretch[0], stretch[-1].day if stretch[1:] and not stretch[0].has_landed else None
    through = f" --through {last}" if last else ""
    dismissal = f'goldseam dismiss {table.task} --batch {first.batch_id}{through} --reason "..."'
    commands = {
        "repair": f"goldseam repair {first.run_id}",
        "run": f"goldseam run {table.task}+ --date {first.day}{through}",
        "replay": f"goldseam replay {table.task} --batch {first.batch_id}",
        None: dismissal,
    }
    batches = [gap.batch_id for gap in stretch]
    cause = (first.since, first.run_id, first.code, first.is_resend)
    return Missing(table.task, table.table, batches, last, *cause, remedy, commands[remedy], dismissal)


def _remedy(conditions: Conditions, table: Listed, gap: Gap) -> Remedy | None:
    spec, shows_the_past = table.spec, False
    if isinstance(spec, EntitySpec) and spec.mode == "snapshot":
        shows_the_past, present = spec.entity.is_dated, conditions.config.day_at(conditions.now, spec.date_offset)
        if not (shows_the_past or gap.has_landed or gap.day >= present):
            return None
    if gap.run_id:
        return "repair"
    return "replay" if gap.has_landed and not shows_the_past else "run"
