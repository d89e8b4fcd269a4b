"""Staleness and volume."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

from goldseam.alerts.commands import Alerting
from goldseam.alerts.impact import left_out
from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.contracts.verdict import RowRange
from goldseam.monitors import volume
from goldseam.monitors.backtest import Day
from goldseam.monitors.feeds import feed_of, feeds_of
from goldseam.monitors.findings import volume_finding, volume_subject
from goldseam.monitors.staleness import State
from goldseam.monitors.volume_observer import VolumeObserver
from goldseam.monitors.watching import Sighting, note_commits, sight
from goldseam.runner.attempts import today_in
from goldseam.runner.observers import Observer
from goldseam.runner.targets import find_spec
from goldseam.state import incidents
from goldseam.state.monitored import outlooks, watched_tables
from goldseam.state.volume_anomalies import LAST_24_HOURS

if TYPE_CHECKING:
    from goldseam.monitors.check import Survey

_COMMITS_JUDGED = 10


class Monitoring(Alerting):
    def observers(self, config: ProjectConfig) -> list[Observer]:
        return [VolumeObserver(config), *super().observers(config)]

    def volume_gate(self, spec: Spec, day: date) -> RowRange | None:
        with self.store.reading() as connection:
            bounds = volume.batch_range(connection, feed_of(self._config, spec), day)
        return RowRange(bounds.low, bounds.high) if bounds else None

    def volume_series(self, task: str, days: int = 60) -> list[Day]:
        """A table's rows on its latest days, each with the range predicted for it; no range while learning."""
        config = self.config
        watched = {feed.task: feed for feed in feeds_of(config) if feed.kind == "watch"}
        feed = watched.get(task.lower()) or feed_of(config, find_spec(config, task))
        with self.store.reading() as connection:
            return volume.series(connection, feed, today_in(config, self.clock()), days)

    def monitor(self, at: datetime | str | None = None) -> "Survey":
        """Checks every table's lateness and volume, tells the owners what is new, and starts nothing."""
        project, config = self.at(at), self.config
        project.close_dead_runs(config)
        trouble = project.follow_watched(config)
        found = project.check_tables(config, thorough=True)
        project.dispatch(config)
        return replace(found, trouble=[*trouble, *left_out(config)])

    def at(self, moment: datetime | str | None) -> Self:
        """The same project with its clock stopped at a time, which without a zone is in the project's."""
        if moment is None:
            return self
        try:
            time = datetime.fromisoformat(moment.strip()) if isinstance(moment, str) else moment
            if not 1970 < time.year < 9000:
                raise ValueError(moment)
        except ValueError:
            raise UsageError(
                f"'{moment}' is not a time; write it like 2026-12-25T06:00 or 2026-12-25T05:00Z."
            ) from None
        time = time if time.tzinfo else time.replace(tzinfo=ZoneInfo(self.config.settings.timezone))
        other, instant = copy.copy(self), time.astimezone(ZoneInfo("UTC"))
        other.clock = lambda: instant
        return other

    def check_tables(self, config: ProjectConfig, *, thorough: bool, due: Collection[str] = ()) -> "Survey":
        from goldseam.monitors.check import survey

        now = self.clock()
        with self.store.reading() as connection:
            found = survey(connection, config, now, thorough=thorough, due=due)
            reported = {cause.subject for cause in incidents.open_causes(connection, task=None)}
        if found.outlooks or found.volumes:
            with self.store.writing() as connection:
                outlooks.save(connection, *found.outlooks)
                for judged in found.volumes:
                    volume.keep(connection, judged, now)
        feeds = [each.feed for each in found.timeliness]
        # What is gone or parked can never recover. A file with an error only hides its tables for a while.
        gone = set() if config.errors else set(reported)
        unsettled = {each.feed.subject for each in found.timeliness if each.state is State.EXPLAINED}
        stale = [each for each in found.findings if each.code == Code.OPS_STALE]
        self.keep_reported(config, Code.OPS_STALE, stale, (gone | {feed.subject for feed in feeds}) - unsettled)
        gone -= {volume_subject(feed, batch) for feed in feeds if feed.judges_volume for batch in (None, LAST_24_HOURS)}
        odd = [each for each in found.findings if each.code == Code.RAW_VOLUME]
        odd = [each for each in odd if each.subject == each.tables[0] or each.tables[0] not in reported]
        judged_now = {volume_subject(each.feed, each.batch_id) for each in found.volumes if not each.direction}
        self.keep_reported(config, Code.RAW_VOLUME, odd, gone | judged_now)
        return found

    def keep_reported(
        self, config: ProjectConfig, code: str, findings: Iterable[Finding], scope: Collection[str] | None = None
    ) -> None:
        """Reports findings, without a write where the incidents already say the same."""
        findings = list(findings)
        with self.store.reading() as connection:
            standing = incidents.open_causes(connection, code=str(code), task=None)
        subjects = {each.subject for each in findings}
        said = {
            (c.subject, c.message, *c.tables)
            for c in standing
            if scope is None or c.subject in subjects or c.subject in scope
        }
        if said != {(each.subject, each.message, *each.tables) for each in findings}:
            self.report_findings(config, code, findings, scope)

    def sight_watched(self, config: ProjectConfig) -> tuple[list[Sighting], list[str]]:
        """The watched tables as they are now, and why any could not be read."""
        if not config.settings.watch:
            return [], []
        with self.store.reading() as connection:
            before = {each.name: each for each in watched_tables.find(connection)}
        catalog, zone, seen, trouble = self.catalog(config), ZoneInfo(config.settings.timezone), [], []
        for name in catalog.watched:
            try:
                if table := catalog.table(name):
                    seen.append(sight(table, before.get(name), zone, self.clock()))
                else:
                    trouble.append(f"There is no Delta table at the path of {name}.")
            except (LoadError, OSError, ValueError) as error:
                trouble.append(config.redact(f"{name}: {error}"))
        return [each for each in seen if each.record != before.get(each.record.name)], trouble

    def follow_watched(self, config: ProjectConfig) -> list[str]:
        """Records the watched tables' new commits and judges their volume. Returns what could not be read."""
        seen, trouble = self.sight_watched(config)
        feeds = {feed.table: feed for feed in feeds_of(config)} if seen else {}
        for sighting in seen:
            feed = feeds[sighting.record.name]
            with self.store.writing() as connection:
                is_new = watched_tables.get(connection, name=feed.table) is None
                watched_tables.save(connection, sighting.record)
                note_commits(connection, sighting.commits)
                judged = [
                    volume.judge_batch(connection, feed, commit.day, f"version {commit.version}", commit.row_count)
                    for commit in sighting.commits[-1 if is_new else -_COMMITS_JUDGED :]
                    if commit.row_count is not None
                ]
                for each in judged:
                    volume.keep(connection, each, self.clock())
            if judged:
                odd = [volume_finding(each) for each in judged if each.direction]
                self.keep_reported(config, Code.RAW_VOLUME, odd, [feed.table])
        return trouble
