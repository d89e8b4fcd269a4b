"""The console's HTTP server, which also runs the scheduler."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from goldseam.codes import UsageError
from goldseam.console.app import Console
from goldseam.project import Project
from goldseam.scheduler.decisions import TickReport


def serve(project: Project, host: str = "127.0.0.1", port: int = 8750, *, scheduler: bool = True) -> None:
    """Serves a project's web console and runs its scheduler, until Ctrl-C."""
    Server(project, host, port).serve(scheduler=scheduler)


class Server:
    def __init__(self, project: Project, host: str = "127.0.0.1", port: int = 0) -> None:
        """Takes the port at once; with 0, any that is free."""
        self._project = project
        self.console = Console(project, host)
        self._socket = _listen(host, port)
        settings = uvicorn.Config(
            self.console.app,
            log_config=None,
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        self._server = uvicorn.Server(settings)

    @property
    def url(self) -> str:
        host, port = self._socket.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def serve(self, *, scheduler: bool = False, on_tick: Callable[[TickReport], None] | None = None) -> None:
        """Serves until Ctrl-C or `stop`, then cancels the runs that it started, which releases their locks."""
        stopping, faults = threading.Event(), list[Exception]()

        def schedule() -> None:
            try:
                self._project.schedule_forever(stopping, on_tick=on_tick)
            except Exception as error:
                # A console that lived on would hide that nothing is being loaded.
                faults.append(error)
                self.stop()

        ticking = threading.Thread(target=schedule, daemon=True)
        if scheduler:
            ticking.start()
        try:
            with suppress(KeyboardInterrupt):
                self._server.run([self._socket])
        finally:
            stopping.set()
            self.console.background.stop()
            if scheduler:
                ticking.join()
            self._socket.close()
        if faults:
            raise faults[0]

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(f"Port {port} of {host} cannot be used: {cause}. Choose with --host and --port.") from error
    # Otherwise a reply's body waits 40 ms for its headers to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
