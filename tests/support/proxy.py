"""nginx on loopback, ending TLS in front of a console as the manual sets it up."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.receivers import HOST, self_signed

_MANUAL = Path(__file__).parents[2] / "docs" / "console.md"
_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; {folders}
  server {{ listen {host}:{port} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem; {location} }}
}}
"""


@contextmanager
def tls_proxy(folder, name, upstream):
    """Gives the public address, under a host name that the browser resolves to loopback."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if program is None:
        pytest.skip("nginx is not installed")
    self_signed(folder, f"DNS:{name}")
    location = re.search(r"```nginx\n(.*?)```", _MANUAL.read_text(), re.S)[1].replace("http://127.0.0.1:8750", upstream)
    folders = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with socket.socket() as held:
        # Bound and not listening, the port is kept from others and still open to nginx.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((HOST, 0))
        port = held.getsockname()[1]
        (folder / "nginx.conf").write_text(_CONFIG.format(folders=folders, host=HOST, port=port, location=location))
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                while not (folder / "nginx.pid").exists():
                    assert nginx.poll() is None, "nginx did not start"
                    time.sleep(0.01)
                yield f"https://{name}:{port}"
            finally:
                nginx.terminate()
