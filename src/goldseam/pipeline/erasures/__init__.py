"""Finds the rows of erased subjects, and keeps them from landing."""
