"""The deployments and rollbacks that this store has made or run."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from goldseam.state.records import Records


@dataclass(frozen=True)
class Deployment:
    deployment_id: str
    action: str
    """`deploy` or `rollback`."""
    config_hash: str
    git_commit: str | None
    dirty: bool
    """Whether it holds changes that its commit does not."""
    deployed_by: str
    deployed_at: datetime


deployments = Records(Deployment, "deployments", key=["deployment_id"])


def record(connection: Connection, deployment: Deployment) -> None:
    """Records a deployment once, however many processes come across it."""
    deployments.add(connection, deployment)


def history(connection: Connection, limit: int | None = None) -> list[Deployment]:
    """Returns the latest deployments, newest first."""
    return deployments.read(connection, deployments.where().order_by(deployments.c.deployed_at.desc()).limit(limit))
