"""Other tools' standards."""
