"""Digests of the keys that decide a table's rows. Its commits carry them, so a change shows without the old files."""

import hashlib
import json
from collections.abc import Mapping

from goldseam.config.specs import ModelSpec, Spec

Definition = Mapping[str, str]
"""A digest for each key that is not at its default."""

_OF_A_MODEL = {"incremental_by", "partition_by", "key", "columns", "expectations", "checks"}


def definition_of(spec: Spec, sql_dialect: str) -> Definition:
    if isinstance(spec, ModelSpec):
        keys = spec.model.model_dump(mode="json", include=_OF_A_MODEL, exclude_defaults=True)
        keys["sql"] = [spec.sql.replace("\r\n", "\n").strip(), sql_dialect]
    else:
        keys = spec.contract.model_dump(mode="json", exclude_defaults=True) if spec.contract else {}
        keys |= {"changes": spec.entity.changes} if spec.entity.changes else {}
    return {key: hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12] for key, value in keys.items()}


def changed_keys(before: Definition, after: Definition) -> list[str]:
    return [key for key in {**after, **before} if before.get(key) != after.get(key)]
