"""What a tick finds wrong outside any run: abandoned locks and runs, and files with errors."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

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
from goldseam.runner.runner import Runner
from goldseam.state import incidents, locks, runs
from goldseam.state.runs import Run


def can_release(connection: Connection, config: ProjectConfig) -> bool:
    is_allowed = config.settings.locks.release_dead_holders
    return is_allowed and any(holding.alive is False for holding in locking.holdings(connection))


def release_dead_holders(runner: Runner) -> None:
    """For locks that outlived their run's closing, as when the setting was turned on afterwards."""
    with runner.store.writing() as connection:
        for holding in locking.holdings(connection):
            locking.release_if_dead(connection, holding, runner.config.settings.locks, runner.clock())


def given_up(connection: Connection) -> list[Run]:
    """Runs on other hosts whose locks a person has released, which is the word that they are dead."""
    return [run for run in _out_of_sight(connection) if locks.was_unlocked(connection, run.holder)]


def close(runner: Runner, run: Run) -> None:
    # Another scheduler may be closing it at this moment.
    with suppress(LoadError):
        close_run(Journal(runner.config, runner.store, runner.clock, runner.observers, run))


def lock_findings(connection: Connection, config: ProjectConfig, now: datetime) -> list[Finding]:
    rules = config.settings.locks
    told = {cause.subject for cause in incidents.open_causes(connection, code=Code.OPS_LOCK) if cause.task}
    findings = [
        Finding.of(holding.refusal(rules, now), holding.lock.target, _tables(config, holding))
        for holding in locking.holdings(connection)
        if holding.is_abandoned(rules, now) and holding.lock.target not in told
        # One that has just died is released by the next tick.
        if not (rules.release_dead_holders and holding.alive is False)
    ]
    for run in _out_of_sight(connection):
        if run.slot and now - run.started_at > rules.zombie_after:
            message = (
                f"Run {run.run_id} has not ended, and its process on {run.process.host} cannot be seen from here. "
                "If that is gone, repair the run."
            )
            unseen = LoadError(Code.OPS_LOCK, message, next_command=f"goldseam repair {run.run_id}")
            findings.append(Finding.of(unseen, run.job or run.targets, run_id=run.run_id))
    return findings


def _tables(config: ProjectConfig, holding: locking.Holding) -> list[str]:
    return [spec.target for spec in config.specs.values() if spec.lock == holding.lock.target and spec.enabled]


def _out_of_sight(connection: Connection) -> list[Run]:
    """Unfinished runs that hold no lock, and of which nothing can be proved."""
    holders = {lock.holder for lock in locks.held(connection)}
    unseen = (run for run in runs.unfinished(connection) if is_alive(run.process, run.holder) is None)
    return [run for run in unseen if run.holder not in holders]


_ROLES = {"loads": Role.SILVER, "models": Role.GOLD}
_SHOWN = 3


def file_findings(config: ProjectConfig, problems: Sequence[Problem]) -> list[Finding]:
    by_file: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_file.setdefault(problem.file, []).append(problem)
    return [_finding(config, path, found) for path, found in by_file.items()]


def _finding(config: ProjectConfig, path: str, problems: Sequence[Problem]) -> Finding:
    role = _ROLES.get(path.partition("/")[0], Role.PLATFORM)
    is_settings = path == config.settings_file.path
    effect = "The scheduler goes on with the config that it had." if is_settings else "What it defines is not run."
    more = [f"And {len(problems) - _SHOWN} more."] if len(problems) > _SHOWN else []
    message = " ".join([*map(str, problems[:_SHOWN]), *more, *([] if path.startswith("runbooks/") else [effect])])
    tables = [spec.target for spec in config.specs.values() if spec.file == path]
    owner = _owner(config, path, role)
    return Finding(Code.CFG_INVALID, path, tables, message, role, owner, next_command="goldseam validate")


def _owner(config: ProjectConfig, path: str, role: Role) -> str | None:
    """The file's own `roles`, as far as they can be made out, and else the project's."""
    tree = None
    with suppress(ConfigError, KeyError):
        tree = yaml_tree.parse(path, yaml_tree.decode(path, config.contents[path]), [])
    written = tree.get("roles") if isinstance(tree, dict) else None
    layers = (written if isinstance(written, dict) else {}, config.settings.roles.model_dump())
    named = (layer.get(key) for key in (role, Role.ADMIN, Role.PLATFORM) for layer in layers)
    return next((str(name) for name in named if isinstance(name, str) and name in config.settings.owners), None)
