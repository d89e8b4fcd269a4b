"""Spark's exceptions, from the JVM or from a Spark Connect server, as Goldseam's."""

import re

from goldseam.codes.errors import GoldseamError, LoadError
from goldseam.codes.registry import Code
from goldseam.engines.base import Cause, EngineError

IRREGULAR_CSV = "CSV Error in"

# In order. A fault of the data comes early, since its message quotes a value and the value could say anything.
_CAUSES = (
    (Cause.CSV, IRREGULAR_CSV),
    (Cause.DATA, r"SQLSTATE: 22|\[(?:CAST_|DIVIDE_|ARITHMETIC_|NUMERIC_|CANNOT_PARSE_|INVALID_ARRAY_|USER_RAISED_)"),
    (Cause.MEMORY, "OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY"),
    (
        Cause.STORAGE,
        r"PATH_NOT_FOUND|FILE_NOT_EXIST|(?:IO|FileNotFound|AccessDenied|AbfsRestOperation)Exception",
    ),
)
_NO_CONNECTOR = re.compile(r'Class org\.apache\.hadoop\.fs\.(s3a|azurebfs)\.\S+ not found|for scheme:? "?(s3a|abfss)')
_LOST = re.compile(
    r"ExecutorLostFailure|FetchFailed|SparkContext was shut down|stopped SparkContext|Master removed"
    r"|masters are unresponsive|StatusCode\.UNAVAILABLE|RETRIES_EXCEEDED|INVALID_HANDLE|Py4JNetworkError"
    r"|Py4JError|ConnectionRefusedError|NO_ACTIVE_SESSION"
)


def translated(error: Exception) -> GoldseamError:
    text = _words(error)
    cause = next((cause for cause, signs in _CAUSES if re.search(signs, text)), None)
    if cause not in (Cause.CSV, Cause.DATA) and (missing := _NO_CONNECTOR.search(text)):
        jar = "hadoop-aws" if "s3a" in missing.groups() else "hadoop-azure"
        return LoadError(
            Code.CFG_INVALID,
            f"Spark cannot reach the object store without {jar}. Install it on the cluster, or add to the engine's "
            f"`options`: spark.jars.packages: org.apache.hadoop:{jar}:VERSION, with the Hadoop version of your Spark.",
        )
    if cause is not Cause.STORAGE and any(kind.__name__ == "AnalysisException" for kind in type(error).__mro__):
        return EngineError(Cause.SQL, re.split(r" SQLSTATE|; line \d|;\n|\n\s*== SQL|\nJVM", text.strip())[0])
    if cause is None and _LOST.search(f"{type(error).__name__} {text}"):
        return LoadError(Code.OPS_CRASH, "Spark's driver or its executors were lost; the event log has more.", text)
    if cause is Cause.MEMORY:
        advice = "Raise `spark.executor.memory` in the engine's `options`, or `spark.driver.memory` for a local master."
        return LoadError(Code.OPS_CRASH, f"Spark ran out of memory. {advice}", text)
    if cause is Cause.STORAGE:
        # The innermost cause names the file and the fault.
        text = [line for line in text.splitlines() if re.search(dict(_CAUSES)[cause], line)][-1]
    return EngineError(cause or Cause.DATA, text)


def _words(error: Exception) -> str:
    """The messages of the exception and its causes, without their stack frames."""
    try:
        lines = str(error).splitlines()
    except Exception:
        # Py4J asks the JVM for the text, and it may be gone.
        return "Py4JNetworkError"
    return "\n".join(dict.fromkeys(line for line in lines if not re.match(r"\s+(?:at |\.\.\. \d)", line)))
