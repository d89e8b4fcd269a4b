"""Takes apart the full names of tables, `SCHEMA.TABLE`, and of tasks, `LOAD.entity` or `gold.MODEL`."""


def schema_of(table: str) -> str:
    return table.partition(".")[0]


def without_schema(table: str) -> str:
    return table.partition(".")[2]


def load_of(task: str) -> str:
    """Returns the key of an entity's load. A model or a command stands for itself."""
    load = task.partition(".")[0]
    return task if load == "gold" else load


def model_task(written: str) -> str:
    """Returns the task of a model, as a job's step may spell it."""
    return f"gold.{written.removeprefix('gold.').lower().replace('-', '_')}"
