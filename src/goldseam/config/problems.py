"""The problems found in a project's files, each with its line and level."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from goldseam.codes import Code, UsageError


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    """Fails `validate --strict` only."""
    NOTE = "note"
    """Worth knowing, such as an unset variable, but it never fails `validate`."""


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    message: str
    level: Level = Level.ERROR

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class ConfigError(UsageError):
    """The project's files are wrong. `problems` lists every fault found."""

    code = Code.CFG_INVALID

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(tuple(problems))
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
