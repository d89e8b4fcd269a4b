"""The file channel, which appends a line of JSON: for trying a project out, or for a log shipper to pick up."""

import json
from pathlib import Path

from goldseam.alerts.channels.base import SendError, Sending
from goldseam.alerts.channels.webhook import payload_of
from goldseam.alerts.message import Message
from goldseam.config.owners import FileChannel


def send(channel: FileChannel, message: Message, sending: Sending) -> None:
    path = Path(channel.path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(json.dumps(payload_of(message)).encode() + b"\n")
    except OSError as error:
        raise SendError(f"the file cannot be written: {error.strerror}") from error
