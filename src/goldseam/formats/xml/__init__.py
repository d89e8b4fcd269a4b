"""XML documents, with a row for each repeated element."""
