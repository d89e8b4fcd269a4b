"""A whole project's config. A broken file is left out and listed in `problems`; the rest stays usable."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from goldseam.codes.runbooks import Runbooks
from goldseam.config.files import ConfigFile
from goldseam.config.job import Job
from goldseam.config.load import Load
from goldseam.config.problems import Level, Problem
from goldseam.config.secrets import Redactor
from goldseam.config.settings import Settings, Watch
from goldseam.config.specs import EntitySpec, ModelSpec, locate

T = TypeVar("T")


@dataclass
class ProjectConfig:
    root: Path
    """Where relative paths start."""
    settings: Settings
    settings_file: ConfigFile
    contents: dict[str, bytes]
    """Every file that the config was read from, by its path from the project's folder, as written."""
    files: dict[str, ConfigFile] = field(default_factory=dict)
    loads: dict[str, Load] = field(default_factory=dict)
    entities: dict[str, EntitySpec] = field(default_factory=dict)
    """By task name, `LOAD.entity`; parked ones too."""
    models: dict[str, ModelSpec] = field(default_factory=dict)
    """By task name, `gold.M`; parked ones too."""
    jobs: dict[str, Job] = field(default_factory=dict)
    job_files: dict[str, ConfigFile] = field(default_factory=dict)
    runbooks: Runbooks = field(default_factory=lambda: Runbooks({}))
    problems: list[Problem] = field(default_factory=list)
    redact: Redactor = field(default_factory=Redactor)
    commit: str | None = None
    """The Git commit that a deployed config was stamped with."""
    _derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def derived(self, work: Callable[["ProjectConfig"], T]) -> T:
        """Returns the cached result of a function of the config alone. It is shared, so nobody may change it."""
        if work not in self._derived:
            self._derived[work] = work(self)
        found: T = self._derived[work]
        return found

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level is Level.ERROR]

    @property
    def specs(self) -> dict[str, EntitySpec | ModelSpec]:
        return {**self.entities, **self.models}

    @property
    def content_hash(self) -> str:
        digest = hashlib.sha256()
        for path, content in sorted(self.contents.items()):
            digest.update(path.encode() + b"\0" + hashlib.sha256(content.replace(b"\r\n", b"\n")).digest())
        return digest.hexdigest()[:16]

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    @property
    def watched(self) -> dict[str, Watch]:
        """Returns other tools' tables, by `watch.NAME`."""
        return {f"watch.{name.lower()}": watch for name, watch in self.settings.watch.items()}

    def day_at(self, moment: datetime, offset: int = 0) -> date:
        """Returns the date in the project's zone at a time, plus an entity's `date_offset`."""
        return moment.astimezone(self.zone).date() + timedelta(days=offset)

    def local_time(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M %Z}"

    def spec(self, task: str) -> EntitySpec | ModelSpec | None:
        return self.entities.get(task) or self.models.get(task)

    def locate(self, location: str) -> str:
        return locate(self.root, location)

    def entities_of(self, load_key: str) -> list[EntitySpec]:
        return [spec for spec in self.entities.values() if spec.lock == load_key]

    def writers(self) -> dict[str, EntitySpec | ModelSpec]:
        """Returns the entity or model behind each table, by `schema.table`."""
        return {table: spec for spec in self.specs.values() for table in spec.tables}

    def unset_under(self, *path: str) -> list[str]:
        """Returns the unset variables below a key of goldseam.yml, such as `("channels", "pager")`."""
        return [name for at, name in self.settings_file.unset if at[: len(path)] == path]
