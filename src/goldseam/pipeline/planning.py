"""Decides which delivery a task takes from its source, and tells the source how far bronze has come."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, partial

from goldseam.batch import BatchId, Position
from goldseam.codes import Code, LoadError, is_transient
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.config.feeds import entity_feed
from goldseam.contracts.verdict import kept_out
from goldseam.pipeline import deliveries, expired
from goldseam.pipeline.columns import landed_sample
from goldseam.pipeline.doubts import dates, repeats, rereads
from goldseam.pipeline.erasures.keeping_out import is_erased
from goldseam.pipeline.listing import Listing, read_listing
from goldseam.pipeline.parent_rows import read_for_each
from goldseam.pipeline.rest_days import Habit, RestDays
from goldseam.pipeline.task import Task, housekeeping
from goldseam.pipeline.watermarks import reached, with_watermark
from goldseam.sources.base import Extract, Plan, SourceContext
from goldseam.sources.loader import Loader
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

_GIVEN_UP = (Stage.RETRACTED, Stage.DISMISSED, Stage.REPLACED)


class NothingToLoad(Exception):
    """The source has no rows for this task."""

    def __init__(
        self, why: str = "Nothing is new.", doubts: Sequence[Doubt] = (), erased: int = 0, *, is_waiting: bool = False
    ) -> None:
        super().__init__(why)
        self.doubts, self.erased, self.is_waiting = doubts, erased, is_waiting

    @classmethod
    def no_rows(cls, planned: Delivery) -> "NothingToLoad":
        names, doubts = list(planned.plan.files), planned.doubts
        if planned.erased_rows:
            return cls(f"Nothing is new{kept_out(planned.erased_rows)}.", doubts, planned.erased_rows)
        if len(names) > 3:
            return cls(f"None of the {len(names)} files holds a row.", doubts)
        if names:
            return cls(f"There are no rows in {', '.join(names)}.", doubts)
        return cls(doubts=doubts) if planned.batch_id.is_increment else cls("The source returned no rows.", doubts)

    def outcome(self, task: Task, batch_id: str | None = None) -> Outcome:
        """Returns OK where the entity has `allow_empty` or rests on this holiday, and otherwise raises."""
        outcome = replace(Outcome.ok(str(self), batch_id, self.erased), erased_rows=self.erased)
        if not (task.entity.allow_empty or self.erased):
            outcome = self._on_a_day_of_rest(task, outcome)
        return doubted(outcome, self.doubts)

    def _on_a_day_of_rest(self, task: Task, outcome: Outcome) -> Outcome:
        """Returns the outcome with the holiday's name. Raises on a day when rows are due."""
        day, habit, said = task.request.date, Habit.DELIVERS, [self, *self.doubts[:1]]
        if (name := task.entity.holidays.name(day)) and not self.is_waiting:
            with task.store.reading() as connection:
                habit = RestDays(connection, entity_feed(task.entity)).habit(day)
            said.append(f"{day} is a holiday ({name}), but this feed has delivered on holidays.")
        if habit is Habit.DELIVERS:
            raise LoadError(Code.RAW_EMPTY, " ".join(map(str, said))) from None
        if habit is Habit.RESTS:
            return outcome.noting(f"{day} is a holiday ({name}), on which this feed rests.")
        doubt = (
            f"{day} is a holiday ({name}), and earlier ones do not show whether this feed rests on it. "
            "If it does, nothing needs doing. If it delivers on holidays, ask for the rows; "
            "`holidays: []` on the load makes such a day fail."
        )
        return doubted(outcome, [Doubt(doubt)])


def open_source(task: Task) -> Loader:
    """Opens the task's source. Call it once in a task."""
    request, scratch = task.request, task.scratch / "source"
    scratch.mkdir()
    sample = cache(partial(landed_sample, task))
    context = SourceContext(
        task.entity, request.date, request.now, request.places.root, scratch, task.folder, task.report.step, sample
    )
    return Loader(context, task.engine)


def snapshot_to_repair(task: Task) -> Delivery | None:
    """Returns the delivery that a repair must check again, because its source can no longer show that date."""
    request = task.request
    if not request.resumed or task.entity.entity.is_dated or request.date >= request.today or request.force:
        return None
    if landed := deliveries.latest_in_bronze(task, BatchId(request.date)):
        return landed
    raise LoadError(
        Code.RAW_EMPTY,
        f"Nothing landed for {request.date}, and this source has no {{date}}, so it can only show the present. "
        "A new run loads today.",
        next_command=f"goldseam run {task.entity.task}",
    )


def plan_deliveries(task: Task, source: Loader) -> Iterator[tuple[Plan, Delivery]]:
    """Asks the source what it would send, and records that as a planned delivery. Files read again may make several."""
    is_incremental = task.entity.mode == "incremental"
    if is_incremental and (own := _own_plan(task)):
        plan = Plan(own.plan.files, own.plan.cursor, state=own.plan.state)
        yield plan, deliveries.record_plan(task, own.batch_id, own.number, own.plan)
        return
    position = _acknowledged_position(task, source) if is_incremental else Position()
    plan = repeats.without_respelled(task, source.plan(position), position)
    if plan.nothing:
        raise NothingToLoad(plan.nothing, is_waiting=plan.is_waiting)
    for share in rereads.shares(task, plan) if is_incremental else [rereads.Share(plan)]:
        if share.resends:
            batch_id, number = share.resends.batch_id, share.resends.number + 1
        else:
            batch_id, number = (_next_increment(task, share.plan), 1) if is_incremental else _next_snapshot(task)
        yield (
            share.plan,
            deliveries.record_plan(task, batch_id, number, Position(share.plan.files, plan.cursor, plan.state)),
        )


def read(task: Task, source: Loader, plan: Plan, planned: Delivery) -> tuple[Extract, Listing | None]:
    """Reads a delivery's rows, and the list of all keys if the entity lands one."""
    try:
        if task.entity.for_each:
            return read_for_each(task, source, plan), None
        listing = read_listing(task, source, planned) if task.entity.lists_keys else None
        extract = source.read(plan := with_watermark(task, plan))
        has_missed, start = listing.missed(extract) if listing else (False, None)
        if has_missed:
            task.report.note("The list of keys has rows below the watermark that have not landed, so they were read.")
            extract = source.read(replace(plan, cursor=start))
        # A watermark is recorded, so it stays behind until the source has a row above an erased value.
        return replace(extract, cursor=plan.cursor) if is_erased(task, extract.cursor) else extract, listing
    except LoadError as error:
        # Once the source has been mended, its files are no longer those of the plan.
        if planned.batch_id.is_increment and not is_transient(error.code):
            deliveries.forget_plan(task, planned)
        raise


def acknowledge(task: Task, source: Loader, planned: Delivery, extract: Extract, *, has_landed: bool) -> None:
    """Tells an incremental source that what it sent is in bronze. If that fails, the next task tells it again."""
    if not has_landed:
        deliveries.forget_plan(task, planned, reached(task, extract))
    # A resend replaces a snapshot, so its source must not drop what it has sent.
    if planned.batch_id.is_increment:
        with housekeeping(task):
            source.acknowledge(Position(extract.files, extract.cursor, extract.state))


def _own_plan(task: Task) -> Delivery | None:
    """Returns the increment that this run planned and did not land. Without one, other runs' plans are forgotten."""
    increments = [each for each in deliveries.at_stage(task, Stage.PLANNED) if each.batch_id.is_increment]
    with task.store.reading() as connection:
        # A plan from before `reset-cursor` would undo it.
        was_reset = cursors.cursor(connection, task.entity.table).was_reset
    own = next((each for each in increments if each.run_id == task.request.run_id and not was_reset), None)
    for each in () if own else increments:
        deliveries.forget_plan(task, each)
    return own


def _acknowledged_position(task: Task, source: Loader) -> Position:
    """Returns how far the entity has read, and tells the source, since a kill may have kept the last task from it."""
    with task.store.reading() as connection:
        cursor = cursors.cursor(connection, task.entity.table)
        position = Position(cursors.newest_files(connection, task.entity.table), cursor.value, cursor.state)
    if position != Position() and not cursor.was_reset:
        source.acknowledge(position)
    return position


def _next_increment(task: Task, plan: Plan) -> BatchId:
    table, day = task.entity.table, task.request.date
    latest = max(dates.horizon(task), day)
    with task.store.reading() as connection:
        last = batches.newest(connection, table)
        # Batches that were dated in the future by mistake stop counting once all of them have been given up.
        ahead = batches.after_day(connection, table, latest) if last and last.batch_id.day > latest else []
        if ahead and all(each.stage in _GIVEN_UP for each in ahead):
            last = batches.newest_up_to(connection, table, latest)
    if last and last.batch_id.day > day and (missed := _missed_increment(task, plan, last.batch_id.day)):
        return missed
    return last.batch_id.next_increment(day) if last else BatchId(day, 1)


def _missed_increment(task: Task, plan: Plan, newest: date) -> BatchId | None:
    """Returns the id that puts the files of an earlier `{date}` before those of later dates, if they have one."""
    entity, table, day = task.entity.entity, task.entity.table, task.request.date
    if not (entity.reads_files and entity.is_dated):
        return None
    # Under a form such as `%Y-%m`, the days that follow have read the same folder.
    end = day
    while end < newest and dates.asked(task, end + timedelta(days=1)) == dates.asked(task, day):
        end += timedelta(days=1)
    with task.store.reading() as connection:
        last = batches.newest_up_to(connection, table, end)
        holders = cursors.batches_holding(connection, table, plan.files)
    missed = last.batch_id.next_increment(day) if last else BatchId(day, 1)
    # A file supersedes only the versions that sort before it.
    return missed if all(each < missed for each in holders) else None


def _next_snapshot(task: Task) -> tuple[BatchId, int]:
    batch_id = BatchId(task.request.date)
    expired.require_new_snapshot(task, batch_id)
    earlier = deliveries.of_batch(task, batch_id)
    return batch_id, max((each.number for each in earlier if each.stage != Stage.PLANNED), default=0) + 1
