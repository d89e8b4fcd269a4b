"""Translation of a project's own SQL, from the dialect that it is written in to an engine's."""
