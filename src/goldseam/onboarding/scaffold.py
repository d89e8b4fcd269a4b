"""The `init` command: writes a new project that runs as it is."""

import json
from collections.abc import Mapping
from pathlib import Path

from goldseam.codes import UsageError
from goldseam.config.json_schema import json_schema
from goldseam.config.reader import SETTINGS_FILES

_SCHEMA_FILE = "goldseam.schema.json"

_SETTINGS = """\
template_version: "1.1"
lake: lake              # a folder, s3://... or abfss://...
timezone: UTC           # of "today", schedules and quiet hours

# Who answers for what, and how to reach them. `goldseam validate --strict` asks for these.
# roles: {admin: data-team}
# owners:
#   data-team: {urgent: [team-chat], digest: [team-chat]}
# channels:
#   team-chat: {type: slack, url: "${SLACK_URL}"}
"""

_LOAD = """\
domain: Sales
source: Shop
connection: {type: files, root: landing}
entities:
  orders:
    path: orders.csv    # for a file a day: "orders/{date}.csv"
    contract:
      key: [order_id]
      columns:
        order_id: long
        order_date: {type: date, required: true}
        currency: {type: string, allowed: [EUR, USD, GBP]}
        amount: {type: "decimal(12,2)", min: 0}
"""

_ORDERS = """\
order_id,order_date,currency,amount
1,2026-01-05,EUR,19.90
2,2026-01-05,USD,250.00
3,2026-01-06,GBP,7.25
"""

_EXAMPLE = {"loads/Sales_Shop.yml": _LOAD, "landing/orders.csv": _ORDERS}


def init(folder: str | Path = ".", sample: str | Path | None = None) -> list[Path]:
    """Scaffolds a project, or adds a load drafted from `sample` to one. Returns the files written; overwrites none."""
    folder = Path(folder)
    is_project = any((folder / name).exists() for name in SETTINGS_FILES)
    if is_project and sample is None:
        raise UsageError(f"{folder} is a project already. To add a load to it, run: goldseam init --from FILE")
    files = _EXAMPLE
    if sample is not None:
        from goldseam.onboarding.draft import draft_files

        files = draft_files(folder, Path(sample))
    return write_project(folder, files if is_project else {"goldseam.yml": _SETTINGS, **files})


def write_project(folder: Path, files: Mapping[str, str]) -> list[Path]:
    if taken := [name for name in files if (folder / name).exists()]:
        raise UsageError(f"{folder / taken[0]} exists already, and nothing is overwritten.")
    extras = {
        _SCHEMA_FILE: json.dumps(json_schema(), indent=1) + "\n",
        ".gitignore": ".env\n.goldseam/\nlake/\ndeployed/\n",
    }
    written = {**files, **{name: text for name, text in extras.items() if not (folder / name).exists()}}
    try:
        for name, text in written.items():
            if name.endswith(".yml"):
                text = f"# yaml-language-server: $schema={'../' * name.count('/')}{_SCHEMA_FILE}\n{text}"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}.") from error
    return [folder / name for name in written]
