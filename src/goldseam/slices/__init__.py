"""Works out from a model's SQL which slices of its result a change in an input can reach."""
