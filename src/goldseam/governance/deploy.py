"""The `deploy` command: publishes the config, or rolls back to an earlier one."""

import os
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.catalog.lineage import Lineage
from goldseam.codes import LoadError, UsageError
from goldseam.config.git import Checkout, GitError
from goldseam.config.problems import ConfigError, Level
from goldseam.config.project import ProjectConfig
from goldseam.governance.config_store import ConfigStore, Release, digests_of, new_deployment_id
from goldseam.governance.deployed_config import config_store
from goldseam.governance.python_code import published_files, unpublished_modules
from goldseam.governance.secret_checks import secret_problems
from goldseam.operations import Day, OnProgress, as_date
from goldseam.runner.plan import RunRequest
from goldseam.runner.results import RunResult
from goldseam.runner.runner import Runner
from goldseam.runner.targets import enabled_specs
from goldseam.runner.workers.pool import WorkerPool
from goldseam.state import deployments
from goldseam.state.deployments import Deployment
from goldseam.state.store import Store
from goldseam.storage.addresses import is_url
from goldseam.storage.folder import open_folder
from goldseam.storage.scratch import remove_folder
from goldseam.workspace import Workspace, current_user


@dataclass(frozen=True)
class DeployResult:
    deployment: Deployment
    location: str
    files: Sequence[str]
    changed: bool = True
    """False where these files were deployed already, with this commit."""
    smoke: RunResult | None = None
    notes: Sequence[str] = ()


def deploy(
    workspace: Workspace,
    *,
    smoke: Sequence[str] | str,
    date: Day | None,
    allow_dirty: bool,
    by: str | None,
    progress: OnProgress,
) -> DeployResult:
    """Validates the config and publishes it. If the `smoke` tasks fail, it raises `RunFailedError` instead."""
    from goldseam.governance.validation import find_problems

    if workspace.source.deployment:
        raise UsageError("This is a deployed config. Deploy from the project's own folder.")
    config, tasks = workspace.config, [smoke] if isinstance(smoke, str) else smoke
    errors = [problem for problem in find_problems(config) if problem.level is Level.ERROR]
    config = replace(config, contents=published_files(config))
    if errors := errors or secret_problems(config):
        raise ConfigError(errors)
    commit, dirty = _stamp(workspace.source.folder, config, allow_dirty)
    target = config_store(workspace, config)
    tried = _smoke_test(workspace, config, tasks, date, progress) if tasks else None
    if tried:
        tried.raise_if_failed()
    who, now = by or current_user(), workspace.clock()
    deployment = Deployment(new_deployment_id(), "deploy", config.content_hash, commit, dirty, who, now)
    release = Release(
        deployment, digests_of(config.contents), _root_as_seen_from(target.location, workspace.source.root)
    )
    if same := _already_there(target, release):
        return DeployResult(same.deployment, config.redact(target.location), list(same.digests), False, tried)
    target.publish(release, config.contents)
    result = _recorded(workspace, config, target, release)
    absent = "is not in the project's folder, so it was not published. It must be installed where the config runs."
    notes = [*result.notes, *(f"The module {name} {absent}" for name in unpublished_modules(config))]
    return replace(result, smoke=tried, notes=notes)


def rollback(workspace: Workspace, *, by: str | None) -> DeployResult:
    """Makes the deployment before this one current again. Each further call goes one further back."""
    config = workspace.config
    target = config_store(workspace, config)
    return _recorded(workspace, config, target, target.roll_back(by or current_user(), workspace.clock()))


def _recorded(workspace: Workspace, config: ProjectConfig, target: ConfigStore, release: Release) -> DeployResult:
    notes = [] if release.deployment.git_commit else ["No Git commit holds these files, so none is stamped."]
    try:
        with workspace.store.writing() as connection:
            deployments.record(connection, release.deployment)
    except LoadError as error:
        notes.append(config.redact(f"The first run of this config will record the deployment. {error.message}"))
    return DeployResult(release.deployment, config.redact(target.location), list(release.digests), notes=notes)


def _smoke_test(
    workspace: Workspace, config: ProjectConfig, names: Sequence[str], date: Day | None, progress: OnProgress
) -> RunResult:
    """Runs tasks from the real sources into a lake and a state store of their own, and alerts nobody."""
    from goldseam.lake.table import storage_errors

    lineage = Lineage.of(config)
    named = [spec.task for name in names for spec in enabled_specs(config, name)]
    tasks = dict.fromkeys(each for task in named for each in (*lineage.upstream(task), task) if each in config.specs)
    request = RunRequest("run", tuple(tasks), None, as_date(date), retry=False)
    # Below `scratch`, which a Spark cluster can reach too.
    area = f"{config.locate(config.settings.scratch)}/smoke-{uuid.uuid4().hex[:8]}"
    with TemporaryDirectory(prefix="goldseam-") as folder:
        moved = {"lake": f"{area}/lake", "scratch": f"{area}/scratch", "state": os.path.join(folder, "state.db")}
        trial = replace(config, settings=config.settings.model_copy(update=moved))
        places = workspace.places(trial)
        try:
            with closing(Store(places.state)) as store, closing(WorkerPool()) as workers:
                runner = Runner(trial, store, workers, workspace.clock, lambda: places, [], lambda *_: None, None)
                return replace(runner, progress=progress or runner.progress).start(request, current_user())
        finally:
            with storage_errors("The scratch folder"):
                remove_folder(open_folder(area, places.storage_options))


def _stamp(folder: Path, config: ProjectConfig, allow_dirty: bool) -> tuple[str | None, bool]:
    """Returns the Git commit, and whether the files differ from it."""
    try:
        checkout = Checkout.of(folder)
        changed = checkout.uncommitted(config.contents) if checkout else []
    except GitError:
        if not allow_dirty:
            raise
        return None, True
    if changed and not allow_dirty:
        raise UsageError(
            f"Nothing was deployed, because these have uncommitted changes: {', '.join(changed)}. "
            "Commit them, or add --allow-dirty."
        )
    return checkout.commit if checkout else None, bool(changed)


def _root_as_seen_from(location: str, root: Path) -> str:
    """Returns the project's folder: relative if the store lies inside it, so that both can be moved together."""
    is_inside = not is_url(location) and Path(location).is_relative_to(root.resolve())
    return Path(os.path.relpath(root.resolve(), location)).as_posix() if is_inside else str(root)


def _already_there(target: ConfigStore, new: Release) -> Release | None:
    def identity(release: Release) -> tuple[object, ...]:
        return release.digests, release.root, release.deployment.git_commit, release.deployment.dirty

    with suppress(LoadError):
        for current in target.releases()[:1]:
            if identity(current) == identity(new) and target.read(current):
                return current
    return None
