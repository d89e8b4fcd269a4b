"""Looks for the files that a failed load waits for. A listing is far cheaper than a run, and leaves no failure."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from goldseam.codes.errors import LoadError
from goldseam.config.specs import EntitySpec, locate
from goldseam.pipeline.request import Places
from goldseam.scheduler.context import SchedulerState
from goldseam.scheduler.loads import ABOUT_THE_DELIVERY
from goldseam.scheduler.timetable import Timetable, is_dated
from goldseam.sources.base import SourceContext, source_class
from goldseam.storage.base import Folder


def look_for_files(
    timetable: Timetable, state: SchedulerState, places: Places, now: datetime
) -> dict[tuple[str, date], str]:
    found = {}
    for task, days in state.owed.items():
        spec = timetable.config.entities.get(task)
        if spec is None or not spec.enabled:
            continue
        for owed in (each for each in days if each.code in ABOUT_THE_DELIVERY):
            day = owed.day if is_dated(spec) else timetable.present_day(spec, now)
            # A store that does not answer leaves the load to its timed retries, which report it.
            with suppress(OSError, LoadError):
                if (ready := _fingerprint(spec, day, places, now)) is not None:
                    found[task, owed.day] = ready
    return found


def _fingerprint(spec: EntitySpec, day: date, places: Places, now: datetime) -> str | None:
    from goldseam.storage.folder import open_folder
    from goldseam.storage.options import options_for

    def opened(location: str, options: Mapping[str, str] | None) -> Folder:
        return open_folder(locate(places.root, location), options_for(options, places.storage_options))

    return source_class(spec).fingerprint(SourceContext(spec, day, now, places.root, Path(), opened))
