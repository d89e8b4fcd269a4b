"""Validation, deployment and audit of a project's config, and endorsement of its tables."""
