"""What executes tasks: worker processes, or threads for a borrowed Spark session."""
