"""Runs that are canceled before they get far."""

import sys


def canceled_run(house):
    """Runs a job whose only task waits for the file `go`, and cancels it as soon as that has begun."""
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    house.write("jobs/slow.yml", {"tasks": {"wait": {"command": [sys.executable, "-c", wait]}}})
    result = house.project.run("slow", progress=lambda each: each.doing and house.project.cancel(each.task.run_id))
    assert result.code == "OPS-CANCELED-01"
    return result
