"""An entity's gaps in stretches, each of which one command closes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from goldseam.batch import BatchId
from goldseam.codes import Code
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
    run_date: date | None
    """The date to run, if the source is asked for one."""
    advice: str | None
    """The command that its failure named, which may have to come first."""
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
    return [_missing(conditions, table, stretch) for stretch in stretches]


def _goes_on(table: Listed, before: Gap, gap: Gap) -> bool:
    # Increments that only wait go with the failed one that holds them back.
    if isinstance(table.spec, EntitySpec) and table.spec.mode != "snapshot":
        return before.has_landed and gap.has_landed and gap.code is None
    is_alike = (before.run_id, before.is_resend) == (gap.run_id, gap.is_resend)
    return is_alike and not (before.has_landed or gap.has_landed) and gap.day - before.day == timedelta(days=1)


def _missing(conditions: Conditions, table: Listed, stretch: Sequence[Gap]) -> Missing:
    first, last = stretch[0], stretch[-1].day if stretch[1:] and not stretch[0].has_landed else None
    remedy, run_date = _remedy(conditions, table, first), first.day if table.date_offset is not None else None
    through = f" --through {last}" if last else ""
    dismissal = f'goldseam dismiss {table.task} --batch {first.batch_id}{through} --reason "..."'
    commands = {
        "repair": f"goldseam repair {first.run_id}",
        "run": f"goldseam run {table.task}+" + (f" --date {run_date}{through}" if run_date else ""),
        "replay": f"goldseam replay {table.task} --batch {first.batch_id}",
        None: dismissal,
    }
    return Missing(
        task=table.task,
        table=table.table,
        batches=[gap.batch_id for gap in stretch],
        through=last,
        since=first.since,
        run_id=first.run_id,
        code=first.code,
        is_resend=first.is_resend,
        remedy=remedy,
        run_date=run_date,
        advice=_advice(first, commands[remedy]),
        next_command=commands[remedy],
        dismiss_command=dismissal,
    )


def _advice(gap: Gap, remedy: str) -> str | None:
    """Returns what else a failure said to do. A lock may have been released since."""
    return None if gap.own_command == remedy or gap.code in (Code.OPS_LOCK, Code.OPS_CRASH) else gap.own_command


def _remedy(conditions: Conditions, table: Listed, gap: Gap) -> Remedy | None:
    spec = table.spec
    if isinstance(spec, EntitySpec) and spec.mode != "snapshot":
        # A repair would only finish the batch that its run took. A new run also takes a mended file.
        return "run"
    is_past = isinstance(spec, EntitySpec) and gap.day < conditions.config.day_at(conditions.now, spec.date_offset)
    if table.date_offset is None and is_past:
        return "replay" if gap.has_landed else None
    # A repair leaves out a task that has been renamed since.
    return "repair" if gap.run_id in conditions.repairable and gap.task == table.task else "run"
