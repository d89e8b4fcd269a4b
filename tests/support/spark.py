"""Spark for tests: one small session on loopback, and real servers started from PySpark's own jars."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from goldseam.config.common import EngineConfig
from goldseam.runner.workers.commands import kill_tree

_MISSING = "pyspark" if not importlib.util.find_spec("pyspark") else None if shutil.which("java") else "java"
NEEDS_SPARK = [
    pytest.mark.spark,
    pytest.mark.xdist_group("spark"),
    pytest.mark.skipif(bool(_MISSING), reason=f"needs {_MISSING}"),
]
# Runs a test with each engine behind `engine` and `lakehouse`. As `pytestmark`, it does so for a whole suite.
ON_EACH_ENGINE = pytest.mark.parametrize("engine_type", ["duckdb", pytest.param("spark", marks=NEEDS_SPARK)])
# The same, but of a test's other parameters only the first runs on Spark, unless pytest gets `--all-on-spark`.
ONCE_ON_SPARK = pytest.mark.parametrize(
    "engine_type", ["duckdb", pytest.param("spark", marks=[*NEEDS_SPARK, pytest.mark.once_on_spark])]
)
# For a suite about which deliveries count, whose SQL is the same throughout: every third test gets a case on Spark.
SAMPLED_ON_SPARK = pytest.mark.parametrize(
    "engine_type", ["duckdb", pytest.param("spark", marks=[*NEEDS_SPARK, pytest.mark.once_on_spark(every=3)])]
)

HADOOP = Path(__file__).with_name("hadoop")

# For a few rows, compiling a query costs far more than running it.
QUICK_JVM = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=400m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
# Hadoop starts a `chmod` for each file, and this is the quickest way to start one.
_ON_LINUX = "-Djdk.lang.Process.launchMechanism=VFORK -XX:+UseTransparentHugePages" if sys.platform == "linux" else ""
SMALL = {
    "spark.driver.memory": "1g",
    "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Xms1g {_ON_LINUX}",
    "spark.driver.extraClassPath": str(HADOOP),
    # Spark's own, as a borrowed session has it.
    "spark.redaction.regex": "(?i)secret|password|token|access[.]?key",
    "spark.sql.ui.explainMode": "simple",
    # Each sort, join and aggregate clears a page of memory, and each garbage collection goes through the past jobs.
    "spark.buffer.pageSize": "256k",
    "spark.sql.ui.retainedExecutions": "50",
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
LOCAL = EngineConfig(type="spark", master="local[2]", options=SMALL)
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def spark_program(log, port, *arguments, **environment):
    """Runs one of Spark's classes, from when it listens on `port` until the block ends."""
    home = Path(importlib.util.find_spec("pyspark").origin).parent
    command = [str(home / "bin" / ("spark-class.cmd" if os.name == "nt" else "spark-class")), *map(str, arguments)]
    variables = os.environ | LOOPBACK | {"SPARK_HOME": str(home)} | environment
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=variables, cwd=log.parent, stdout=output, stderr=output)
    try:
        wait_for(lambda: _listens(port) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        kill_tree(process.pid)
        process.wait()


def connect_server(session):
    """Serves Spark Connect from a session's JVM until that ends, which spares starting and warming up another."""
    spark, port = session._jvm.org.apache.spark, free_port()
    for name, value in {"address": "127.0.0.1", "port": port}.items():
        spark.SparkEnv.get().conf().set(f"spark.connect.grpc.binding.{name}", str(value))
    spark.sql.connect.service.SparkConnectService.start(session._jsc.sc())
    return f"sc://127.0.0.1:{port}"


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False
