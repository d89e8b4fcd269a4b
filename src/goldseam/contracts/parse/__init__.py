"""Parses text to typed values in SQL, exactly or not at all."""
