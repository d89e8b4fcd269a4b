"""The control totals that a sender states, in a control file or a trailer."""
