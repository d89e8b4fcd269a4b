"""The log on standard error: sentences, or with `--log-format json` one object on each line."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum

from goldseam.cli.output import printable


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class _StderrHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.form = LogFormat.TEXT

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING and record.name.partition(".")[0] != _logger.name:
            return
        try:
            if self.form is LogFormat.JSON:
                sys.stderr.write(json.dumps(self._fields(record)) + "\n")
            # As text, runs are shown on standard output.
            elif record.name != "goldseam.runs":
                sys.stderr.write(printable(self.format(record)) + "\n")
        except OSError:
            self.handleError(record)

    def _fields(self, record: logging.LogRecord) -> dict[str, object]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        general = {"time": time, "level": record.levelname.lower(), "event": "message", "message": self.format(record)}
        return {**general, **getattr(record, "fields", {})}


_handler = _StderrHandler()
_logger = logging.getLogger("goldseam")


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    level, last_resort, propagates = _logger.level, logging.lastResort, _logger.propagate
    _logger.addHandler(_handler)
    _logger.propagate = False
    try:
        yield
    finally:
        if is_json():
            logging.captureWarnings(False)
        for logger in (_logger, logging.getLogger("py.warnings")):
            logger.removeHandler(_handler)
        _logger.setLevel(level)
        _logger.propagate, logging.lastResort, _handler.form = propagates, last_resort, LogFormat.TEXT


def choose(form: LogFormat) -> None:
    _handler.form = form
    if is_json():
        _logger.setLevel(logging.INFO)
        # Of the libraries' records, just those that would have been printed: the rest may hold URLs.
        logging.lastResort = _handler
        logging.captureWarnings(True)
        logging.getLogger("py.warnings").addHandler(_handler)


def is_json() -> bool:
    return _handler.form is LogFormat.JSON


def log(level: int, message: str, **fields: object) -> None:
    _logger.log(level, "%s", message, extra={"fields": fields})
