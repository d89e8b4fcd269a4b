"""The doubts that a batch's date raises: it may not be the day of its rows, or lie ahead of all later batches."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from goldseam.batch import BatchId
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.config.templates import fill_date
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery


def horizon(task: Task) -> date:
    """Returns the last date that does not count as the future."""
    return task.request.today + timedelta(days=task.entity.days_ahead - task.entity.date_offset)


def asked(task: Task, day: date) -> list[str]:
    """Returns what the source is asked for on a day: its path, query or params, with `{date}` filled in."""
    return [fill_date(text, day) for text in task.entity.entity.templates.values()]


def has_come(task: Task, delivery: Delivery) -> bool:
    """Tells whether a delivery landed under a date that was then in the future, and is no longer."""
    day, landed_at = delivery.batch_id.day, delivery.landed_at
    was_ahead = landed_at is not None and (day - landed_at.date()).days > task.entity.days_ahead
    return was_ahead and day <= max(_present(task))


def doubts_of_date(task: Task, batch_id: BatchId) -> Iterator[Doubt]:
    request, entity = task.request, task.entity
    if batch_id.is_increment:
        if batch_id.day > max(horizon(task), request.date):
            yield Doubt(
                f"An earlier run was dated {batch_id.day}, so this batch is too, and its `_snapshot_date` is wrong. "
                "To load those rows under today's date, purge them, and then reset the cursor.",
                command=f"{_retract(task, batch_id.day)} --purge",
            )
    elif not (entity.entity.is_dated or request.force or _is_present(task)):
        yield Doubt(
            f"This source has no {{date}}, so today's rows were stored as those of {request.date}. If that is meant, "
            f"set `date_offset` or add --force. If not, run `{_retract(task, batch_id)}`."
        )


def with_overruled(task: Task, outcome: Outcome, overruled: Mapping[str, int], *, is_usual: bool) -> Outcome:
    """Adds to an outcome that silver keeps later batches' rows instead of its own. `overruled` counts them by batch.

    That `is_usual` in a history, where only a wrong date is worth a word.
    """
    if not overruled:
        return outcome
    rows, later = plural(sum(overruled.values()), "row"), sorted(overruled)
    said = f"{task.name('silver')} passes over {rows} of it for the later batch {listed(later)}."
    if ahead := [each for each in later if BatchId.parse(each).day > horizon(task)]:
        return doubted(outcome, [Doubt(f"{said} {ahead[0]} is in the future.", command=_retract(task, ahead[0]))])
    # A snapshot's id is the start of the ids of its day's increments.
    if task.entity.mode == "snapshot" and (own := [each for each in later if each.startswith(f"{outcome.batch_id}.")]):
        cause = (
            "`mode` has changed, and a day's increments sort after its snapshot, even if they are older. Tomorrow's "
            f"snapshot overrules them; `{_retract(task, own[-1], 'mode changed')}` withdraws one now."
        )
        return doubted(outcome, [Doubt(f"{said} {cause}")])
    return outcome if is_usual else outcome.noting(said)


def _retract(task: Task, batch: object, reason: str = "wrong date") -> str:
    return f'goldseam retract {task.entity.task} --batch {batch} --reason "{reason}"'


def _present(task: Task) -> tuple[date, date]:
    """Returns the dates that may stand for now: the one that `date_offset` gives, and the calendar's."""
    return task.request.today, task.request.today - timedelta(days=task.entity.date_offset)


def _is_present(task: Task) -> bool:
    return min(_present(task)) <= task.request.date <= max(_present(task))
