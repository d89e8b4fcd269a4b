"""Finds the tables in files, how each is read, and its contract."""
