"""Sending one message down one channel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from goldseam.alerts.channels import apprise, file, mail, pagerduty, slack, teams, webhook
from goldseam.alerts.channels.base import Attempt
from goldseam.alerts.message import Message
from goldseam.config.owners import Channel

_DELIVER: dict[str, Callable[[Any, Message, Attempt], None]] = {
    "apprise": apprise.deliver,
    "email": mail.deliver,
    "file": file.deliver,
    "pagerduty": pagerduty.deliver,
    "slack": slack.deliver,
    "teams": teams.deliver,
    "webhook": webhook.deliver,
}
_INTERVALS = {
    "pagerduty": pagerduty.MIN_INTERVAL_SECONDS,
    "slack": slack.MIN_INTERVAL_SECONDS,
    "teams": teams.MIN_INTERVAL_SECONDS,
}


def send(channel_config: Channel, message: Message, timeout_seconds: float) -> None:
    """Makes one attempt, which takes at most `timeout_seconds`. Every failure is a `DeliveryError`."""
    Attempt(partial(_DELIVER[channel_config.type], channel_config, message), timeout_seconds).make()


def min_interval_seconds(channel_config: Channel) -> float:
    """How long the service wants between two messages. Keeping to it is the caller's job."""
    return _INTERVALS.get(channel_config.type, 0.0)
