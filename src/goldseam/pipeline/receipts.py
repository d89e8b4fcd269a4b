"""A delivery's receipt: its record, kept beside bronze so that the lake alone can tell its files and position.

It is written before the bronze commit, and counts only once bronze's mark for the batch has reached its number.
"""

import json
from dataclasses import replace
from datetime import datetime

from goldseam.lake.table import storage_errors
from goldseam.state.batches import Delivery, Stage, from_row, to_row
from goldseam.storage.base import Folder

# Delta readers and vacuum pass over folders that start with an underscore.
RECEIPTS = "_goldseam/deliveries"
_IDS = ("table_name", "batch_id", "delivery", "source_name", "run_id", "snapshot_date", "landed_at")
_CONTENT = ("plan", "headers", "zoneless", "parts", "sent_files", "doubts")


def receipt_path(delivery: Delivery) -> str:
    return f"{RECEIPTS}/{delivery.batch_id}_{delivery.number}.json"


def write_receipt(bronze: Folder, delivery: Delivery) -> None:
    row = to_row(delivery)
    content = {"format": 1} | {name: row[name] for name in (*_IDS, *_CONTENT)}
    with storage_errors(f"bronze.{delivery.table_name}"):
        bronze.write(receipt_path(delivery), json.dumps(content, default=str).encode())


def read_receipt(bronze: Folder, path: str) -> Delivery:
    with storage_errors("A delivery's receipt"):
        content = json.loads(bronze.read(path))
    return replace(from_row(content), stage=Stage.LANDED, landed_at=datetime.fromisoformat(content["landed_at"]))
