"""Each engine's spelling of the SQL primitives, for the engines and the translation between them."""
