"""Exports a load's contracts as a data contract."""

import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from goldseam.codes import UsageError
from goldseam.config.contract import NUMBERS, Column, Contract, Spelling
from goldseam.config.durations import format_duration
from goldseam.config.load import Load
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.config.yaml_tree import to_yaml
from goldseam.contracts.changes import columns_read
from goldseam.contracts.expressions import row_expression
from goldseam.contracts.rules import row_schema
from goldseam.engines.base import EngineError
from goldseam.engines.types import type_name
from goldseam.integrations.odcs.elements import OWN_PROPERTY
from goldseam.publish.history import BOUNDS
from goldseam.publish.registry import mode_of
from goldseam.runner.targets import find_specs

_LOGICAL = {"int": "integer", "long": "integer", "double": "number", "decimal": "number"}
_PHYSICAL = {"long": "bigint"}
_VIOLATIONS = "SELECT COUNT(*) FROM {object} WHERE NOT "


def contract_export(config: ProjectConfig, target: str) -> str:
    """Returns a load's or an entity's contracts as the YAML of a data contract."""
    specs = [spec for spec in find_specs(config, target) if isinstance(spec, EntitySpec) and spec.contract]
    if not specs:
        raise UsageError(f"{target} has no contract to export.")
    try:
        return to_yaml(_document(config.loads[specs[0].lock], specs, config.settings.sql_dialect))
    except EngineError as error:
        raise UsageError(f"An expectation of {target} is wrong. {error.summary} See: goldseam validate") from error


def _document(load: Load, specs: Sequence[EntitySpec], written_in: str) -> dict[str, Any]:
    """Returns the data contract, which describes the silver tables and names no connection."""
    owners = {(owner, role) for spec in specs for role, owner in dict(spec.roles).items() if owner and role != "gold"}
    freshness = load.freshness and {"property": "frequency", "value": format_duration(load.freshness)}
    return _given(
        apiVersion="v3.1.0",
        kind="DataContract",
        id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"goldseam:{load.key}")),
        name=load.key,
        version="1.0.0",
        status="active",
        domain=load.domain,
        schema=[_table(spec, spec.contract, written_in) for spec in specs if spec.contract],
        team=_given(members=[{"username": owner, "role": role} for owner, role in sorted(owners)]),
        slaProperties=[freshness] if freshness else [],
        customProperties=_own(domain=load.domain, source=load.source, country=load.country),
    )


def _table(spec: EntitySpec, contract: Contract, written_in: str) -> dict[str, Any]:
    # Silver cannot be asked about a column that it lacks.
    helpers = {name for name, column in contract.columns.items() if not (column.publish or column.sent_for)}
    of_helpers = {
        name: rule.model_dump(exclude_defaults=True)
        for name, rule in contract.expectations.items()
        if helpers.intersection(columns_read(contract, rule.sql))
    }
    rules = [
        _given(
            name=name,
            type="sql",
            query=_VIOLATIONS
            + row_expression(rule.sql, row_schema(contract, contract.published), written_in, "duckdb"),
            mustBe=0,
            severity="warning" if rule.on_violation == "keep" else "error",
            customProperties=_own(on_violation="fail" if rule.on_violation == "fail" else None),
        )
        for name, rule in contract.expectations.items()
        if name not in of_helpers
    ]
    return _given(
        name=spec.name,
        physicalName=spec.target,
        physicalType="table",
        logicalType="object",
        description=spec.description,
        properties=[
            *(_property(name, column, contract) for name, column in contract.published.items()),
            *_bounds(contract),
        ],
        quality=rules,
        customProperties=_own(
            order_by=list(contract.order_by),
            write=contract.write,
            max_reject_ratio=str(contract.max_reject_ratio),
            deletes={"when": contract.deletes_when} if contract.deletes_when else contract.deletes,
            max_delete_ratio=str(contract.max_delete_ratio) if contract.deletes_missing else None,
            changes=contract.changes,
            helpers=[
                {"name": name, "place": place, "column": _helper(contract, name)}
                for place, name in enumerate(name for name, column in contract.columns.items() if not column.sent_for)
                if name in helpers
            ],
            expectations=of_helpers,
        ),
    )


def _bounds(contract: Contract) -> list[dict[str, Any]]:
    """Returns a history's own columns. A key has several rows there, so the first is part of the primary key."""
    if contract.write != "history":
        return []
    kind = type_name(mode_of(contract).schema.field(BOUNDS[0]).type)
    typed = {"logicalType": _LOGICAL.get(kind.partition("(")[0], kind), "physicalType": _PHYSICAL.get(kind, kind)}
    in_key = {"required": True, "primaryKey": True, "primaryKeyPosition": len(contract.key) + 1}
    return [
        {"name": BOUNDS[0], **typed, "description": "From when this version holds.", **in_key},
        {"name": BOUNDS[1], **typed, "description": "From when it no longer holds; null while it is current."},
    ]


def _property(name: str, column: Column, contract: Contract) -> dict[str, Any]:
    is_key, is_text = name in contract.key, column.kind == "string"
    is_order = contract.keeps_versions and name in contract.order_by
    text_rules = {"min_length": column.min_length, "max_length": column.max_length, "pattern": column.pattern}
    options = _given(minimum=_bound(column, column.min), maximum=_bound(column, column.max))
    if is_text:
        pattern = None if column.pattern is None else f"^(?:{column.pattern})$"
        options |= _given(minLength=column.min_length, maxLength=column.max_length, pattern=pattern)
    allowed = [_bound(column, text) for text in column.allowed or ()]
    return _given(
        name=name,
        logicalType=_LOGICAL.get(column.kind, column.kind),
        physicalType=_PHYSICAL.get(column.type, column.type),
        description=column.description,
        required=column.required,
        primaryKey=is_key or None,
        primaryKeyPosition=contract.key.index(name) + 1 if is_key else None,
        classification="restricted" if column.sensitive else None,
        logicalTypeOptions=options,
        quality=[{"metric": "invalidValues", "arguments": {"validValues": allowed}, "mustBe": 0}] if allowed else [],
        customProperties=_own(
            **_reading(contract, name),
            **({} if is_text else text_rules),
            may_be_absent=column.may_be_absent or None,
            references=column.references,
            required=False if (is_key or is_order) and not column.required else None,
            track=None if column.track else False,
            subject=column.subject,
        ),
    )


def _reading(contract: Contract, name: str) -> dict[str, Any]:
    """Returns the keys that say where a column's values come from, and how they are spelled."""
    column = contract.columns[name]
    sources = next((each for each in contract.columns.values() if each.sent_for == name), column).sources
    keys = {key for key in (*Spelling.model_fields, "sql", "formats") if column.takes(key)}
    return {"from": list(sources) if sources != (name,) else None, **column.model_dump(mode="json", include=keys)}


def _helper(contract: Contract, name: str) -> dict[str, Any]:
    others = contract.columns[name].model_dump(
        mode="json", exclude_defaults=True, exclude={"sources", *Spelling.model_fields}
    )
    return _given(**others | _reading(contract, name))


def _bound(column: Column, text: str | None) -> object:
    if text is None or column.kind not in NUMBERS:
        return text
    number = Decimal(text)
    return int(number) if number == number.to_integral_value() else number


def _own(**keys: Any) -> list[dict[str, Any]]:
    return [{"property": OWN_PROPERTY, "value": value}] if (value := _given(**keys)) else []


def _given(**keys: Any) -> dict[str, Any]:
    """Leaves out what is empty. An empty `null_values` has a meaning."""
    given = {key: value for key, value in keys.items() if value is not None}
    return {key: value for key, value in given.items() if value not in ([], {}) or key == "null_values"}
