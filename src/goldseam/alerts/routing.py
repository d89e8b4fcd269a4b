"""The routes of alerts: who hears of each code, and through which channels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from goldseam.codes import SPECS, Code, Role, Urgency
from goldseam.config.common import Roles
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec, Spec, inherit_roles, owner_of
from goldseam.state.incidents import Incident

PROJECT = "(project)"

_OF_ANY_TASK = (Code.CFG_INVALID, Code.OPS_CRASH, Code.OPS_TIMEOUT, Code.OPS_SLOW)
_OF_A_TABLE = (
    *_OF_ANY_TASK,
    *(Code.RAW_VOLUME, Code.CFG_TABLE, Code.CFG_STATE, Code.OPS_STORAGE),
    *(Code.OPS_LOCK, Code.OPS_IDEMPOTENCY, Code.OPS_STALE, Code.UNEXPECTED),
)
_OF_A_SOURCE = (
    *(Code.RAW_SCHEMA, Code.RAW_UNREADABLE, Code.RAW_EMPTY, Code.RAW_UNREACHABLE, Code.RAW_DENIED),
    *(Code.RAW_SUSPECT, Code.CFG_DATE_FIX, Code.CFG_PARTITION_FIX),
)
_OF_A_CONTRACT = (Code.RAW_QUARANTINE, Code.RAW_REJECTS, Code.RAW_EXPECTATION, Code.CFG_CONTRACT)


@dataclass(frozen=True)
class Route:
    load: str
    """A load's key, `gold.M`, a job, `watch.NAME`, or `(project)`."""
    code: str
    role: str
    owner: str | None
    urgent: bool
    """Whether it goes to the owner's urgent channels, and not to those for digests."""
    channels: tuple[str, ...]
    problem: str | None
    """Why it reaches nobody; None if it reaches somebody."""
    tasks: tuple[str, ...] = ()


def channels_of(config: ProjectConfig, owner: str | None, *, urgent: bool = True) -> tuple[str, ...]:
    known = config.settings.owners.get(owner or "")
    return () if known is None else tuple(dict.fromkeys(known.urgent if urgent else known.digest))


def channels_for(config: ProjectConfig, incident: Incident, owner: str | None) -> tuple[str, ...]:
    """Returns an owner's channels for an incident. One about a broken channel goes to its fallback or the admin."""
    channels = channels_of(config, owner)
    if incident.code != Code.OPS_NOTIFY or incident.subject not in channels:
        return channels
    others = [name for name in channels if name != incident.subject] or fallbacks_of(config, incident.subject)[:1]
    admin = channels_of(config, config.settings.roles.admin)
    return tuple(others or (name for name in admin if name != incident.subject))


def fallbacks_of(config: ProjectConfig, channel: str) -> list[str]:
    """Returns a channel's fallbacks, in the order in which they take over."""
    chain = [channel]
    while (known := config.settings.channels.get(chain[-1])) and known.fallback and known.fallback not in chain:
        chain.append(known.fallback)
    return chain[1:]


def allowed_fallbacks(config: ProjectConfig, channel: str, owner: str | None, *, urgent: bool) -> list[str]:
    """Returns the fallbacks that may carry a message. A digest passes over those that would interrupt somebody."""
    interrupting = {name for each in config.settings.owners.values() for name in each.urgent}
    barred = () if urgent else interrupting.difference(channels_of(config, owner, urgent=False))
    return [name for name in fallbacks_of(config, channel) if name not in barred]


def is_pager(config: ProjectConfig, channel: str) -> bool:
    """Tells whether a channel keeps an alert open until it is told that the problem has ended."""
    known = config.settings.channels.get(channel)
    return known is not None and known.type == "pagerduty"


def why_unusable(config: ProjectConfig, channel: str) -> str | None:
    if channel not in config.settings.channels:
        return "goldseam.yml no longer has this channel"
    unset = config.unset_under("channels", channel)
    return f"the variable {', '.join(unset)} is not set" if unset else None


def routes(config: ProjectConfig) -> list[Route]:
    """Returns a route for each code that something enabled can raise. A load has one for each of its owners."""
    tasks = defaultdict[tuple[str, str, Role, str | None, bool], list[str]](list)
    for load, names, roles, code, urgent in _raisable(config):
        role = config.runbooks.spec(code).role_for(in_model=load in config.models)
        tasks[load, str(code), role, owner_of(roles, role), urgent] += names
    return [_route(config, *key, tuple(names)) for key, names in tasks.items()]


def default_route(config: ProjectConfig, code: str) -> Route:
    role = config.runbooks.spec(code).role
    return _route(config, PROJECT, code, role, owner_of(config.settings.roles, role), _is_urgent(config, code), ())


def _raisable(config: ProjectConfig) -> Iterator[tuple[str, list[str], Roles, str, bool]]:
    settings = config.settings
    for _, group in groupby((spec for spec in config.specs.values() if spec.enabled), _routed_by):
        alike = list(group)
        spec, tasks = alike[0], [each.task for each in alike]
        for code in _codes_of(spec):
            fails = (code == Code.RAW_VOLUME and spec.on_anomaly == "fail") or (
                code == Code.RAW_ORPHANS and _fails_on_orphans(spec)
            )
            yield spec.lock, tasks, spec.roles, code, fails or _is_urgent(config, code)
    of_a_command = (Code.OPS_COMMAND, *_OF_ANY_TASK, *(code for code in config.runbooks.codes if code not in SPECS))
    for name, job in config.jobs.items():
        for key, task in job.tasks.items():
            roles = inherit_roles(task.roles, job.roles, settings.roles)
            yield from ((name, [key], roles, code, True) for code in (of_a_command if task.command else ()))
    for name, watch in config.watched.items():
        roles = inherit_roles(Roles.model_validate({"source": watch.owner, "platform": watch.owner}), settings.roles)
        for code in (Code.RAW_VOLUME, Code.OPS_STALE):
            yield name, [name], roles, code, _is_urgent(config, code)
    for code in (Code.CFG_SYNC, Code.OPS_NOTIFY):
        yield PROJECT, [], settings.roles, code, _is_urgent(config, code)


def _fails_on_orphans(spec: Spec) -> bool:
    columns = spec.model.columns.values() if isinstance(spec, ModelSpec) else ()
    return any(column.references and column.on_violation == "fail" for column in columns)


def _routed_by(spec: Spec) -> object:
    """Returns what decides a spec's routes. A load's entities mostly agree in it, and then share them."""
    return spec.lock, spec.roles, spec.on_anomaly, *_codes_of_totals(spec), *_codes_of_contract(spec)


def _codes_of_totals(spec: Spec) -> tuple[Code, ...]:
    return (Code.RAW_TOTALS,) if isinstance(spec, EntitySpec) and getattr(spec.entity, "totals", None) else ()


def _codes_of_contract(spec: Spec) -> tuple[Code, ...]:
    if not (isinstance(spec, EntitySpec) and (contract := spec.contract)):
        return ()
    may_delete_many = contract.deletes_missing or contract.changes == "debezium"
    return (*_OF_A_CONTRACT, *[Code.RAW_DELETES] * may_delete_many, *[Code.RAW_ORPHANS] * bool(contract.references))


def _codes_of(spec: Spec) -> list[str]:
    if isinstance(spec, ModelSpec):
        codes = {*_OF_A_TABLE, Code.RAW_EXPECTATION, *[Code.RAW_ORPHANS] * bool(spec.model.references)}
    else:
        codes = {*_OF_A_TABLE, *_OF_A_SOURCE, *_codes_of_totals(spec), *_codes_of_contract(spec)}
    return [code for code in SPECS if code in codes and not (code == Code.RAW_VOLUME and spec.on_anomaly == "ignore")]


def _is_urgent(config: ProjectConfig, code: str) -> bool:
    return config.runbooks.spec(code).urgency is Urgency.URGENT


def _route(
    config: ProjectConfig, load: str, code: str, role: Role, owner: str | None, urgent: bool, tasks: tuple[str, ...]
) -> Route:
    channels = channels_of(config, owner, urgent=urgent)
    tried = (name for each in channels for name in (each, *allowed_fallbacks(config, each, owner, urgent=urgent)))
    usable = [name for name in tried if not why_unusable(config, name)]
    problem = None
    if owner is None:
        problem = f"nobody holds the role {role}" + ("" if role is Role.ADMIN else ", and there is no admin")
    elif not channels:
        problem = f"{owner} has no {'urgent' if urgent else 'digest'} channel"
    elif not usable:
        problem = "; ".join(f"{name}: {why_unusable(config, name)}" for name in channels)
    return Route(load, code, str(role), owner, urgent, channels, problem, tasks)
