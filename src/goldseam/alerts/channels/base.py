"""One attempt at sending a message: bounded in time, and silent about the channel's secrets."""

import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from goldseam.codes.errors import GoldseamError


class DeliveryError(GoldseamError):
    """One failed attempt.

    `reason` is stored and shown, so it never quotes a channel's settings, a library's error or a server's reply:
    any of them can hold the secret. `permanent` says that trying again will not help. `retry_after` is the wait,
    in seconds, that the service asked for.
    """

    def __init__(self, reason: str, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(reason, permanent, retry_after)
        self.reason = reason
        self.permanent = permanent
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.reason


# These log URLs, hosts or replies. A filter sees only its own logger's records, so each is named.
_TELLING_LOGGERS = (
    "httpx",
    "httpcore.connection",
    "httpcore.http11",
    "httpcore.proxy",
    "httpcore.socks",
    "apprise",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.util.retry",
)


class Attempt(threading.Thread):
    """Runs a delivery on a thread that can be given up.

    A socket's timeout bounds each read, not their sum, and does not cover the name lookup at all.
    """

    def __init__(self, deliver: Callable[["Attempt"], None], timeout_seconds: float) -> None:
        super().__init__(name="goldseam-delivery", daemon=True)
        self.timeout_seconds = timeout_seconds
        self.withheld_logs: list[logging.LogRecord] = []
        self.consequence = ""
        """What a failure from now on leaves behind; it is added to the reason."""
        self._deliver = deliver
        self._failure: DeliveryError | None = None
        self._sockets: list[socket.socket] = []
        self._over = False
        self._guard = threading.Lock()

    def make(self) -> None:
        for name in _TELLING_LOGGERS:
            logging.getLogger(name).addFilter(_withhold)
        self.start()
        try:
            self.join(self.timeout_seconds)
            failure = self._timed_out() if self.is_alive() else self._failure
        finally:
            self._hang_up()
        if failure:
            # A new exception, so that nothing which a library raised is chained to it.
            raise DeliveryError(failure.reason + self.consequence, failure.permanent, failure.retry_after)

    def run(self) -> None:
        try:
            self._deliver(self)
        except Exception as error:
            self._failure = self._explain(error)

    def watch(self, connection: socket.socket) -> None:
        """Has a new connection cut when time is up, so that nothing arrives after its failure was reported."""
        with self._guard:
            if self._over:
                connection.close()
                raise TimeoutError
            # A copy, since starting TLS takes the descriptor away from the original.
            self._sockets.append(connection.dup())

    def _hang_up(self) -> None:
        with self._guard:
            self._over = True
        for connection in self._sockets:
            with connection, suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _timed_out(self) -> DeliveryError:
        return DeliveryError(f"no answer within {self.timeout_seconds:g} s")

    def _explain(self, error: Exception) -> DeliveryError:
        for cause in _causes(error):
            match cause:
                case DeliveryError():
                    return cause
                case TimeoutError():
                    return self._timed_out()
                case ssl.SSLCertVerificationError():
                    return DeliveryError("the server's certificate is untrusted, expired or for another host", True)
                case ssl.SSLError():
                    return DeliveryError("the TLS connection failed; check the scheme and the port")
                case socket.gaierror():
                    return DeliveryError("the host name was not found")
                case ConnectionRefusedError():
                    return DeliveryError("the connection was refused")
        return DeliveryError(f"the connection failed ({type(error).__name__})")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _withhold(record: logging.LogRecord) -> bool:
    thread = threading.current_thread()
    if isinstance(thread, Attempt):
        thread.withheld_logs.append(record)
        return False
    return True
