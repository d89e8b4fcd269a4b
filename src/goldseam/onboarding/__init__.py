"""A first project: `init`, `demo`, and drafts of loads from samples."""
