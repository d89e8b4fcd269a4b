"""A caller's token provider, made available to worker processes.

The provider stays in the caller's process. Workers ask it over a private socket or pipe, so a task can outlive a
token, and no token is written to a file.
"""

import errno
import json
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from typing import Any

TokenProvider = Callable[[], Any]
"""Returns an Azure bearer token, or a mapping of storage options."""

_FRESH_SECONDS = 30
_ANSWER_SECONDS = 120


class Tokens:
    """The client of a `TokenServer`. It can be sent to another process on this machine."""

    def __init__(self, address: str, key: bytes) -> None:
        self._address = address
        self._key = key
        self._options: dict[str, str] = {}
        self._asked_at: float | None = None

    def current(self) -> dict[str, str]:
        # The wall clock, since tokens also expire while a machine sleeps.
        if self._asked_at is None or abs(time.time() - self._asked_at) > _FRESH_SECONDS:
            self.renew()
        return self._options

    def renew(self) -> bool:
        """Asks the provider again, and tells whether it gave something new."""
        try:
            with Client(self._address, authkey=self._key) as connection:
                answered = connection.poll(_ANSWER_SECONDS)
                answer = json.loads(connection.recv_bytes()) if answered else "did not answer in time"
        except (OSError, EOFError):
            answer = "is no longer there, since its project was closed"
        if isinstance(answer, str):
            raise PermissionError(errno.EACCES, f"the token provider {answer}")
        before, self._options, self._asked_at = self._options, answer, time.time()
        return bool(answer != before)


class TokenServer:
    """A server that calls the token provider for its clients, on a thread of its own, one call at a time."""

    def __init__(self, provider: TokenProvider) -> None:
        self._provider = provider
        self._key = secrets.token_bytes(32)
        self._listener = Listener(backlog=64, authkey=self._key)
        self._address = str(self._listener.address)
        self._closed = False
        threading.Thread(target=self._serve, name="goldseam-tokens", daemon=True).start()

    def tokens(self) -> Tokens:
        return Tokens(self._address, self._key)

    def close(self) -> None:
        self._closed = True
        # Only a caller wakes the thread that waits for one.
        with suppress(OSError):
            Client(self._address).close()

    def _serve(self) -> None:
        with self._listener:
            while not self._closed:
                with suppress(OSError, EOFError, AuthenticationError), self._listener.accept() as connection:
                    connection.send_bytes(json.dumps(self._answer()).encode())

    def _answer(self) -> dict[str, str] | str:
        """Returns storage options, or what went wrong."""
        try:
            given = self._provider()
        except Exception as error:
            # Its text may quote a secret.
            return f"raised {type(error).__name__}; call it yourself to see why"
        if isinstance(given, Mapping) and given:
            return {str(key): str(value) for key, value in given.items() if value is not None}
        # The Azure SDK's credentials return the token inside an object.
        token = getattr(given, "token", given)
        if isinstance(token, str) and token.strip():
            return {"bearer_token": token.strip()}
        return f"returned neither a token nor a mapping of storage options, but {type(given).__name__}"
