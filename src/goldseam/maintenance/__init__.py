"""Work on tables outside a run: `maintain` and `adopt`."""
