"""A project whose owners each have a webhook, all on one loopback server, and a clock that tests move."""

from datetime import UTC, datetime, timedelta

from goldseam.config.durations import parse_duration

ROLES = {"source": "shop", "platform": "ops", "silver": "data", "gold": "analytics", "admin": "lead"}
GOOD, BAD, PARTLY_BAD = "id,v / 1,1", "id,v / 1,-1", "id,v / 1,1 / 2,-1"


class OnCall:
    """Each owner `O` has the urgent channel `O` and the digest channel `O-digest`."""

    def __init__(self, lakehouse, receiver, **settings):
        self.lakehouse, self.receiver, self._seen = lakehouse, receiver, 0
        self._settings = {"roles": ROLES} | settings
        self.last = []
        """The payloads behind the last `heard`."""
        lakehouse.now = datetime(2026, 1, 1, 12, tzinfo=UTC)
        self.configure()

    def configure(self, owners=None, channels=None, **settings):
        names = [*ROLES.values(), *(owners or {})]
        hooks = [name + suffix for name in [*names, "extra"] for suffix in ("", "-digest")]
        usual = {name: {"urgent": [name], "digest": [f"{name}-digest"]} for name in names}
        self.lakehouse.settings(
            **self._settings | settings,
            owners={name: usual[name] | (owners or {}).get(name, {}) for name in names},
            channels={name: {"type": "webhook", "url": f"{self.receiver.url}/{name}"} for name in hooks}
            | (channels or {}),
        )

    def heard(self):
        """Every (channel, event, code) since the last call, so that an extra message fails as a missing one does."""
        fresh = sorted(self.receiver.accepted[self._seen :], key=lambda request: request.path)
        self._seen += len(fresh)
        self.last = [request.json for request in fresh]
        return [(request.path[1:], request.json["event"], request.json["code"]) for request in fresh]

    def after(self, duration):
        """Lets time pass, and does what a tick does."""
        self.lakehouse.now += parse_duration(duration) if isinstance(duration, str) else duration
        self.lakehouse.project.dispatch()
        return self.heard()

    def at(self, hour, minute=0):
        now = self.lakehouse.now
        return self.after((now.replace(hour=hour, minute=minute, second=0) - now) % timedelta(days=1))

    def send(self, day, text):
        self.lakehouse.send(day, text)
        return self.heard()

    @property
    def open(self):
        return [(each.subject, each.code, each.owner) for each in self.lakehouse.project.incidents()[::-1]]
