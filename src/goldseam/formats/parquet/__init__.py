"""The Parquet format, and the treatment of its ancient dates."""
