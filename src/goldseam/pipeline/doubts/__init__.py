"""What may make a loaded batch wrong. Each module prevents one kind where it can, and otherwise doubts it."""
