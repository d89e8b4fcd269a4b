"""One run's events, sent in order on a thread that the run can leave behind."""

import queue
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from goldseam.codes.errors import LoadError

T = TypeVar("T")


class NotSentError(Exception):
    """Its text holds neither the server's address nor its reply."""


class Sender(Generic[T]):
    def __init__(
        self,
        connect: Callable[[], AbstractContextManager[Callable[[T], None]]],
        patience_seconds: float,
        on_loss: Callable[[str, str | None], None],
    ) -> None:
        self._connect, self._patience, self._on_loss = connect, patience_seconds, on_loss
        self._waiting: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        self._given = self._sent = 0
        self._trouble: str | None = None
        self._traceback: str | None = None
        self._is_left = False
        self._thread = threading.Thread(target=self._work, name="goldseam-openlineage", daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        self._given += 1
        self._waiting.put(item)

    def finish(self) -> None:
        """Waits no longer than its patience, whatever the server does."""
        self._waiting.put(None)
        self._thread.join(self._patience)
        self._is_left = True
        if lost := self._given - self._sent:
            cause = self._trouble or f"They were still waiting {self._patience:g} s after the run ended."
            self._on_loss(f"{lost:,} of {self._given:,} OpenLineage events were not sent. {cause}", self._traceback)

    def _work(self) -> None:
        try:
            with self._connect() as send:
                while (item := self._waiting.get()) is not None and not self._is_left:
                    try:
                        send(item)
                        self._sent += 1
                    except Exception as error:
                        self._note(error)
        except Exception as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        if isinstance(error, NotSentError | LoadError):
            self._trouble = str(error)
        else:
            self._trouble, self._traceback = f"Preparing one raised {type(error).__name__}.", traceback.format_exc()
