"""`goldseam.open`: opens a project's working files, or its deployed config."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from goldseam.config.files import ConfigFile
from goldseam.config.problems import ConfigError, Level
from goldseam.config.reader import read_project, settings_files
from goldseam.config.settings import Settings
from goldseam.config.specs import locate
from goldseam.config.variables import environment
from goldseam.governance.config_store import POINTER
from goldseam.governance.deployed_config import DeployedConfig
from goldseam.observers import HOOKS
from goldseam.project import Project, project_over
from goldseam.storage.addresses import is_url, parse
from goldseam.storage.options import StorageOptions
from goldseam.storage.tokens import TokenProvider, TokenServer
from goldseam.workspace import Workspace

_TO_FIND_THE_STORE = ("config_store", "storage_options")


def open_project(
    location: str | Path = ".",
    *,
    deployed: bool = False,
    storage_options: Mapping[str, str] | None = None,
    spark: Any = None,
    token_provider: Callable[[], Any] | None = None,
) -> Project:
    """Opens the project in a folder, or the config that is deployed in a config store's folder or at its URL.

    With `deployed`, the project's folder only says where its config store is. `storage_options` are those of a
    config store at a URL. With `spark`, a session, tasks run on it in this process. `token_provider` is asked for a
    storage token whenever one is needed.
    """
    place = parse(str(location)) if str(location).startswith("file://") else location
    project = _open(str(place), deployed, storage_options or {}, token_provider)
    if spark is not None:
        project.use_spark(spark)
    if token_provider is not None:
        project.use_token_provider(token_provider)
    return project


def _open(location: str, deployed: bool, options: Mapping[str, str], provider: TokenProvider | None) -> Project:
    if is_url(location):
        return _open_deployed(location.rstrip("/"), options, None, provider)
    path = Path(location).expanduser().resolve()
    folder = path.parent if path.is_file() else path
    if (folder / POINTER).is_file() and not settings_files(folder):
        return _open_deployed(str(folder), options, None, provider)
    if not deployed:
        return Project(folder)
    settings = _store_settings(folder)
    return _open_deployed(
        locate(folder, settings.config_store), {**settings.storage_options, **options}, folder, provider
    )


def _open_deployed(
    location: str, options: Mapping[str, str], root: Path | None, provider: TokenProvider | None
) -> Project:
    with ExitStack() as stack:
        tokens = stack.enter_context(closing(TokenServer(provider))).tokens() if provider and is_url(location) else None
        source = DeployedConfig(location, StorageOptions(options, environment(root or Path.cwd()), tokens), root)
    return project_over(Workspace(source, HOOKS))


def _store_settings(folder: Path) -> Settings:
    """Reads only the settings that find the config store, so that a half-edited project can run what is deployed."""
    name = next(iter(settings_files(folder)), None)
    if name is None:
        return read_project(folder).settings
    file = ConfigFile(name)
    file.read(Settings, (folder / name).read_bytes(), environment(folder))
    if unset := [file.unset_problem(at, each, Level.ERROR) for at, each in file.unset if at[0] in _TO_FIND_THE_STORE]:
        raise ConfigError(unset)
    try:
        return Settings.model_validate({key: file.tree[key] for key in _TO_FIND_THE_STORE if key in file.tree})
    except (ValueError, TypeError):
        raise ConfigError(file.problems) from None
