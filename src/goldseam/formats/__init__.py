"""Bytes to rows: a reader for each file format."""
