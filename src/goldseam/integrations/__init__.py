"""Support for other tools' standards: ODCS and OpenLineage."""
