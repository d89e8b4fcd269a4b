import sys
from pathlib import Path

import floe

FILE, SHAPE = sys.argv[1:]
CSV = 'csv, options: {header: true, separator: ","}'
JSON_LINES = "json, options: {json_mode: ndjson}"

# Floe reads paths relative to its config.
config = Path.cwd() / "orders.yml"
config.write_text(
    Path(__file__).with_name("orders.yml").read_text().replace("FORMAT", JSON_LINES if SHAPE == "json-lines" else CSV)
)
floe.run(str(config), profile_vars={"file": FILE})
