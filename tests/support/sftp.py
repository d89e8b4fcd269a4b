"""OpenSSH's own server on loopback, with keys made here, and a user that exists only for that process."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from goldseam.runner.workers.commands import kill_tree
from tests.support.spark import free_port, wait_for

USER = "partner"
PASSWORD = "p@ss w:rd#7"
PASSPHRASE = "open sesame"
LONG_AGO = 1_700_000_000
_HASHED = "$6$goldseam$2DEgGABCRZzRZ1QI4J9th1gbQOTg7o1ica5R9G4CVWJ4AN5RuYc7624kUpX9lQxeHCsA9wOiCh3AmZ6L1Yy5F/"
_SSHD = "/usr/sbin/sshd"
_KEYS = {
    "host_ed25519": ("-t", "ed25519", "-N", ""),
    "host_rsa": ("-t", "rsa", "-b", "1024", "-N", ""),
    "plain": ("-t", "ed25519", "-N", ""),
    "locked": ("-t", "ed25519", "-a", "1", "-N", PASSPHRASE),
    "pem": ("-t", "rsa", "-b", "1024", "-m", "PEM", "-N", PASSPHRASE),
    "pkcs8": ("-t", "ecdsa", "-m", "PKCS8", "-N", ""),
    "stranger": ("-t", "ed25519", "-N", ""),
}


@dataclass(frozen=True)
class Sshd:
    folder: Path
    port: int

    def public(self, key):
        return (self.folder / f"{key}.pub").read_text().strip()

    def fingerprint(self, key):
        return subprocess.check_output(["ssh-keygen", "-lf", self.folder / f"{key}.pub"], text=True).split()[1]

    def logged(self, words):
        return (self.folder / "log").read_text().count(words)


@dataclass(frozen=True)
class Outbox:
    """A folder on the server."""

    server: Sshd
    folder: Path

    def put(self, name, content="id,v\n1,10\n", at=LONG_AGO):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if at:
            os.utime(file, (at, at))
        return file

    def url(self, sign_in=USER, port=None):
        return f"sftp://{sign_in}@127.0.0.1:{port or self.server.port}{self.folder}"

    @property
    def options(self):
        keys = self.server.folder
        return {"host_key": self.server.public("host_ed25519"), "private_key_file": str(keys / "plain")}


@pytest.fixture(scope="session")
def sshd():
    wrappers = glob.glob("/usr/lib/*/libnss_wrapper.so")
    if not (os.path.exists(_SSHD) and wrappers):
        pytest.skip("needs openssh-server and libnss-wrapper")
    # Root may read everything, so the server must be somebody else's.
    uid, gid = (os.getuid(), os.getgid()) if os.getuid() else (65534, 65534)
    with tempfile.TemporaryDirectory(prefix="sshd-") as name:
        server = Sshd(folder := Path(name), free_port())
        for key, arguments in _KEYS.items():
            subprocess.run(["ssh-keygen", "-q", "-C", "test", "-f", folder / key, *arguments], check=True)
        files = {
            "authorized": "\n".join(map(server.public, ("plain", "locked", "pem", "pkcs8"))),
            "passwd": f"{USER}:{_HASHED}:{uid}:{gid}::{folder}:/bin/sh\n",
            "group": f"{USER}:x:{gid}:\n",
            "config": f"""
                ListenAddress 127.0.0.1:{server.port}
                HostKey {folder}/host_ed25519
                HostKey {folder}/host_rsa
                AuthorizedKeysFile {folder}/authorized
                PidFile none
                StrictModes no
                LogLevel VERBOSE
                DisableForwarding yes
                Subsystem sftp internal-sftp
                ForceCommand internal-sftp -R
                """,
        }
        for file, text in files.items():
            (folder / file).write_text(text)
        for path in (folder, *folder.iterdir()):
            os.chown(path, uid, gid)
        variables = {"LD_PRELOAD": wrappers[0]} | {
            f"NSS_WRAPPER_{n.upper()}": f"{folder}/{n}" for n in ("passwd", "group")
        }
        as_user = {} if os.getuid() else {"user": uid, "group": gid, "extra_groups": []}
        with (folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [_SSHD, "-D", "-e", "-f", folder / "config"], env=variables, stderr=log, **as_user
            )
        try:
            wait_for(lambda: server.logged("Server listening") or process.poll() is not None)
            assert process.poll() is None, (folder / "log").read_text()
            yield server
        finally:
            kill_tree(process.pid)
            process.wait()


@pytest.fixture
def outbox(sshd, tmp_path, monkeypatch):
    """A fresh folder on the server. The developer's own keys and known hosts stay out of reach."""
    (tmp_path / "home" / ".ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    folder = Path(tempfile.mkdtemp(dir=sshd.folder))
    folder.chmod(0o755)
    yield Outbox(sshd, folder)
    shutil.rmtree(folder)


@contextmanager
def faulty_line(port, after, fault):
    """Yields a port that leads to `port`. Once a connection has brought `after` bytes, `fault(client)` is called.

    The connection goes on only if that returns true.
    """
    sockets = [listener := socket.create_server(("127.0.0.1", 0))]

    def carry(source, target, left):
        with suppress(OSError):
            while content := source.recv(65536):
                if 0 <= left < len(content) and not fault(target):
                    return
                left -= len(content)
                target.sendall(content)

    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                sockets.extend([client, server := socket.create_connection(("127.0.0.1", port))])
                for arguments in ((client, server, -1), (server, client, after)):
                    threading.Thread(target=carry, args=arguments, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield listener.getsockname()[1]
    finally:
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
