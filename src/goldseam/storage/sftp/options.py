"""The `storage_options` of an SFTP root."""

import errno
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields

from goldseam.codes import suggestion
from goldseam.config.durations import parse_duration

_HOST_KEY = re.compile(r"(?:((?:ssh|ecdsa)-\S+)\s+)?(SHA256:[A-Za-z0-9+/]{43}|AAAA[A-Za-z0-9+/]{40,}=*)")


@dataclass(frozen=True, repr=False)
class SftpOptions:
    username: str = ""
    password: str = ""
    private_key: str = ""
    private_key_file: str = ""
    passphrase: str = ""
    host_key: str = ""
    known_hosts: str = ""
    connect_timeout: str = "20s"
    read_timeout: str = "60s"

    @property
    def host_keys(self) -> list[tuple[str, str]]:
        """Returns each key or fingerprint in `host_key`, after its type where that is given."""
        return _HOST_KEY.findall(self.host_key)

    def seconds(self, name: str) -> float:
        try:
            if seconds := parse_duration(getattr(self, name)).total_seconds():
                return seconds
        except ValueError:
            pass
        raise OSError(errno.EINVAL, f"`{name}` must be a time, such as 30s")


NAMES = frozenset(each.name for each in fields(SftpOptions))


def sftp_options(own: Mapping[str, str] | None, of_project: Mapping[str, str]) -> SftpOptions:
    """Returns a connection's own options, or those of the project's that are about SFTP."""
    given = {name: of_project[name] for name in NAMES if name in of_project} if own is None else own
    for name in sorted(given.keys() - NAMES):
        hint = suggestion(name, sorted(NAMES)) or f" SFTP takes {', '.join(sorted(NAMES))}"
        raise OSError(errno.EINVAL, f"`storage_options` has the unknown key {name}.{hint}".rstrip("."))
    options = SftpOptions(**{name: value for name, value in given.items() if value})
    if options.host_key and not options.host_keys:
        forms = "a fingerprint (SHA256:…) or a public key (ssh-ed25519 AAAA…)"
        raise OSError(errno.EINVAL, f"`host_key` must be {forms}; host keys are always verified")
    if options.private_key and options.private_key_file:
        raise OSError(errno.EINVAL, "`private_key` and `private_key_file` are both set; keep one")
    for name in ("connect_timeout", "read_timeout"):
        options.seconds(name)
    return options
