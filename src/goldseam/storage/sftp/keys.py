"""Which host keys are trusted, and the private key to sign in with."""

import base64
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import paramiko

from goldseam.codes import Code, LoadError
from goldseam.storage.sftp.address import SftpAddress
from goldseam.storage.sftp.options import SftpOptions

_USERS_KNOWN_HOSTS = "~/.ssh/known_hosts"
_KNOWN_HOST = re.compile(r"^[ \t]*(@revoked[ \t]+)?([^#@\s]\S*)[ \t]+(\S+)[ \t]+(AAAA\S+)", re.M)


class TrustedKeys(paramiko.MissingHostKeyPolicy):
    """Judges every host key, since paramiko is told of none. Its own reader refuses patterns and `@revoked`."""

    def __init__(self, address: SftpAddress, options: SftpOptions, root: Path) -> None:
        self._server = address.server
        self._trusted, self._revoked = options.host_keys, set()
        places = ["`host_key`"] if options.host_key else []
        if file := options.known_hosts or ("" if options.host_key else _USERS_KNOWN_HOSTS):
            places.append(file)
            is_there = options.known_hosts or Path(file).expanduser().exists()
            for revoked, kind, key in _entries_of(address, _text(root, file, "known_hosts") if is_there else ""):
                self._revoked.add(key) if revoked else self._trusted.append((kind, key))
        self._places = " or ".join(places)
        self.has_verified = False

    def knows_type(self, algorithm: str) -> bool:
        """Tells whether to ask for this algorithm first. A server has a key of each type, and shows only one."""
        return any(kind == re.sub("^rsa-sha2-[0-9]+$", "ssh-rsa", algorithm) for kind, _ in self._trusted)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        fingerprint = "SHA256:" + base64.b64encode(hashlib.sha256(key.asbytes()).digest()).decode().rstrip("=")
        shown = f"{key.get_name()} {fingerprint}"
        setting = f'set `host_key: "{shown}"` in the connection\'s `storage_options`'
        if key.get_base64() in self._revoked:
            fault = f"{shown}, is revoked in {self._places}. Ask the server's owner for a new one"
        elif any(each in (fingerprint, key.get_base64()) for _, each in self._trusted):
            self.has_verified = True
            return
        elif self._trusted:
            fault = (
                f"{shown}, is not the one in {self._places}. It has changed, or another machine is answering. "
                f"Only if the server's owner confirms this fingerprint, {setting}"
            )
        else:
            fault = f"{shown}, is not in {self._places}. Check this fingerprint with the server's owner, then {setting}"
        raise LoadError(Code.RAW_DENIED, f"The host key of {self._server}, {fault}. No credentials were sent.")


def _entries_of(address: SftpAddress, known_hosts: str) -> Iterator[tuple[str, str, str]]:
    """Yields the marker, type and key of each line that is about this server."""
    name = address.host if address.port == 22 else f"[{address.host}]:{address.port}"
    for revoked, hosts, kind, key in _KNOWN_HOST.findall(known_hosts):
        fitting = [each for each in hosts.split(",") if _fits(name, each.removeprefix("!"))]
        if fitting and not any(each.startswith("!") for each in fitting):
            yield revoked, kind, key


def _fits(name: str, pattern: str) -> bool:
    if not pattern.startswith("|1|"):
        return fnmatchcase(name, pattern.lower().replace("[", "[[]"))
    with suppress(ValueError, AssertionError):
        return paramiko.HostKeys.hash_host(name, pattern) == pattern
    return False


def private_key(options: SftpOptions, root: Path) -> paramiko.PKey | None:
    if not (options.private_key or options.private_key_file):
        return None
    name = "private_key" if options.private_key else "private_key_file"
    # A variable often holds line breaks as `\n`.
    text = (options.private_key or _text(root, options.private_key_file, name)).replace("\\n", "\n").strip()
    if "PRIVATE KEY-----" not in text:
        advice = "For a path, use `private_key_file`." if options.private_key else "Convert a PuTTY key with puttygen."
        raise LoadError(Code.CFG_INVALID, f"`{name}` holds no private key in OpenSSH's or PEM format. {advice}")
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as forms

    load = forms.load_ssh_private_key if "OPENSSH PRIVATE" in text else forms.load_pem_private_key
    try:
        key = load(text.encode(), options.passphrase.encode() or None)
        # Paramiko reads no PKCS #8, and must be told the type.
        plain = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()).decode()
        kind = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).split()[0].decode()
        kinds: dict[str, type[paramiko.PKey]] = {"ssh-rsa": paramiko.RSAKey, "ssh-ed25519": paramiko.Ed25519Key}
        return kinds.get(kind, paramiko.ECDSAKey).from_private_key(io.StringIO(plain))
    except (ValueError, TypeError, UnsupportedAlgorithm, paramiko.SSHException):
        cause = "`passphrase` is wrong or not needed" if options.passphrase else "it needs a `passphrase`"
        message = f"The key in `{name}` cannot be read: {cause}, or it is no whole RSA, ECDSA or Ed25519 key."
        raise LoadError(Code.CFG_INVALID, message) from None


def _text(root: Path, file: str, option: str) -> str:
    try:
        return (root / Path(file).expanduser()).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        # It may be a key's text in the wrong option.
        shown = "" if "PRIVATE KEY" in file else f" {file}"
        raise LoadError(Code.CFG_INVALID, f"The `{option}` file{shown} cannot be read: {error.strerror}.") from None
