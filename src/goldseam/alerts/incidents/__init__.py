"""Incidents: how failures and findings open them, and how they move with time."""
