"""The executors of tasks: worker processes, or threads for a borrowed Spark session."""
