"""One try at sending a message: bounded in time, and silent about the channel's secrets."""

import socket
import ssl
from collections.abc import Callable, Iterator

from goldseam.codes import GoldseamError
from goldseam.http import TimedCall


class SendError(GoldseamError):
    """A message was not sent.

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


class Sending(TimedCall[None]):
    """One try at sending a message, as a channel's `send` sees it."""

    def __init__(self, send: Callable[["Sending"], None], timeout_seconds: float) -> None:
        super().__init__(lambda: send(self), timeout_seconds)
        self.consequence = ""
        """What a failure from now on leaves behind; it is added to the reason."""

    def complete(self) -> None:
        """Sends the message. Every failure is raised as a `SendError`."""
        try:
            return self.result()
        except Exception as error:
            failure = self._explain(error)
        # A new exception, so that nothing which a library raised is chained to it.
        raise SendError(failure.reason + self.consequence, failure.permanent, failure.retry_after)

    def _explain(self, error: Exception) -> SendError:
        for cause in _causes(error):
            match cause:
                case SendError():
                    return cause
                case TimeoutError():
                    return SendError(f"no answer within {self.timeout_seconds:g} s")
                case ssl.SSLCertVerificationError():
                    return SendError("the server's certificate is untrusted, expired or for another host", True)
                case ssl.SSLError():
                    return SendError("the TLS connection failed; check the scheme and the port")
                case socket.gaierror():
                    return SendError("the host name was not found")
                case ConnectionRefusedError():
                    return SendError("the connection was refused")
        return SendError(f"the connection failed ({type(error).__name__})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
