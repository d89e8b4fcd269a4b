"""Load data into a Delta lakehouse from YAML files, and know what to do when a load breaks."""

from goldseam.exports import exported as __getattr__  # noqa: F401
