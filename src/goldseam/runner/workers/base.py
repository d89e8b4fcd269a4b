"""The work and the signals that pass between the runner and an executor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from goldseam.codes.outcome import Outcome

if TYPE_CHECKING:
    from goldseam.pipeline.request import TaskRequest


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    folder: Path
    known_codes: frozenset[str]
    variables: Mapping[str, str]


@dataclass(frozen=True)
class FindCommit:
    """A request to find out whether an attempt that was stopped had already published."""

    request: "TaskRequest"


Work: TypeAlias = "TaskRequest | FindCommit | Command"


@dataclass(frozen=True)
class Signal:
    kind: Literal["began", "step", "note", "output", "committing", "done", "died"]
    text: str = ""
    outcomes: tuple[Outcome, ...] = ()


Send = Callable[[Signal], None]


class Executor(Protocol):
    def start(self, work: Work, send: Send, environment: Mapping[str, str]) -> Callable[[], None]:
        """Begins the work and returns what stops it. The last signal is `done` or `died`, also after a stop."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Signals:
    """A task's `Reporter`, which sends each report as a signal."""

    send: Send

    def step(self, doing: str) -> None:
        self.send(Signal("step", doing))

    def note(self, remark: str) -> None:
        self.send(Signal("note", remark))

    def committing(self) -> None:
        self.send(Signal("committing"))
