"""Checks across files: names that must exist, or must not clash."""

from collections.abc import Iterator

from goldseam.codes import SPECS, Role, unknown
from goldseam.config.common import Roles
from goldseam.config.files import ConfigFile
from goldseam.config.job import Notifications
from goldseam.config.problems import Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.config.yaml_tree import KeyPath


def reference_problems(config: ProjectConfig) -> Iterator[Problem]:
    yield from _table_clashes(config)
    yield from _unknown_channels(config)
    yield from _unknown_owners(config)
    yield from _roles_without_owner(config)
    yield from _incomplete_runbooks(config)
    yield from _sensitive_partitions(config)


def _table_clashes(config: ProjectConfig) -> Iterator[Problem]:
    first: dict[str, EntitySpec] = {}
    for spec in config.entities.values():
        other = first.setdefault(spec.table, spec)
        for one, two in ((spec, other), (other, spec)) if other is not spec else ():
            yield config.files[one.file].problem(
                ("entities", one.name),
                f"{one.task} and {two.task} would share the table name '{spec.table}'. "
                "Give one of them a `table:`, or its load a `table_prefix:`.",
            )


def _unknown_channels(config: ProjectConfig) -> Iterator[Problem]:
    settings, main = config.settings, config.settings_file
    uses: list[tuple[ConfigFile, KeyPath, tuple[str, ...]]] = []
    for name, owner in settings.owners.items():
        uses += [(main, ("owners", name, key), getattr(owner, key)) for key in ("urgent", "digest")]
    for name, channel in settings.channels.items():
        uses.append((main, ("channels", name, "fallback"), (channel.fallback,) if channel.fallback else ()))
    events = [key for key in Notifications.model_fields if key.startswith("on_")]
    for name, job in config.jobs.items():
        blocks: list[tuple[KeyPath, Notifications]] = [((), job.notifications)]
        blocks += [(("tasks", key), task.notifications) for key, task in job.tasks.items()]
        file = config.job_files[name]
        uses += [(file, (*at, "notifications", key), getattr(block, key)) for at, block in blocks for key in events]
    for file, at, names in uses:
        for name in names:
            if name not in settings.channels:
                yield file.problem(at, unknown("channel", name, settings.channels))


def _unknown_owners(config: ProjectConfig) -> Iterator[Problem]:
    settings, main = config.settings, config.settings_file
    holders: list[tuple[ConfigFile, KeyPath, Roles]] = [(main, (), settings.roles)]
    for spec in config.entities.values():
        file = config.files[spec.file]
        holders += [(file, (), config.loads[spec.lock].roles), (file, ("entities", spec.name), spec.entity.roles)]
    holders += [(config.files[spec.file], (), spec.model.roles) for spec in config.models.values()]
    for name, job in config.jobs.items():
        holders.append((config.job_files[name], (), job.roles))
        holders += [(config.job_files[name], ("tasks", key), task.roles) for key, task in job.tasks.items()]
    uses: list[tuple[ConfigFile, KeyPath, str | None]] = [
        (file, (*at, "roles", role), getattr(roles, role)) for file, at, roles in holders for role in Role
    ]
    uses += [(main, ("owners", name, "escalate_to"), owner.escalate_to) for name, owner in settings.owners.items()]
    uses += [(main, ("watch", name, "owner"), watch.owner) for name, watch in settings.watch.items()]
    reviewers = [settings.endorsement.reviewers, *settings.endorsement.domain_reviewers.values()]
    uses += [(main, ("endorsement",), name) for names in reviewers for name in names]
    # A prototype may name people before it says how to reach them. Once owners are listed, a stranger is a typo.
    level = Level.ERROR if settings.owners else Level.WARNING
    for file, at, owner_name in uses:
        if owner_name is not None and owner_name not in settings.owners:
            yield file.problem(
                at, f"{unknown('owner', owner_name, settings.owners)} See `owners:` in {main.path}.", level
            )


def _roles_without_owner(config: ProjectConfig) -> Iterator[Problem]:
    for spec in config.specs.values():
        needed = (Role.SOURCE, Role.SILVER) if isinstance(spec, EntitySpec) else (Role.GOLD,)
        vacant = [role for role in (*needed, Role.PLATFORM) if getattr(spec.roles, role) is None]
        if spec.enabled and vacant and spec.roles.admin is None:
            message = f"{spec.lock} has no owner for: {', '.join(vacant)}. Name them under `roles:`, or name an admin."
            yield config.files[spec.file].problem(("roles",), message, Level.WARNING)


def _sensitive_partitions(config: ProjectConfig) -> Iterator[Problem]:
    for spec in config.entities.values():
        if spec.contract and (exposed := sorted(spec.contract.sensitive_sources().intersection(spec.partition_by))):
            at = ("partition_by",) if spec.entity.partition_by is None else ("entities", spec.name, "partition_by")
            message = (
                f"{spec.task} is partitioned by the sensitive {', '.join(exposed)}, whose values are then in folders' "
                "names and in Delta's log. Take it out of partition_by, "
                f"and run `goldseam rebuild bronze.{spec.table}`."
            )
            yield config.files[spec.file].problem(at, message, Level.WARNING)


def _incomplete_runbooks(config: ProjectConfig) -> Iterator[Problem]:
    for path in config.contents:
        code = path.rpartition("/")[2].rpartition(".")[0].upper()
        if path.startswith("runbooks/") and code not in SPECS:
            yield from (Problem(path, 1, f"The runbook {gap}.") for gap in config.runbooks.get(code).gaps())
