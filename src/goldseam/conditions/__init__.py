"""Each table's condition, worked out from the batches that it lacks, its inputs, its config and its freshness."""
