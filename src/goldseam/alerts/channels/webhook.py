"""A JSON POST to any URL."""

import re

from goldseam.alerts.channels.base import SendError, Sending
from goldseam.alerts.channels.posting import post
from goldseam.alerts.message import Message, clip
from goldseam.config.owners import WebhookChannel

_TEXT_LIMIT = 20_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


def send(channel: WebhookChannel, message: Message, sending: Sending) -> None:
    headers = {name: value.strip() for name, value in channel.headers.items()}
    for number, (name, value) in enumerate(headers.items(), start=1):
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise SendError(f"header {number} of the channel has a character that HTTP forbids", permanent=True)
    post(channel.url, payload_of(message), sending, headers)


def payload_of(message: Message) -> dict[str, object]:
    return {
        "event": message.event,
        "incident_id": message.incident_id,
        "code": message.code,
        "owner": message.owner,
        "tables": message.tables,
        "message": message.text(),
        "runbook": clip(message.runbook, _TEXT_LIMIT),
        "run_id": message.run_id,
        "id": message.id,
        "title": message.headline,
        "description": clip(message.message, _TEXT_LIMIT),
        "next_command": message.next_command,
        "severity": message.severity,
        "dedup_key": message.dedup_key,
        "link": message.link,
    }
