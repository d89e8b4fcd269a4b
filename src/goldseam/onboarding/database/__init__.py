"""Drafts a load from a database's declarations, and compares an existing one with them."""
