"""Values that read like an engine's own complaints, and a model that fails on them."""

MISLEADING = (
    "Disk IO Error",
    "gzip",
    "CSV Error in x",
    "Out of Memory Error",
    "OutOfMemoryError",
    "ExecutorLostFailure",
    "x\nCaused by: java.io.IOException: y",
)


def failure_of_cast(lakehouse, project, value):
    """Returns the code and the message of a model that casts `value` to a number."""
    lakehouse.write(
        "models/m.yml", {"sql": f"SELECT CAST(v AS INT) AS n FROM bronze.t WHERE v = '{value}'", "retries": 0}
    )
    [task] = project.run("gold.m").tasks
    return task.code, task.message


def land_misleading_values(lakehouse):
    lakehouse.entity({"columns": {"v": "string"}})
    lakehouse.write("landing/t/2026-01-01.csv", "".join(f'"{value}"\n' for value in ("v", "abc", *MISLEADING)))
    assert lakehouse.run(1).status == "OK"
