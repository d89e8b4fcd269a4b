"""The `python` source: a function of the project's own."""
