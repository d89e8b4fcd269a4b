"""Paramiko's SFTP client, with a download that is pipelined in bounded memory, and names that need not be UTF-8.

Its own `prefetch` can stop pipelining halfway and then hoards the replies, and leaves a thread behind after a drop.
"""

import errno
from collections import deque
from typing import Any, BinaryIO

from paramiko import Message, SFTPClient, SFTPFile
from paramiko.sftp import CMD_DATA, CMD_READ, int64

# Every server takes requests of this size, and together they fill a line of 100 Mbit/s across an ocean.
_REQUEST_BYTES = 32768
_REQUESTS_AT_ONCE = 128


class _Reply(Message):
    def get_text(self) -> str:
        return self.get_string().decode(errors="surrogateescape")


class _Replies(dict[int, tuple[int, Message]]):
    """Takes the replies to requests, which may come in any order."""

    def _async_response(self, kind: int, reply: Message, number: int) -> None:
        self[number] = kind, reply


class Client(SFTPClient):
    def _request(self, *arguments: Any) -> tuple[int, Message]:
        kind, reply = super()._request(*arguments)  # type: ignore[misc]
        return kind, _Reply(reply.get_remainder())

    def download(self, file: SFTPFile, size: int, target: BinaryIO) -> None:
        """Copies a file's first `size` bytes."""
        client: Any = self
        replies, asked = _Replies(), deque[tuple[int, int, int]]()

        def ask(start: int, end: int) -> None:
            number = client._async_request(replies, CMD_READ, file.handle, int64(start), end - start)
            asked.append((number, start, end))

        def save() -> None:
            number, start, end = asked.popleft()
            while number not in replies:
                client._read_response()
            kind, reply = replies.pop(number)
            if kind != CMD_DATA or not (content := reply.get_string()):
                raise OSError(errno.EIO, "the server stopped sending before the file's end")
            target.seek(start)
            target.write(content)
            if start + len(content) < end:
                ask(start + len(content), end)

        for start in range(0, size, _REQUEST_BYTES):
            ask(start, min(start + _REQUEST_BYTES, size))
            while len(asked) >= _REQUESTS_AT_ONCE:
                save()
        while asked:
            save()
