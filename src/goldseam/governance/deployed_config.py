"""The deployed copy of a config, as a source that follows each new deployment."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.codes import Code, GoldseamError, LoadError
from goldseam.config.problems import ConfigError, Level
from goldseam.config.project import ProjectConfig
from goldseam.config.reader import read_project, settings_files
from goldseam.governance.config_store import ConfigStore
from goldseam.governance.python_code import is_python
from goldseam.sources.python.config import PythonEntity
from goldseam.state.deployments import Deployment, deployments
from goldseam.storage.addresses import is_url
from goldseam.storage.options import StorageOptions
from goldseam.storage.tokens import Tokens
from goldseam.workspace import Workspace


class DeployedConfig:
    def __init__(self, location: str, options: StorageOptions, root: Path | None = None) -> None:
        """Opens the config store with `options`. Later, a token comes from the workspace's own provider."""
        self._location, self._options = location, options
        store = ConfigStore(location, options)
        self.release = store.current()
        self._contents = store.read(self.release)
        self.folder = self.root = root or _root_of(location, self.release.root)

    @property
    def deployment(self) -> Deployment:
        return self.release.deployment

    def store(self, tokens: Tokens | None) -> ConfigStore:
        return ConfigStore(self._location, StorageOptions(self._options.given, self._options.variables, tokens))

    def read(self) -> ProjectConfig:
        with TemporaryDirectory(prefix="goldseam-") as folder:
            for path, content in self._contents.items():
                (Path(folder) / path).parent.mkdir(parents=True, exist_ok=True)
                (Path(folder) / path).write_bytes(content)
            config = read_project(Path(folder), self.root)
        # A file with a fault may have left its sql_file unread.
        config.contents = dict(self._contents)
        if config.content_hash != self.release.deployment.config_hash:
            message = "The deployed files do not have the hash that they were stamped with."
            raise LoadError(Code.CFG_SYNC, message, next_command="goldseam deploy")
        code = {path: content for path, content in self._contents.items() if is_python(path)}
        for task, spec in config.entities.items():
            if isinstance(spec.entity, PythonEntity):
                config.entities[task] = replace(spec, entity=spec.entity.deployed_with(code))
        config.commit = self.release.deployment.git_commit
        return config

    def follow(self, tokens: Callable[[], Tokens | None]) -> None:
        # Loads go on with the last config that was verified, while `audit` reports the store's trouble.
        with suppress(GoldseamError):
            store = self.store(tokens())
            if (release := store.current()) != self.release:
                self._contents, self.release = store.read(release), release

    def fingerprint(self, last: ProjectConfig) -> object:
        variables = self.root / ".env"
        return self.release, variables.is_file() and variables.read_bytes(), dict(os.environ)


def config_store(workspace: Workspace, config: ProjectConfig) -> ConfigStore:
    """Opens the store that the workspace's config came from, or else the one that it names."""
    if isinstance(workspace.source, DeployedConfig):
        return workspace.source.store(workspace.tokens())
    if unset := config.unset_under("config_store"):
        raise ConfigError([config.settings_file.unset_problem(("config_store",), unset[0], Level.ERROR)])
    return ConfigStore(config.locate(config.settings.config_store), workspace.places(config).storage_options)


def count_deployments(workspace: Workspace) -> int:
    """Counts the deployments and rollbacks on record. That shows a new one without a read of the config store."""
    with workspace.store.reading() as connection:
        return deployments.count(connection)


def working_config(workspace: Workspace, config: ProjectConfig) -> ProjectConfig | None:
    """Returns the config of the files that people edit, where this machine has them."""
    if workspace.source.deployment is None:
        return config
    root = workspace.source.root
    return read_project(root) if settings_files(root) else None


def _root_of(location: str, deployed_from: str) -> Path:
    """Returns the folder that the config was deployed from if this machine has it, or else the working folder."""
    root = Path(deployed_from) if is_url(location) else Path(location) / deployed_from
    return root.resolve() if root.is_absolute() and root.is_dir() else Path.cwd()
