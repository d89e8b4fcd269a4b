"""Looking after the lake, and taking one over."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import groupby
from typing import TYPE_CHECKING

from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.config.base import format_duration, parse_duration
from goldseam.config.project import ProjectConfig
from goldseam.maintenance.results import EVENTS_KEPT, SAFE_RETENTION, Adoption, Maintenance, Refusal
from goldseam.runner.targets import find_specs
from goldseam.state import events
from goldseam.state.events import Event
from goldseam.workspace import ProjectCore, current_user

if TYPE_CHECKING:
    from goldseam.maintenance.locked_tables import LockedTables


class Upkeep(ProjectCore):
    def adopt(self, *targets: str, by: str | None = None) -> Adoption:
        """Rebuilds this store's batches, cursors and table records from the lake, and makes the tables its own."""
        from goldseam.maintenance.adopt import adopt
        from goldseam.maintenance.badges import restore_endorsement
        from goldseam.maintenance.control_copy import ControlCopy

        config, report = self.config, Adoption()

        def take_over(locked: "LockedTables") -> None:
            adopted = adopt(locked, self.clock())
            restore_endorsement(locked)
            report.tasks.append(adopted)
            if adopted.result != "unchanged":
                message = f"By {by or current_user()}: {adopted.message}"
                with locked.recording() as connection:
                    events.log(connection, Event(self.clock(), None, adopted.task, "adopted", message))

        self._under_each_lock(config, targets, "adopt", take_over, report.refused)
        if not targets:
            with _noting_failure(config, "control", report.refused):
                ControlCopy(self.catalog(config).lake, self.store).claim()
        return report

    def maintain(
        self,
        *targets: str,
        retain: timedelta | str = SAFE_RETENTION,
        keep_events: timedelta | str = EVENTS_KEPT,
        force: bool = False,
        dry_run: bool = False,
        by: str | None = None,
    ) -> Maintenance:
        """Compacts, checkpoints and vacuums tables. With no target, it also tidies scratch, events and `control.*`."""
        from goldseam.maintenance.control_copy import ControlCopy
        from goldseam.maintenance.maintain import Maintainer
        from goldseam.runner.dead_runs import remove_leftover_scratch

        config, report = self.config, Maintenance(dry_run)
        retention, events_kept = _duration(retain), _duration(keep_events)
        if retention < SAFE_RETENTION and not force:
            raise UsageError(
                f"A retention under {format_duration(SAFE_RETENTION)} can delete files that a running query still "
                "reads, and ends time travel to their versions. To use it all the same, add --force."
            )

        def look_after(locked: "LockedTables") -> None:
            maintainer = Maintainer(locked, self.clock, retention, dry_run)
            for schema in reversed(locked.schemas):
                with _noting_failure(config, f"{schema}.{locked.spec.table}", report.refused):
                    report.tables += filter(None, [maintainer.maintain(schema)])

        self._under_each_lock(config, targets, "maintain", look_after, report.refused)
        if not targets:
            with self.store.writing() as connection:
                report.pruned_events = events.prune(connection, self.clock() - events_kept, dry_run=dry_run)
            with _noting_failure(config, "scratch", report.refused):
                report.scratch_folders = remove_leftover_scratch(self.places(config), self.store, dry_run=dry_run)
            with _noting_failure(config, "control", report.refused):
                copy = ControlCopy(self.catalog(config).lake, self.store)
                report.control_tables = [] if dry_run else copy.refresh({})
        if not dry_run:
            done = f"{' '.join(targets) or 'everything'}, retaining {format_duration(retention)}"
            with self.store.writing() as connection:
                message = f"By {by or current_user()}: {done}."
                events.log(connection, Event(self.clock(), None, None, "maintained", message))
        return report

    def _under_each_lock(
        self,
        config: ProjectConfig,
        targets: Sequence[str],
        purpose: str,
        work: Callable[["LockedTables"], None],
        refused: list[Refusal],
    ) -> None:
        """One lock at a time. A load that is busy, or a task that fails, is noted and the rest go on."""
        from goldseam.maintenance.locked_tables import LockedTables

        specs = {spec.task: spec for name in targets for spec in find_specs(config, name)} or config.specs
        if not targets:
            refused += [Refusal(problem.file, Code.CFG_INVALID, str(problem)) for problem in config.errors]
        self.close_dead_runs(config)
        for lock, own in groupby(specs.values(), lambda spec: spec.lock):
            with _noting_failure(config, lock, refused), self.holding(config, lock, purpose) as holder:
                for spec in own:
                    with _noting_failure(config, spec.task, refused):
                        work(LockedTables(spec, self.catalog(config).lake, self.store, holder))


@contextmanager
def _noting_failure(config: ProjectConfig, subject: str, refused: list[Refusal]) -> Iterator[None]:
    from goldseam.engines.base import EngineError
    from goldseam.pipeline.task import failure

    try:
        yield
    except (LoadError, EngineError) as error:
        outcome = failure(error)
        unreadable = isinstance(error, EngineError) and outcome.code == Code.UNEXPECTED
        message = f"A data file of {subject} cannot be read." if unreadable else outcome.message
        refused.append(Refusal(subject, outcome.code, config.redact(message)))


def _duration(value: timedelta | str) -> timedelta:
    try:
        duration = parse_duration(value) if isinstance(value, str) else value
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if not timedelta(0) <= duration <= timedelta(days=36_500):
        raise UsageError("A duration must lie between zero and a hundred years.")
    return duration
