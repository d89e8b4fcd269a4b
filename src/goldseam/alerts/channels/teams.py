"""Microsoft Teams, through a Workflows webhook."""

import re

from goldseam.alerts.channels.base import Sending
from goldseam.alerts.channels.posting import Json, encode, post
from goldseam.alerts.message import Message, Severity
from goldseam.config.owners import TeamsChannel

# Teams takes 28 KB, and may count them in UTF-16, which doubles most text.
_LIMIT_BYTES = 13_500
_COLOURS = {Severity.INFO: "Default", Severity.WARNING: "Warning"}
_DATE_FUNCTION = re.compile(r"\{\{(?=DATE|TIME)")


def send(channel: TeamsChannel, message: Message, sending: Sending) -> None:
    facts = message.facts(lambda lines: len(encode(_payload(message, lines))) <= _LIMIT_BYTES)
    post(channel.url, _payload(message, facts), sending)


def _payload(message: Message, facts: list[str]) -> Json:
    colour = "Good" if message.is_good_news else _COLOURS.get(message.severity, "Attention")
    body = [_line(_run(message.headline, weight="Bolder", size="Medium", color=colour))]
    body += [_line(_run(fact)) for fact in facts]
    for label, command in message.steps:
        body.append(_line(_run(f"{label}: ", weight="Bolder"), _run(command, fontType="Monospace")))
    card: Json = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": body,
    }
    if message.web_link:
        card["actions"] = [{"type": "Action.OpenUrl", "title": "Open in the console", "url": message.web_link}]
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _line(*runs: Json) -> Json:
    return {"type": "RichTextBlock", "spacing": "Small", "inlines": list(runs)}


def _run(text: str, **style: str) -> Json:
    """Returns a TextRun. Unlike a TextBlock or a fact, it is not read as Markdown, but it does expand {{DATE(…)}}."""
    return {"type": "TextRun", "text": _DATE_FUNCTION.sub("{ {", text), **style}
