"""The formats of change feeds: what each says of a row's operation and order."""
