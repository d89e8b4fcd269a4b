"""Tells which files are ready, by an entity's `ready_marker`, `min_age` and `totals.file`."""

from datetime import date, datetime
from functools import cache

from goldseam.config.durations import format_duration
from goldseam.formats.archives import names_in
from goldseam.formats.companions import Companion
from goldseam.formats.registry import is_zip_name
from goldseam.sources.files.config import FilesEntity
from goldseam.storage.base import Entry, Folder


class Readiness:
    def __init__(self, entity: FilesEntity, folder: Folder, day: date, now: datetime) -> None:
        self._min_age = entity.min_age
        self._folder = folder
        self._now = now
        self._marker = Companion(entity.ready_marker, day) if entity.ready_marker else None
        self.control_name = Companion(entity.totals.file, day) if entity.totals and entity.totals.file else None
        self._entry = cache(folder.entry)

    def is_companion(self, path: str) -> bool:
        return any(each and each.is_one(path) for each in (self._marker, self.control_name))

    def control_of(self, path: str) -> Entry | None:
        """Returns the control file that lies beside a data file."""
        return next(filter(None, map(self._entry, self.control_name.places(path) if self.control_name else ())), None)

    def obstacle(self, entry: Entry) -> str | None:
        """Returns a sentence that says why a file cannot be taken yet, or None if it is ready."""
        if self._marker and not any(map(self._entry, places := self._marker.places(entry.path))):
            return f"{entry.path} is not ready: its marker {' or '.join(places)} is missing."
        if self.control_name and not self.control_of(entry.path):
            inside = names_in(self._folder, entry) if is_zip_name(entry.path) else ()
            if not any(map(self.control_name.is_one, inside)):
                places = self.control_name.places(entry.path)
                return f"{entry.path} is not ready: its control file {' or '.join(places)} is missing."
        min_age = self._min_age
        if min_age and (age := self._now - entry.modified) < min_age:
            return (
                f"{entry.path} is not ready: it changed {format_duration(age)} ago, "
                f"and min_age is {format_duration(min_age)}."
            )
        return None
