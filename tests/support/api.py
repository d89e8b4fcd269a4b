"""A real HTTP API on loopback, whose answers a test computes from each call."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest


@dataclass
class Call:
    target: str
    headers: Message
    body: str
    method: str

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Answer:
    body: object = None
    """Bytes as they are, or anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Drip:
    """Sends `start`, and then a space now and again until the client leaves."""

    start: bytes


class Api:
    def __init__(self, answer):
        self.calls = []
        self._answer = answer
        self._closing = threading.Event()
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(OSError):
                    api._serve(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, handler):
        body = handler.rfile.read(int(handler.headers["Content-Length"] or 0)).decode()
        call = Call(handler.path, handler.headers, body, handler.command)
        self.calls.append(call)
        answer = self._answer(call)
        if isinstance(answer, Drip):
            handler.wfile.write(answer.start)
            while not self._closing.wait(0.02):
                handler.wfile.write(b" ")
            return
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        handler.send_response_only(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)


@pytest.fixture
def serve():
    """Starts an API that answers with a function of the call, or with the given answers in turn, the last for ever."""
    started = []

    def start(*answers):
        script = list(answers)

        def scripted(call):
            answer = script.pop(0) if len(script) > 1 else script[0]
            return answer(call) if callable(answer) else answer

        started.append(Api(scripted))
        return started[-1]

    yield start
    for api in started:
        api.close()
