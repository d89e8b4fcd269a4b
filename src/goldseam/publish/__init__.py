"""Write modes: how accepted rows become a table's rows."""
