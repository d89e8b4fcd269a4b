"""Reads a project's folder into a `ProjectConfig`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from goldseam.codes import UsageError
from goldseam.codes.runbooks import Runbooks
from goldseam.config import yaml_tree
from goldseam.config.base import Document
from goldseam.config.children import with_parents
from goldseam.config.files import ConfigFile
from goldseam.config.job import Job
from goldseam.config.load import Load
from goldseam.config.model import Model
from goldseam.config.names import model_name
from goldseam.config.owners import FileChannel
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.references import reference_problems
from goldseam.config.secrets import Redactor
from goldseam.config.settings import Settings
from goldseam.config.specs import entity_spec, locate, model_spec
from goldseam.config.variables import environment

D = TypeVar("D", bound=Document)

SETTINGS_FILES = ("goldseam.yml", "goldseam.yaml")
FOLDERS = {**dict.fromkeys(("loads", "models", "jobs"), (".yml", ".yaml")), "runbooks": (".md",)}
"""The folders of config files, each with its files' extensions."""
_NEEDED_BY_ALL = ("lake", "state", "scratch", "storage_options", "engine", "erasure_key")


def read_project(folder: Path, root: Path | None = None) -> ProjectConfig:
    """Reads the files in `folder`. Relative paths and `.env` start at `root`, which is that folder by default."""
    return _Reader(folder, root or folder).read()


def settings_files(folder: Path) -> list[str]:
    """Returns the names of a folder's settings files. A project has exactly one."""
    return [name for name in SETTINGS_FILES if (folder / name).is_file()]


def is_config_file(name: str) -> bool:
    """Tells whether a path from the project's folder is one that the config is read from."""
    path = PurePosixPath(name)
    is_read = path.stem.upper() != "README" and not any(part.startswith(".") for part in path.parts)
    return name in SETTINGS_FILES or (is_read and path.suffix.lower() in FOLDERS.get(path.parts[0], ()))


def _with_located_files(settings: Settings, root: Path) -> Settings:
    """Makes each file channel's path absolute, since a channel is used without its project."""
    files = {
        name: channel.model_copy(update={"path": locate(root, channel.path)})
        for name, channel in settings.channels.items()
        if isinstance(channel, FileChannel)
    }
    return settings.model_copy(update={"channels": {**settings.channels, **files}}) if files else settings


class _Reader:
    def __init__(self, folder: Path, root: Path) -> None:
        self._folder = folder
        self._variables: Mapping[str, str] = environment(root)
        found = settings_files(folder)
        if not found:
            raise UsageError(f"{folder} has no goldseam.yml. Name the project with --project, or run: goldseam init")
        if len(found) > 1:
            raise ConfigError([Problem(found[1], 1, f"{found[0]} exists too; keep one of them.")])
        self._config = ProjectConfig(root, Settings(), ConfigFile(found[0]), {})

    def read(self) -> ProjectConfig:
        config = self._config
        if settings := self._document(config.settings_file, Settings):
            config.settings = _with_located_files(settings, config.root)
        for file, load in self._documents("loads", Load):
            self._add_load(file, load)
        for file, model in self._documents("models", Model):
            self._add_model(file, model)
        for file, job in self._documents("jobs", Job):
            self._add_job(file, job)
        config.runbooks = Runbooks(
            {PurePosixPath(path).stem.upper(): self._text(path) for path in self._paths("runbooks")}
        )
        if settings is not None:
            config.problems += reference_problems(config)
        config.redact = Redactor(secret for file in config.files.values() for secret in file.secrets)
        problems = {replace(problem, message=config.redact(problem.message)): None for problem in config.problems}
        config.problems = sorted(problems, key=lambda problem: (problem.file, problem.line))
        if any(problem.file == config.settings_file.path for problem in config.errors):
            raise ConfigError(config.errors)
        return config

    def _paths(self, subfolder: str) -> list[str]:
        paths = (path.relative_to(self._folder) for path in (self._folder / subfolder).rglob("*") if path.is_file())
        return sorted(filter(is_config_file, map(Path.as_posix, paths)))

    def _content(self, path: str) -> bytes:
        try:
            with (self._folder / path).open("rb") as stream:
                self._config.contents[path] = stream.read(yaml_tree.MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError([Problem(path, 1, f"The file cannot be read: {error.strerror}.")]) from error
        return self._config.contents[path]

    def _text(self, path: str) -> str:
        try:
            return yaml_tree.decode(path, self._content(path))
        except ConfigError as error:
            self._config.problems += error.problems
            return ""

    def _document(self, file: ConfigFile, kind: type[D]) -> D | None:
        config = self._config
        config.files[file.path] = file
        try:
            document = file.read(kind, self._content(file.path), self._variables)
        except ConfigError as error:
            config.problems += error.problems
            return None
        config.problems += file.problems
        for at, name in file.unset if document else ():
            stops_all = kind is Settings and at[0] in _NEEDED_BY_ALL
            config.problems.append(file.unset_problem(at, name, Level.ERROR if stops_all else Level.NOTE))
        return document

    def _documents(self, subfolder: str, kind: type[D]) -> Iterator[tuple[ConfigFile, D]]:
        for path in self._paths(subfolder):
            file = ConfigFile(path)
            if (document := self._document(file, kind)) is not None:
                yield file, document

    def _add_load(self, file: ConfigFile, load: Load) -> None:
        config = self._config
        if load.key in config.loads:
            other = config.entities_of(load.key)[0].file
            config.problems.append(file.problem(("source",), f"The load key {load.key} is also that of {other}."))
            return
        load, parents, problems = with_parents(load, file)
        config.loads[load.key] = load
        config.problems += problems
        for name, entity in load.entities.items():
            for at, message in entity.warnings():
                config.problems.append(file.problem(("entities", name, *at), message, Level.WARNING))
            unset = tuple(
                str(file.unset_problem(at, variable, Level.ERROR))
                for at, variable in file.unset
                if at[0] not in ("entities", "defaults") or at[:2] == ("entities", name)
            )
            spec = entity_spec(config.settings, load, name, file.path, unset)
            config.entities[spec.task] = replace(spec, redact=Redactor(file.secrets))
        for child, parent in parents.items():
            task = f"{load.key}.{child}"
            config.entities[task] = replace(config.entities[task], for_each=config.entities[f"{load.key}.{parent}"])

    def _add_model(self, file: ConfigFile, model: Model) -> None:
        config = self._config
        name = model_name(file.path)
        if not re.fullmatch(r"[^\W_]\w*", name) or f"gold.{name}" in config.models:
            message = f"The file's name gives the table gold.{name}, which is taken or not a plain name. Rename it."
            config.problems.append(file.problem((), message))
            return
        sql = model.sql or self._sql_file(file, model.sql_file or "")
        if sql:
            unset = tuple(str(file.unset_problem(at, variable, Level.ERROR)) for at, variable in file.unset)
            config.models[f"gold.{name}"] = model_spec(config.settings, model, name, sql, file.path, unset)

    def _sql_file(self, file: ConfigFile, name: str) -> str:
        folder = self._folder.resolve()
        for start in (folder, (folder / file.path).parent):
            path = (start / name).resolve()
            is_inside = path.is_file() and path.is_relative_to(folder)
            if is_inside and (sql := self._text(path.relative_to(folder).as_posix())):
                return sql
        message = f"sql_file: '{name}' is empty, or not a file inside the project's folder."
        self._config.problems.append(file.problem(("sql_file",), message))
        return ""

    def _add_job(self, file: ConfigFile, job: Job) -> None:
        config = self._config
        name = PurePosixPath(file.path).stem
        if name in config.jobs or name in config.loads:
            config.problems.append(file.problem((), f"The job's name, {name}, is taken. Rename the file."))
        else:
            config.jobs[name], config.job_files[name] = job, file
