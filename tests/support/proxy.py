"""nginx on loopback, ending TLS in front of a console as the manual sets it up."""

import re
import shutil
import socket
import subprocess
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
    # nginx takes over a socket that listens already, so there is no port to race for and no start to wait for.
    with socket.create_server((HOST, 0)) as listening:
        port, number = listening.getsockname()[1], listening.fileno()
        listening.setblocking(False)
        (folder / "nginx.conf").write_text(_CONFIG.format(folders=folders, host=HOST, port=port, location=location))
        command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        nginx = subprocess.Popen(command, pass_fds=[number], env={"NGINX": f"{number};"})
    try:
        yield f"https://{name}:{port}"
    finally:
        nginx.terminate()
        nginx.wait()
