"""The write modes, by the name that the YAML's `write` gives them."""

import json

from goldseam.config.contract import Contract
from goldseam.contracts.changes import columns_read, with_inputs
from goldseam.contracts.rules import row_schema
from goldseam.publish.append import Append
from goldseam.publish.base import WriteMode
from goldseam.publish.current import Current
from goldseam.publish.history import History
from goldseam.publish.merge import Merge
from goldseam.publish.replace import Replace

WRITE_MODES: dict[str, type[WriteMode]] = {mode.name: mode for mode in (Append, Merge, Replace, History)}


def mode_of(contract: Contract) -> WriteMode:
    """Returns the write mode that a resolved contract declares."""
    not_null = [name for name, column in contract.published.items() if column.required]
    columns = row_schema(contract, contract.published)
    if not contract.keeps_versions:
        return WRITE_MODES[str(contract.write)](columns, contract.key, contract.order_by, not_null=not_null)
    is_history = contract.write == History.name
    untracked = (name for name, column in contract.published.items() if not column.track)
    return (History if is_history else Current)(
        columns,
        contract.key,
        contract.order_by,
        not_null=not_null,
        deletes_missing=contract.deletes_missing,
        is_feed=contract.is_change_feed,
        has_row_order=contract.has_row_order,
        has_positions=contract.changes is not None,
        has_events=contract.changes == "debezium",
        untracked={*untracked, *columns_read(contract, contract.deletes_when)} if is_history else (),
        reading=_reading(contract),
    )


def _reading(contract: Contract) -> str:
    """Sums up what makes a row a delete, and what its key is. A key that is read anew would seem to be another."""
    of_key = (contract.columns[name] for name in sorted(with_inputs(contract, contract.key)))
    keys = [(each.sql, each.sources[:1], each.formats[:1], each.timezone, each.trim is False) for each in of_key]
    return " ".join(json.dumps([contract.changes, contract.deletes_when, keys]).split())


def merges_repeats(contract: Contract | None) -> bool:
    """Tells whether a row that lands twice is in silver once, under its key."""
    return bool(contract and contract.key and not mode_of(contract).doubles_repeats)
