"""The one plain sentence on what a table's readers see now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from goldseam.batch import BatchId
from goldseam.codes import Code, Status
from goldseam.codes.phrases import listed
from goldseam.conditions.conditions import Condition, Conditions
from goldseam.conditions.missing import Missing
from goldseam.conditions.tables import Listed
from goldseam.state.latest_outcomes import Loaded

_NEAR = timedelta(days=180)
"""A date that is nearer than this needs no year."""
_OF_DAMAGE = (Code.OPS_IDEMPOTENCY, Code.CFG_STATE, Code.CFG_TABLE, Code.OPS_ERASURE, Code.RAW_SUSPECT)
"""The codes that are about what the table holds, and not about what was to be added."""


@dataclass(frozen=True)
class Facts:
    conditions: Conditions
    sources: Sequence[Listed]
    """The table, and then all that it is built from."""
    outcomes: Mapping[str, Mapping[str, Any]]
    loaded: Mapping[str, Loaded]
    missing: Sequence[Missing]
    has_rows: bool

    @property
    def table(self) -> Listed:
        return self.sources[0]

    def loaded_of(self, table: Listed) -> Loaded:
        found = self.loaded.get(table.task, Loaded())
        return found if found.loaded_table in (None, table.table) else Loaded()

    def outcome(self, table: Listed, name: str) -> Any:
        return self.outcomes.get(table.task, {}).get(name)

    @cached_property
    def outdated(self) -> list[Listed]:
        """The models among the sources that were built before an input or their SQL changed."""
        found, models = self.conditions, (each for each in self.sources if each.is_model)
        return [each for each in models if found.behind(each.task) or found.has_other_sql(each.task)]

    @cached_property
    def data_up_to(self) -> date | None:
        """The newest date loaded. For a model it is that of its inputs, held back by any that is in trouble."""
        if self.outdated or not (self.has_rows or self.outcome(self.table, "succeeded_at")):
            return None
        days = {each.task: day for each in self.sources if (day := self.loaded_of(each).loaded_day)}
        held_back = [
            day for task, day in days.items() if self.conditions.of(task) not in (Condition.OK, Condition.WARN)
        ]
        return min(held_back) if held_back else max(days.values(), default=None)


def summary(facts: Facts) -> str:
    """Returns, for example, "Readers see correct data up to 24 Dec; 25 Dec is missing."."""
    up_to, doubts = facts.data_up_to, list(_doubts(facts))
    is_holed = any(up_to and each.first_day <= up_to for each in facts.missing)
    built_at = facts.outcome(facts.table, "succeeded_at")
    if up_to:
        seen = f"{'data' if doubts or is_holed else 'correct data'} up to {_day(facts, up_to)}"
    elif built_at and facts.table.is_model:
        local = built_at.astimezone(facts.conditions.config.zone)
        seen = f"the data as built on {_day(facts, local.date())} at {local:%H:%M}"
    else:
        seen = "data of no known date" if facts.has_rows else "no data yet"
    remarks = [*_missing(facts), *doubts, *_hindrances(facts)]
    return f"Readers see {'; '.join([seen, *remarks[:3]])}."


def _missing(facts: Facts) -> Iterator[str]:
    for source in facts.sources:
        of = _of(facts, source)
        own = [each for each in facts.missing if each.task == source.task]
        absent = [BatchId.parse(batch) for each in own if not each.is_resend for batch in each.batches]
        loaded = facts.loaded_of(source).loaded_day
        is_partial = any(each.day == loaded or (each.is_increment and loaded and each.day < loaded) for each in absent)
        if days := sorted({each.day for each in absent}):
            verb = "is" if is_partial or len(days) == 1 else "are"
            yield f"{'part of ' * is_partial}{_days(facts, days)}{of} {verb} missing"
        if days := sorted({BatchId.parse(batch).day for each in own if each.is_resend for batch in each.batches}):
            yield f"a later delivery of {_days(facts, days)}{of} has not loaded"


def _doubts(facts: Facts) -> Iterator[str]:
    findings = (each for each in facts.conditions.incidents if each.code == Code.RAW_VOLUME and not each.urgent)
    odd = {table for each in findings for table in each.tables}
    for source in facts.sources:
        status, code = facts.outcome(source, "status"), facts.outcome(source, "code")
        name = "it" if source is facts.table else source.table
        if code == Code.RAW_SUSPECT and (day := _empty_day(facts, source)):
            yield f"no rows came for {_day(facts, day)}{_of(facts, source)}"
        elif code in _OF_DAMAGE:
            yield f"{name} may be wrong ({code})"
        elif doubted := facts.loaded_of(source).doubted_day:
            yield f"the batch of {_day(facts, doubted)}{_of(facts, source)} loaded with a doubt ({Code.RAW_SUSPECT})"
        elif status == Status.WARN and code != Code.RAW_QUARANTINE:
            yield f"{name} has a warning ({code})"
        elif source.table in odd:
            yield f"{name} has had an unusual number of rows ({Code.RAW_VOLUME})"
        elif code == Code.RAW_QUARANTINE:
            yield f"some rows{_of(facts, source)} are in quarantine"


def _empty_day(facts: Facts, source: Listed) -> date | None:
    """Returns the date of a table's last load, if that has come and brought no batch, as on a holiday."""
    batch, today = facts.outcome(source, "batch_id"), facts.conditions.config.day_at(facts.conditions.now)
    day = BatchId.parse(batch).day if batch else None
    return day if day and (facts.loaded_of(source).loaded_day or date.min) < day <= today else None


def _hindrances(facts: Facts) -> Iterator[str]:
    """Yields why nothing newer has come, or is coming."""
    found, table = facts.conditions, facts.table
    if files := list(dict.fromkeys(problem.file for problem in found.errors(table.task))):
        yield f"{listed(files, 2)} {'has an error' if len(files) == 1 else 'have errors'}"
    for source in facts.sources:
        name, its = ("it", "its") if source is table else (source.table, f"{source.table}'s")
        is_explained = any(each.task == source.task for each in facts.missing)
        if not source.enabled:
            yield f"{name} is parked"
        elif incident := found.held_up_by(source):
            yield f"{name} is held up by incident {incident}"
        elif facts.outcome(source, "status") == Status.FAILED and not is_explained:
            yield f"{its} last {'build' if source.is_model else 'run'} failed"
    # A model that waits for a missing batch lacks its other inputs' news too, which goes without saying.
    for model in facts.outdated[:1] if found.of(table.task) is not Condition.BLOCKED else ():
        changed = found.behind(model.task) or ["its SQL" if model is table else f"the SQL of {model.table}"]
        since = "since" if model is table else f"since {model.table} was built"
        yield f"{listed(changed, 2)} {'has' if len(changed) == 1 else 'have'} changed {since}"
    if not facts.missing and found.is_stale(table.task):
        yield "newer data is late"


def _of(facts: Facts, source: Listed) -> str:
    return "" if source is facts.table else f" of {source.table}"


def _days(facts: Facts, days: Sequence[date]) -> str:
    """Words dates as stretches, such as "3 Dec and 20 Dec to 23 Dec"."""
    stretches: list[tuple[date, date]] = []
    for day in days:
        goes_on = stretches and (day - stretches[-1][1]).days == 1
        stretches.append((stretches.pop()[0] if goes_on else day, day))
    words = [" to ".join(_day(facts, day) for day in dict.fromkeys(ends)) for ends in stretches]
    if len(words) > 3:
        return f"{len(days):,} dates from {_day(facts, days[0])} to {_day(facts, days[-1])}"
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _day(facts: Facts, day: date) -> str:
    return f"{day.day} {day:%b}" + ("" if abs(facts.conditions.now.date() - day) < _NEAR else f" {day.year}")
