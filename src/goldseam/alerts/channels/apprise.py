"""The channel for every other service, through Apprise."""

import re
from dataclasses import replace

from goldseam.alerts.channels.base import SendError, Sending
from goldseam.alerts.channels.posting import refusal
from goldseam.alerts.message import Message, Severity, clip
from goldseam.codes import missing_extra
from goldseam.config.owners import AppriseChannel

_KINDS = {Severity.INFO: "info", Severity.WARNING: "warning"}
# Where a mention starts in Slack, Discord, Mattermost and their like. Apprise passes these on as they are.
_MENTION = re.compile(r"<(?=[!@#])|(?<!\w)@(?=[\w&])")
# Apprise tells an HTTP status only in its log.
_LOGGED_STATUS = re.compile(r"\berror=([345]\d\d)\b")


def send(channel: AppriseChannel, message: Message, sending: Sending) -> None:
    try:
        import apprise
    except ImportError:
        raise SendError(missing_extra("apprise", "An apprise channel").message, permanent=True) from None

    # Without a timeout or async mode of its own, Apprise stays on this thread, whose logs are withheld.
    asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
    service = apprise.Apprise.instantiate(channel.url.strip(), asset=asset)
    if not service:
        raise SendError("Apprise does not understand the channel's url", permanent=True)
    # Later than the attempt's own limit, so that a silent server is always reported as one.
    service.socket_connect_timeout = service.socket_read_timeout = sending.timeout_seconds + 1
    service.redirects, service.retry = False, 0

    message = _without_mentions(message)
    # The body opens with the headline, so a service that has no titles loses nothing.
    title = clip(message.headline, service.title_maxlen)
    sent = apprise.Apprise(service, asset=asset).notify(
        title=title,
        body=message.text(service.body_maxlen - (len(title) if service.overflow_amalgamate_title else 0)),
        body_format="text",
        notify_type="success" if message.is_good_news else _KINDS.get(message.severity, "failure"),
    )
    if not sent:
        logged = _LOGGED_STATUS.search(" ".join(record.getMessage() for record in sending.withheld_logs))
        raise refusal(int(logged[1])) if logged else SendError("Apprise could not reach the service")


def _without_mentions(message: Message) -> Message:
    def inert(text: str) -> str:
        return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)

    return replace(
        message,
        title=inert(message.title),
        message=inert(message.message),
        owner=message.owner and inert(message.owner),
        tables=tuple(map(inert, message.tables)),
        details=tuple((inert(label), inert(text)) for label, text in message.details),
        next_command=inert(message.next_command),
    )
