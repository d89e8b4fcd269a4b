"""`erase`: removes a subject's rows, and then their bytes."""
