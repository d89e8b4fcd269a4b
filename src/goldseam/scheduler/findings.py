"""The findings of a tick outside any run: abandoned locks and runs, and files with errors."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath

from sqlalchemy import Connection

from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code, Role
from goldseam.config import yaml_tree
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.project import ProjectConfig
from goldseam.runner import locking
from goldseam.runner.dead_runs import close_run
from goldseam.runner.journal import Journal
from goldseam.runner.locking import is_alive
from goldseam.state import incidents, locks, runs
from goldseam.state.runs import Run
from goldseam.workspace import Workspace

_ROLES = {"loads": Role.SILVER, "models": Role.GOLD}
_SHOWN = 3


def close_abandoned(workspace: Workspace, config: ProjectConfig) -> None:
    """Closes the runs that are dead, and releases dead holders' locks where the project allows it."""
    workspace.close_dead_runs(config)
    rules = config.settings.locks
    with workspace.store.reading() as connection:
        # A person who releases the locks of a run on another host says that it is dead.
        dead = [run for run in _unreachable_runs(connection) if locks.was_unlocked(connection, run.holder)]
        # Locks outlive their run's closing when the setting was turned on afterwards.
        can_release = rules.release_dead_holders and any(each.alive is False for each in locking.holdings(connection))
    for run in dead:
        observers = workspace.runner(config).observers
        # Another scheduler may be closing it at this moment.
        with suppress(LoadError):
            close_run(Journal(config, workspace.store, workspace.clock, observers, run))
    if can_release:
        with workspace.store.writing() as connection:
            for holding in locking.holdings(connection):
                locking.release_if_dead(connection, holding, rules, workspace.clock())


def lock_findings(connection: Connection, config: ProjectConfig, now: datetime) -> list[Finding]:
    rules = config.settings.locks
    alerted = {cause.subject for cause in incidents.open_causes(connection, code=Code.OPS_LOCK) if cause.task}
    findings = []
    for holding in locking.holdings(connection):
        target = holding.lock.target
        # One that has just died is released by the next tick.
        is_released_soon = rules.release_dead_holders and holding.alive is False
        if holding.is_abandoned(rules, now) and target not in alerted and not is_released_soon:
            tables = [spec.target for spec in config.specs.values() if spec.lock == target and spec.enabled]
            findings.append(Finding.of(holding.refusal(rules, now), target, tables))
    for run in _unreachable_runs(connection):
        if run.slot and now - run.started_at > rules.zombie_after:
            message = (
                f"Run {run.run_id} has not ended, and its process on {run.process.host} cannot be seen from here. "
                "If that is gone, repair the run."
            )
            unseen = LoadError(Code.OPS_LOCK, message, next_command=f"goldseam repair {run.run_id}")
            findings.append(Finding.of(unseen, run.job or run.targets, run_id=run.run_id))
    return findings


def _unreachable_runs(connection: Connection) -> list[Run]:
    """Returns the unfinished runs that hold no lock, and whose process cannot be seen from here."""
    holders = {lock.holder for lock in locks.held(connection)}
    unseen = (run for run in runs.unfinished(connection) if is_alive(run.process, run.holder) is None)
    return [run for run in unseen if run.holder not in holders]


def file_findings(config: ProjectConfig, problems: Sequence[Problem]) -> list[Finding]:
    by_file: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_file.setdefault(problem.file, []).append(problem)
    return [_finding(config, path, found) for path, found in by_file.items()]


def _finding(config: ProjectConfig, path: str, problems: Sequence[Problem]) -> Finding:
    file = PurePosixPath(path)
    role = next((role for folder, role in _ROLES.items() if file.is_relative_to(folder)), Role.PLATFORM)
    is_settings = path == config.settings_file.path
    effect = "The scheduler goes on with the config that it had." if is_settings else "What it defines is not run."
    more = [f"And {len(problems) - _SHOWN} more."] if len(problems) > _SHOWN else []
    message = " ".join([*map(str, problems[:_SHOWN]), *more, *([] if file.is_relative_to("runbooks") else [effect])])
    tables = [spec.target for spec in config.specs.values() if spec.file == path]
    owner = _owner(config, path, role)
    return Finding(Code.CFG_INVALID, path, tables, message, role, owner, next_command="goldseam validate")


def _owner(config: ProjectConfig, path: str, role: Role) -> str | None:
    """Returns a broken file's owner: from its own `roles`, as far as they can be read, and else the project's."""
    tree = None
    with suppress(ConfigError, KeyError):
        tree = yaml_tree.parse(path, yaml_tree.decode(path, config.contents[path]), [])
    written = tree.get("roles") if isinstance(tree, dict) else None
    layers = (written if isinstance(written, dict) else {}, config.settings.roles.model_dump())
    named = (layer.get(key) for key in (role, Role.ADMIN, Role.PLATFORM) for layer in layers)
    return next((str(name) for name in named if isinstance(name, str) and name in config.settings.owners), None)
