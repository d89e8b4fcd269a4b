"""Translates Spark's exceptions into Goldseam's, by the class and error condition of each of their causes."""

import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from goldseam.codes import Code, GoldseamError, LoadError
from goldseam.engines.base import Cause, EngineError

MISNAMED_FILE = f"Spark gave a file another name than it had listed ({uuid.uuid4().hex[:8]})"
"""What a scan raises from SQL, which can raise only a text. No row's value can hold its random part."""

# Each holds the endings of class names, and the beginnings of error conditions.
_MEMORY = ("OutOfMemoryError", "UNABLE_TO_ACQUIRE_MEMORY")
_STORAGE = (
    *("IOException", "FileNotFoundException", "AccessDeniedException", "AbfsRestOperationException"),
    *("PATH_NOT_FOUND", "FAILED_READ_FILE.FILE_NOT_EXIST"),
)
_LOST = (
    *("Py4JError", "Py4JNetworkError", "ConnectionRefusedError", "FetchFailedException"),
    *("RETRIES_EXCEEDED", "INVALID_HANDLE", "NO_ACTIVE_SESSION", "UNAVAILABLE"),
)
_NO_CLASS = ("ClassNotFoundException", "UnsupportedFileSystemException")
_SCHEDULER = ("SparkException", "IllegalStateException")

# Spark and Hadoop say these only in words. They are looked for only in classes that never quote a row.
_NO_CONNECTOR = re.compile(r'Class org\.apache\.hadoop\.fs\.(s3a|azurebfs)\.\S+ not found|for scheme:? "?(s3a|abfss)')
_LOST_CLUSTER = re.compile(
    "ExecutorLostFailure|FetchFailed|SparkContext was shut down|stopped SparkContext|Master removed"
    "|masters are unresponsive"
)
# Spark Connect gives the causes of an exception only as its stack trace.
_CAUSED_BY = re.compile(r"^Caused by: ([\w.$]+)(?:: |$)(?:\[([A-Z_.]+)\] )?(.*)", re.M)
# A server that sends none, as 3.5, opens its message with the class and condition: its own, or the failed task's.
_OPENING = re.compile(
    r"(?:\(([\w.$]+)\) )?(?:Job aborted due to stage failure: .*? executor \w+\): ([\w.$]+):? ?)?(?:\[([A-Z_.]+)\])?"
)


@dataclass(frozen=True)
class _Thrown:
    """One exception in a chain of causes."""

    kind: str
    message: str
    condition: str | None = None
    sqlstate: str | None = None

    def is_one_of(self, names: tuple[str, ...]) -> bool:
        return self.kind.endswith(names) or (self.condition or "").startswith(names)

    @property
    def is_about_a_value(self) -> bool:
        """Tells whether it is one of SQL's data exceptions, or comes from `raise_error`."""
        return (self.sqlstate or "").startswith(("22", "P0"))


def translated(error: Exception, is_session_alive: Callable[[], bool]) -> GoldseamError:
    try:
        chain, text = list(_chain(error)), _without_frames(str(error))
    except Exception:
        # Py4J asks the JVM for these, and it may be gone.
        return _lost(type(error).__name__)

    def innermost(names: tuple[str, ...]) -> _Thrown | None:
        return next((each for each in reversed(chain) if each.is_one_of(names)), None)

    is_analysis = any(kind.__name__ == "AnalysisException" for kind in type(error).__mro__)
    if not is_analysis and MISNAMED_FILE in chain[-1].message.partition("\n")[0]:
        return EngineError(Cause.STORAGE, f"{MISNAMED_FILE}.")
    if not is_analysis and any(each.is_about_a_value for each in chain):
        return EngineError(Cause.DATA, text)
    if (thrown := innermost(_NO_CLASS)) and (missing := _NO_CONNECTOR.search(thrown.message)):
        jar = "hadoop-aws" if "s3a" in missing.groups() else "hadoop-azure"
        return LoadError(
            Code.CFG_INVALID,
            f"Spark cannot reach the object store without {jar}. Install it on the cluster, or add to the engine's "
            f"`options`: spark.jars.packages: org.apache.hadoop:{jar}:VERSION, with the Hadoop version of your Spark.",
        )
    if innermost(_MEMORY):
        advice = "Raise `spark.executor.memory` in the engine's `options`, or `spark.driver.memory` for a local master."
        return LoadError(Code.OPS_CRASH, f"Spark ran out of memory. {advice}", text)
    if thrown := innermost(_STORAGE):
        return EngineError(Cause.STORAGE, f"{thrown.kind}: {thrown.message}".partition("\n")[0])
    if is_analysis:
        return EngineError(Cause.SQL, re.split(r" SQLSTATE|; line \d|;\n|\n\s*== SQL|\nJVM", text.strip())[0])
    root = chain[-1]
    if innermost(_LOST) or (root.is_one_of(_SCHEDULER) and _LOST_CLUSTER.search(root.message)):
        return _lost(text)
    # A context that has stopped fails in any way, often with a bare NullPointerException.
    return EngineError(Cause.DATA, text) if is_session_alive() else _lost(text)


def _lost(detail: str) -> LoadError:
    return LoadError(Code.OPS_CRASH, "Spark's driver or its executors were lost; the event log has more.", detail)


def _chain(error: Any) -> Iterator[_Thrown]:
    """Yields the exception and its causes, outermost first."""
    # Py4J's own exceptions hold the JVM's under the first name, and those that PySpark has converted under the second.
    if (java := getattr(error, "java_exception", None) or getattr(error, "_origin", None)) is not None:
        while java is not None:
            fields = (java.getErrorClass(), java.getSqlState()) if "getSqlState" in dir(java) else ()
            yield _Thrown(java.getClass().getName(), java.getMessage() or "", *fields)
            java = java.getCause()
        return
    # Which fields there are depends on PySpark's version. A server's stack trace starts with the name of the class.
    getters = ("getStackTrace", "getCondition", "getSqlState", "getGrpcStatusCode")
    trace, condition, sqlstate, status = (getattr(error, name, lambda: None)() for name in getters)
    own, of_task, stated = opening.groups() if (opening := _OPENING.match(str(error))) else ("", "", "")
    kind = trace.partition("\n")[0] if trace else of_task or own or type(error).__name__
    yield _Thrown(kind, str(error), condition or stated or (status and status.name), sqlstate)
    yield from (_Thrown(kind, message, condition) for kind, condition, message in _CAUSED_BY.findall(trace or ""))


def _without_frames(text: str) -> str:
    return "\n".join(dict.fromkeys(line for line in text.splitlines() if not re.match(r"\s+(?:at |\.\.\. \d)", line)))
