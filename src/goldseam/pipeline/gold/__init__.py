"""Builds a gold table from its model: whole or by slices, and judged before the commit."""
