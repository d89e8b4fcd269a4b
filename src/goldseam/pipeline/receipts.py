"""A delivery's receipt: its record, kept beside bronze so that the lake alone can tell its files and position.

It is written before the bronze commit, and counts only once bronze's mark for the batch has reached its number.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from goldseam.codes import Code, LoadError
from goldseam.lake.table import Table, storage_errors
from goldseam.state.batches import Delivery, Stage, from_row, to_row
from goldseam.storage.base import Folder

# Delta readers and vacuum pass over folders that start with an underscore.
RECEIPTS = "_goldseam/deliveries"
_IDS = ("table_name", "batch_id", "delivery", "source_name", "run_id", "snapshot_date", "landed_at")
_CONTENT = ("plan", "headers", "zoneless", "parts", "sent_files", "doubts", "erased")


@dataclass(frozen=True)
class Receipt:
    delivery: Delivery
    """As it landed. It is DISMISSED, RETRACTED or EXPIRED if that has happened since, and otherwise LANDED."""
    bronze_version: int | None
    """The version that it landed on, which gives their order. Goldseam 0.1.0 wrote neither this nor the next."""
    had_contract: bool | None
    was_set_aside: bool
    """At some time, though perhaps no longer."""


def receipt_path(delivery: Delivery) -> str:
    return path_of_receipt(*delivery.key)


def path_of_receipt(batch_id: str, number: int) -> str:
    return f"{RECEIPTS}/{batch_id}_{number}.json"


def write_receipt(bronze: Table, delivery: Delivery, *, has_contract: bool) -> None:
    row = to_row(delivery)
    content = {"format": 1, "bronze_version": bronze.version, "had_contract": has_contract}
    _write(bronze, delivery, content | {name: row[name] for name in (*_IDS, *_CONTENT)})


def amend_receipt(bronze: Table | None, delivery: Delivery, *columns: str) -> None:
    """Brings these columns of a delivery's record into its receipt. One that is lost with bronze stays lost."""
    with storage_errors(f"bronze.{delivery.table_name}"):
        if bronze is None or bronze.folder.missing([receipt_path(delivery)]):
            return
        content, row = json.loads(bronze.folder.read(receipt_path(delivery))), to_row(delivery)
    _write(bronze, delivery, content | {name: row[name] for name in columns})


def revise_receipt(bronze: Table, path: str, change: Callable[[Delivery], Delivery]) -> None:
    """Applies a change to the delivery that a receipt tells of, which still has the files that were superseded."""
    with storage_errors(bronze.name):
        if bronze.folder.missing([path]):
            return
        content = json.loads(bronze.folder.read(path))
    landed = _receipt(content).delivery
    before = to_row(landed)
    if changed := {name: value for name, value in to_row(change(landed)).items() if value != before[name]}:
        _write(bronze, landed, content | changed)


def read_receipt(bronze: Folder, path: str) -> Receipt:
    with storage_errors("A delivery's receipt"):
        return _receipt(json.loads(bronze.read(path)))


def _receipt(content: Mapping[str, Any]) -> Receipt:
    delivery = from_row({"stage": Stage.LANDED, **content})
    landed = replace(delivery, landed_at=datetime.fromisoformat(content["landed_at"]))
    return Receipt(landed, content.get("bronze_version"), content.get("had_contract"), "stage" in content)


def receipt_paths(bronze: Table) -> list[str]:
    with storage_errors(bronze.name):
        return [entry.path for entry in bronze.folder.walk(RECEIPTS) if entry.path.endswith(".json")]


def landed_receipts(bronze: Table) -> list[Receipt]:
    """Returns the receipts whose commit landed, in the order of their batches."""
    receipts = []
    for path in receipt_paths(bronze):
        try:
            receipts.append(read_receipt(bronze.folder, path))
        except (ValueError, KeyError, TypeError) as error:
            raise LoadError(Code.CFG_STATE, f"The receipt {path} of {bronze.name} is damaged. Restore it.") from error
    landed = (each for each in receipts if each.delivery.number <= (bronze.mark(str(each.delivery.batch_id)) or 0))
    return sorted(landed, key=lambda each: each.delivery.key)


def _write(bronze: Table, delivery: Delivery, content: Mapping[str, Any]) -> None:
    with storage_errors(bronze.name):
        bronze.folder.write(receipt_path(delivery), json.dumps(content, default=str).encode())
