"""Each deployment and rollback that this store has made or run."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Boolean, Column, Connection, String, Table, select
from sqlalchemy.exc import IntegrityError

from goldseam.state.records import Instant, metadata

deployments = Table(
    "deployments",
    metadata,
    Column("deployment_id", String, primary_key=True),
    Column("action", String, nullable=False),
    Column("config_hash", String, nullable=False),
    Column("git_commit", String),
    Column("dirty", Boolean, nullable=False),
    Column("deployed_by", String, nullable=False),
    Column("deployed_at", Instant, nullable=False),
)


@dataclass(frozen=True)
class Deployment:
    deployment_id: str
    action: str
    """`deploy` or `rollback`."""
    config_hash: str
    git_commit: str | None
    dirty: bool
    """It holds changes that its commit does not."""
    deployed_by: str
    deployed_at: datetime


def record(connection: Connection, deployment: Deployment) -> None:
    """Once, however many processes come across it."""
    if connection.scalar(select(deployments).where(deployments.c.deployment_id == deployment.deployment_id)):
        return
    try:
        with connection.begin_nested():
            connection.execute(deployments.insert(), vars(deployment))
    except IntegrityError:
        return


def history(connection: Connection, limit: int | None = None) -> list[Deployment]:
    """Newest first."""
    query = select(deployments).order_by(deployments.c.deployed_at.desc()).limit(limit)
    return [Deployment(*row) for row in connection.execute(query)]
