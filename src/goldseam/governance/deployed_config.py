"""A project that runs the deployed copy of its config, and follows each new deployment."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.codes.errors import GoldseamError, LoadError
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.reader import SETTINGS_FILES, read_project
from goldseam.governance.config_store import ConfigStore
from goldseam.project import Project
from goldseam.runner.journal import Clock
from goldseam.runner.observers import Progress
from goldseam.runner.runner import Runner
from goldseam.runner.workers.base import Executor
from goldseam.state import deployments
from goldseam.storage.options import StorageOptions
from goldseam.workspace import utc_now


class DeployedProject(Project):
    is_deployed = True
    _follows = False

    def __init__(
        self,
        location: str,
        options: StorageOptions,
        root: Path | None = None,
        *,
        clock: Clock = utc_now,
        executor: Executor | None = None,
    ) -> None:
        """`options` are the config store's; once it is open, a token comes from the project's own provider."""
        self._location, self._options = location, options
        source = ConfigStore(location, options)
        self.release = source.current()
        self._contents = source.read(self.release)
        super().__init__(root or _root_of(location, self.release.root), clock=clock, executor=executor)
        self._follows = True

    def config_store(self, config: ProjectConfig) -> ConfigStore:
        return ConfigStore(self._location, StorageOptions(self._options.given, self._options.variables, self._tokens()))

    def runner(self, config: ProjectConfig, progress: Callable[[Progress], None] | None = None) -> Runner:
        # A CI job that deploys seldom reaches the state store.
        with self.store.writing() as connection:
            deployments.record(connection, self.release.deployment)
        return replace(super().runner(config, progress), git_commit=config.commit)

    def _working_config(self, config: ProjectConfig) -> ProjectConfig | None:
        has_files = any((self.root / name).is_file() for name in SETTINGS_FILES)
        return read_project(self.root) if has_files else None

    def _read_config(self) -> ProjectConfig:
        with TemporaryDirectory(prefix="goldseam-") as folder:
            for path, content in self._contents.items():
                (Path(folder) / path).parent.mkdir(parents=True, exist_ok=True)
                (Path(folder) / path).write_bytes(content)
            config = read_project(Path(folder), self.root)
        # A file with a fault may have left its sql_file unread.
        config.contents = dict(self._contents)
        if config.content_hash != self.release.deployment.config_hash:
            message = "The deployed files do not have the hash that they were stamped with. Run: goldseam deploy"
            raise LoadError(Code.CFG_SYNC, message)
        config.commit = self.release.deployment.git_commit
        return config

    def _signature_now(self) -> object:
        if self._follows:
            self._follow()
        variables = self.root / ".env"
        return self.release, variables.is_file() and variables.read_bytes(), dict(os.environ)

    def _follow(self) -> None:
        # Loads go on with the last config that was verified, while `audit` reports the store's trouble.
        with suppress(GoldseamError):
            source = self.config_store(self._config)
            if (release := source.current()) != self.release:
                self._contents, self.release = source.read(release), release


def _root_of(location: str, deployed_from: str) -> Path:
    """The folder that the config was deployed from, where this machine has it; otherwise the working folder."""
    root = Path(deployed_from) if "://" in location else Path(location) / deployed_from
    return root.resolve() if root.is_absolute() and root.is_dir() else Path.cwd()
