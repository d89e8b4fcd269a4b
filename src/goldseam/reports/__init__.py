"""Read models for the command line and the console: status, runs, tables, incidents and on-call."""
