"""What `validate` found in the latest versions of the config, so that `status` need not run SQL to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from goldseam.state.records import Records

_KEPT = 5
"""Hosts that share a store may have different files, such as the working ones and the deployed."""


@dataclass(frozen=True)
class Validation:
    digest: str
    validated_at: datetime
    errors: Sequence[Sequence[Any]]
    """The file, line and message of each."""
    reads: Mapping[str, Sequence[str]]
    """The tables that each model reads."""


validations = Records(Validation, "validations", key=["digest"])


def keep(connection: Connection, validation: Validation) -> None:
    newest = select(validations.c.digest).order_by(validations.c.validated_at.desc()).limit(_KEPT - 1)
    validations.remove(connection, validations.c.digest.not_in(newest))
    validations.add(connection, validation)
