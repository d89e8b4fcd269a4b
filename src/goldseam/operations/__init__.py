"""What an operator does by hand: start, repair and cancel runs, release locks, reset cursors."""
