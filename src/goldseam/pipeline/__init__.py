"""The way of a batch: from a source to bronze, quarantine and silver, and from there to gold."""
