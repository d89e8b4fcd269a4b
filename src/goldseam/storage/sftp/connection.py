"""One connection to an SFTP server: opened at first need, and failing with errors that are safe to show."""

import errno
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import paramiko

from goldseam.codes import Code, LoadError
from goldseam.storage.sftp.address import SftpAddress
from goldseam.storage.sftp.client import Client
from goldseam.storage.sftp.keys import TrustedKeys, private_key
from goldseam.storage.sftp.options import SftpOptions

T = TypeVar("T")

_FAULTS = (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError)
_KEEPALIVE_SECONDS = 30

# Without a handler, each failure that is raised here would also print a traceback.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Unattended(paramiko.Transport):
    def auth_interactive_dumb(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuses a second factor, which paramiko would ask for on the terminal."""
        raise paramiko.AuthenticationException


class Connection:
    def __init__(self, address: SftpAddress, options: SftpOptions, root: Path) -> None:
        """Relative paths in `options` start at `root`."""
        self._address, self._options, self._root = address, options, root
        self._ssh = paramiko.SSHClient()
        self._client: Client | None = None
        self._refusal: Exception | None = None
        self._one_at_a_time = threading.Lock()

    def ask(self, request: Callable[[Client], T]) -> T:
        """Makes a request. If it finds the connection dropped, as an idle one may be, it connects once more."""
        with self._one_at_a_time:
            if self._client:
                with suppress(ConnectionResetError):
                    return self._ask(request, self._client)
            return self._ask(request, self._connected())

    def close(self) -> None:
        self._client = None
        self._ssh.close()

    def _ask(self, request: Callable[[Client], T], client: Client) -> T:
        try:
            return request(client)
        except TimeoutError:
            self.close()
            self._refusal = OSError(errno.EIO, f"the server was silent for {self._options.read_timeout}")
            raise self._refusal from None
        except _FAULTS as error:
            if not isinstance(error, OSError) or client.sock.closed or not self._is_open():
                self.close()
                raise ConnectionResetError(errno.ECONNRESET, "the connection to the server was lost") from None
            if isinstance(error, PermissionError) and not error.filename:
                raise PermissionError(errno.EACCES, "the server does not let this user read it") from None
            if error.errno:
                raise
            raise OSError(errno.EIO, f"the server answered {str(error)[:100]!r}") from None

    def _is_open(self) -> bool:
        transport = self._ssh.get_transport()
        return transport is not None and transport.is_active()

    def _connected(self) -> Client:
        """Signs in. After a failure it does not try again, since a few wrong passwords lock an account."""
        if self._refusal:
            raise self._refusal
        try:
            self._client = self._sign_in()
        except (LoadError, OSError) as error:
            self.close()
            self._refusal = error
            raise
        return self._client

    def _sign_in(self) -> Client:
        address, options = self._address, self._options
        user, password = address.user or options.username, address.password or options.password
        if not user:
            raise LoadError(Code.CFG_INVALID, f"No user is named for {address}. Write sftp://USER@{address.server}/….")
        trusted, key = TrustedKeys(address, options, self._root), private_key(options, self._root)
        self._ssh.set_missing_host_key_policy(trusted)

        def transport(*arguments: Any, **keywords: Any) -> paramiko.Transport:
            made = _Unattended(*arguments, **keywords)
            security = made.get_security_options()
            security.key_types = sorted(security.key_types, key=trusted.knows_type, reverse=True)
            made.set_keepalive(_KEEPALIVE_SECONDS)
            return made

        # Some steps have no timeout of their own.
        limit, is_late = options.seconds("connect_timeout"), threading.Event()
        deadline = threading.Timer(limit, lambda: (is_late.set(), self._ssh.close()))  # type: ignore[func-returns-value]
        deadline.start()
        try:
            line = socket.create_connection((address.host, address.port), limit)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._ssh.connect(
                address.host,
                address.port,
                user,
                password or None,
                key,
                sock=line,
                allow_agent=not (password or key),
                look_for_keys=not (password or key),
                passphrase=options.passphrase or None,
                transport_factory=transport,
                **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), 2 * limit),  # type: ignore[arg-type]
            )
            opened = self._ssh.get_transport()
            if not (client := opened and Client.from_transport(opened)):
                raise EOFError
        except (*_FAULTS, ValueError) as error:
            if is_late.is_set() or isinstance(error, TimeoutError):
                raise OSError(errno.EIO, f"the server did not answer within {options.connect_timeout}") from None
            if trusted.has_verified and (opened := self._ssh.get_transport()) and opened.is_active():
                raise self._denied(user, bool(password), bool(key), opened.is_authenticated()) from None
            raise OSError(errno.EIO, _why_unreachable(error)) from None
        finally:
            deadline.cancel()
        assert isinstance(client, Client)
        client.sock.settimeout(options.seconds("read_timeout"))
        return client

    def _denied(self, user: str, has_password: bool, has_key: bool, is_signed_in: bool) -> LoadError:
        sent = " and ".join(["private key"] * has_key + ["password"] * has_password)
        if is_signed_in:
            fault = f"let {user} sign in, but gives that user no SFTP"
        elif sent:
            fault = f"did not let {user} sign in with the {sent}"
        else:
            fault = f"did not let {user} sign in. Set `password` or `private_key_file` in `storage_options`"
        return LoadError(Code.RAW_DENIED, f"{self._address.server} {fault}.")


def _why_unreachable(error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        return "the server's host name is not known"
    if isinstance(error, ConnectionRefusedError):
        return "the server refused the connection"
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return "the server offers only ciphers or keys that are no longer safe"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return "the server closed the connection, or does not speak SSH"
