"""Where the files in Git differ from the deployed ones."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path

from goldseam.config import yaml_tree
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.config.secrets import Redactor
from goldseam.governance.config_store import plain_line_ends
from goldseam.governance.findings import AuditFinding, AuditKind
from goldseam.governance.git import Checkout
from goldseam.governance.secret_checks import is_yaml, written_secrets


def config_drift(folder: Path, working: ProjectConfig, deployed: Mapping[str, bytes]) -> Iterator[AuditFinding]:
    """`working` is the config in `folder`. Outside a repository, its files stand for those in Git."""
    checkout = Checkout.of(folder)
    paths = sorted({*working.contents, *deployed})
    committed = {path: checkout.committed(path) for path in checkout.uncommitted(paths)} if checkout else {}
    for path in sorted({*paths, *committed}):
        live, here = deployed.get(path), working.contents.get(path)
        in_git = committed.get(path, here)
        if not _same(live, here):
            remark = " The change is not committed either." if path in committed and _same(live, in_git) else ""
            message = f"{path} {_difference(live, here)}.{remark} To publish it, run: goldseam deploy"
            yield AuditFinding(
                AuditKind.NOT_DEPLOYED, path, message, _diff(path, live, here, working.redact), "goldseam deploy"
            )
        elif not _same(live, in_git):
            message = f"What is deployed of {path} is not what Git has. Commit the file or restore it, and deploy."
            yield AuditFinding(AuditKind.NOT_COMMITTED, path, message, _diff(path, live, in_git, working.redact))


def _same(one: bytes | None, other: bytes | None) -> bool:
    return (one and plain_line_ends(one)) == (other and plain_line_ends(other))


def _difference(live: bytes | None, here: bytes | None) -> str:
    if live is None:
        return "is not deployed"
    return "was removed, but is still deployed" if here is None else "differs from the deployed file"


def _diff(path: str, before: bytes | None, after: bytes | None, redact: Redactor) -> str | None:
    """None for a file too broken to tell where its secrets are."""
    try:
        written = Redactor(each.value for each in written_secrets(path, after)) if after and is_yaml(path) else str
        old, new = (redact(written(yaml_tree.decode(path, side or b""))).splitlines() for side in (before, after))
    except ConfigError:
        return None
    return "\n".join(difflib.unified_diff(old, new, f"deployed/{path}", path, lineterm=""))
