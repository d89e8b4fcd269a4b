"""The scheduler: pure decisions on what is due and why, and the loop that starts it."""
