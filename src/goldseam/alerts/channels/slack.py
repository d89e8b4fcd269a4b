"""Slack incoming webhooks."""

import html
import re

from goldseam.alerts.channels.base import Sending
from goldseam.alerts.channels.posting import Json, post
from goldseam.alerts.message import Message, clip
from goldseam.config.owners import SlackChannel

_HEADER_LIMIT = 150
_SECTION_LIMIT = 3000


def send(channel: SlackChannel, message: Message, sending: Sending) -> None:
    blocks = [{"type": "header", "text": _plain(message.headline or message.event, _HEADER_LIMIT)}]
    if facts := message.facts(lambda lines: len(_escape("\n".join(lines))) <= _SECTION_LIMIT):
        blocks.append({"type": "section", "text": _plain("\n".join(facts), _SECTION_LIMIT)})
    blocks += [{"type": "section", "text": _step(label, command)} for label, command in message.steps]
    if message.web_link:
        link = _escape(message.web_link.replace("|", "%7C"))
        if len(link := f"<{link}|Open in the console>") <= _SECTION_LIMIT:
            blocks.append({"type": "section", "text": _markup(link)})
    # `text` is what a phone's notification shows.
    payload = {"text": _escape(message.headline), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
    post(channel.url, payload, sending)


def _step(label: str, command: str) -> Json:
    as_code = f"{label}: `{_escape(command)}`"
    if "`" in command or len(as_code) > _SECTION_LIMIT:
        return _plain(f"{label}: {command}", _SECTION_LIMIT)
    return _markup(as_code)


def _plain(text: str, limit: int) -> Json:
    without_cut_entity = re.sub(r"&[a-z]*…$", "…", clip(_escape(text), limit))
    return {"type": "plain_text", "text": without_cut_entity, "emoji": False}


def _markup(text: str) -> Json:
    # Without `verbatim`, Slack turns a bare @here into a mention.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
