"""Parses the URL of a folder on an SFTP server."""

import errno
import posixpath
import re
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

_SCHEME = "sftp://"
# A password from a variable is seldom escaped, so it runs to the last `@`. A user's name may be an e-mail address.
_SIGN_IN = re.compile(r"([^/:@]*):(.*)@|([^/:]*)(?::([^/]*))?@", re.S)
_PLACE = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?(/.*)?", re.I)


@dataclass(frozen=True)
class SftpAddress:
    """A URL `sftp://[user[:password]@]host[:port]/path`. The path is taken as written, and `/~` is the home folder."""

    host: str
    port: int
    path: str
    user: str = ""
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        """Returns the URL without its password."""
        return f"{_SCHEME}{self.user}{'@' if self.user else ''}{self.server}{self.path}".rstrip("/")

    @property
    def server(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == 22 else f"{host}:{self.port}"

    def child(self, path: str) -> "SftpAddress":
        """Returns the address of a path below this one. A path that begins with `/` is below it too."""
        home, below = ("/~/", self.path[3:]) if f"{self.path}/".startswith("/~/") else ("/", self.path)
        joined = posixpath.normpath(f"./{below}/{path}")
        return replace(self, path=(home + ("" if joined == "." else joined)).rstrip("/") or "/")

    @property
    def on_server(self) -> str:
        """Returns the path as the server takes it, where a relative one starts at the home folder."""
        return f".{self.path[2:]}" if f"{self.path}/".startswith("/~/") else self.path


def is_sftp(location: str) -> bool:
    return location.lower().startswith(_SCHEME)


def parse_sftp(url: str) -> SftpAddress:
    """Returns what an SFTP URL names. No message repeats the URL, which may hold a password."""
    rest = url[len(_SCHEME) :]
    sign_in = _SIGN_IN.match(rest)
    user, password = (sign_in[1] or sign_in[3] or "", sign_in[2] or sign_in[4] or "") if sign_in else ("", "")
    if re.search("@.*/", password, re.S):
        cure = "write `@` in it as %40, or move it to `password` in `storage_options`"
        raise OSError(errno.EINVAL, f"it is not clear where the URL's password ends; {cure}")
    place = _PLACE.fullmatch(rest[sign_in.end() if sign_in else 0 :])
    if not place or not 0 < int(place[2] or 22) < 2**16:
        raise OSError(errno.EINVAL, "write the URL as sftp://USER@HOST/path or sftp://USER@HOST:PORT/path")
    if re.search(r"\?.*=", place[3] or ""):
        raise OSError(errno.EINVAL, "options belong in `storage_options`, not in the URL")
    host = place[1].strip("[]").lower()
    return SftpAddress(host, int(place[2] or 22), place[3] or "/", unquote(user), unquote(password)).child("")


def without_password(location: str) -> str:
    """Returns a location as messages and records may have it."""
    try:
        return str(parse_sftp(location)) if is_sftp(location) else location
    except OSError:
        return f"{_SCHEME}…"
