"""Looks for the files that a failed load waits for. A listing is far cheaper than a run, and leaves no failure."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from goldseam.codes.errors import LoadError
from goldseam.config.connections import FilesConnection
from goldseam.config.specs import EntitySpec, locate
from goldseam.config.templates import fill_date
from goldseam.pipeline.request import Places
from goldseam.scheduler.context import SchedulerState
from goldseam.scheduler.loads import ABOUT_THE_DELIVERY
from goldseam.scheduler.timetable import Timetable, is_dated


def look_for_files(
    timetable: Timetable, state: SchedulerState, places: Places, now: datetime
) -> dict[tuple[str, date], str]:
    found = {}
    for task, days in state.owed.items():
        spec = timetable.config.entities.get(task)
        if spec is None or not spec.enabled or not isinstance(spec.connection, FilesConnection):
            continue
        for owed in (each for each in days if each.code in ABOUT_THE_DELIVERY):
            day = owed.day if is_dated(spec) else timetable.present_day(spec, now)
            # A store that does not answer leaves the load to its timed retries, which report it.
            with suppress(OSError, LoadError):
                found[task, owed.day] = _ready_files(spec, spec.connection, day, places, now)
    return found


def _ready_files(spec: EntitySpec, connection: FilesConnection, day: date, places: Places, now: datetime) -> str:
    from goldseam.sources.base import Request
    from goldseam.sources.files.listing import Readiness, find
    from goldseam.storage.base import Folder
    from goldseam.storage.folder import open_folder
    from goldseam.storage.options import options_for

    def opened(location: str, options: Mapping[str, str] | None) -> Folder:
        return open_folder(locate(places.root, location), options_for(options, places.storage_options))

    folder = opened(connection.root, connection.storage_options)
    readiness = Readiness(Request(spec, day, now, places.root, Path(), opened, lambda _, path: path, str), folder)
    files = [
        each for each in find(folder, fill_date(spec.entity.path or "", day)) if not readiness.is_marker(each.path)
    ]
    ready = sorted((each.path, each.size, each.modified) for each in files if not readiness.obstacle(each))
    if not ready or (spec.mode == "snapshot" and len(ready) < len(files)):
        return ""
    return hashlib.sha256(ascii(ready).encode()).hexdigest()[:16]
