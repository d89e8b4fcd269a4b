"""The write modes, by the name that the YAML's `write` gives them."""

from goldseam.config.contract import Contract
from goldseam.contracts.rules import row_schema
from goldseam.publish.append import Append
from goldseam.publish.base import WriteMode
from goldseam.publish.merge import Merge
from goldseam.publish.replace import Replace

WRITE_MODES: dict[str, type[WriteMode]] = {mode.name: mode for mode in (Append, Merge, Replace)}


def mode_of(contract: Contract) -> WriteMode:
    """Returns the write mode that a resolved contract declares."""
    not_null = [name for name, column in contract.columns.items() if column.required]
    mode = WRITE_MODES[str(contract.write)]
    return mode(row_schema(contract, contract.columns), contract.key, contract.order_by, not_null=not_null)


def merges_repeats(contract: Contract | None) -> bool:
    """Tells whether a row that lands twice is in silver once, under its key."""
    return bool(contract and contract.key and not mode_of(contract).doubles_repeats)
