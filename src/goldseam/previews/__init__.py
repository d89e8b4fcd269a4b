"""`test`, `plan` and `verify`: they build in scratch, and change neither the lake nor the state store."""
