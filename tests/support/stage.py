"""The project in which the scenarios play, and the person who types the runbook's commands."""

import io
import shlex
import sys
from contextlib import redirect_stdout
from unittest.mock import patch

from goldseam.cli.app import main
from goldseam.codes.registry import Role
from goldseam.opening import open_project
from tests.support.lakehouse import KEYED

GOOD, MORE = "id,v / 1,10 / 2,20", "id,v / 3,30 / 4,40"
FROM_PYTHON = {"connection": {"type": "python"}, "retries": 0}


class Stage:
    """A project in which each role has an owner of its own, `ROLE-team`, whose webhooks are on one real server."""

    def __init__(self, lakehouse, receiver):
        self.house, self.receiver = lakehouse, receiver
        self.before_each_command = lambda command: None
        self.after_recovery = lambda: None
        """What the scheduler would do next."""
        self.settings()
        lakehouse.entity()

    @property
    def project(self):
        return self.house.project

    def settings(self, moved=None, **keys):
        """`moved` gives some channels another address."""
        kinds = ("urgent", "digest")
        hooks = {f"{role}-{kind}": f"{self.receiver.url}/{role}/{kind}" for role in Role for kind in kinds}
        owned = {
            "roles": {role: f"{role}-team" for role in Role},
            "owners": {f"{role}-team": {kind: [f"{role}-{kind}"] for kind in kinds} for role in Role},
            "channels": {name: {"type": "webhook", "url": f"${{{_variable(name)}}}"} for name in hooks},
        }
        self.house.write(".env", "".join(f"{_variable(n)}={url}\n" for n, url in (hooks | (moved or {})).items()))
        self.house.settings(**owned | keys)

    def told(self):
        """Who has been sent what, as (role, kind of channel, event, code)."""
        return [
            (*request.path.split("/")[1:3], request.json["event"], request.json["code"])
            for request in self.receiver.accepted
        ]

    def type(self, command):
        """Runs a command line in this process; its exit status and what it printed."""
        program, *arguments = shlex.split(command)
        assert program == "goldseam"
        self.before_each_command(command)
        opened = patch("goldseam.opening.open_project", self._open)
        with opened, redirect_stdout(io.StringIO()) as printed:
            try:
                main(arguments)
            except SystemExit as ending:
                return ending.code, printed.getvalue()
        raise AssertionError("the command did not exit")

    def _open(self, location, *, deployed=False):
        return open_project(self.house.root, deployed=True) if deployed else self.project

    def model(self, sql, name="m", **keys):
        self.house.write(f"models/{name}.yml", {"sql": sql, **keys})

    def function(self, code):
        self.house.load({"t": {"function": "feed:rows", "contract": KEYED}}, **FROM_PYTHON)
        self.house.write("feed.py", code)

    def command(self, code, **keys):
        self.house.write("step.py", code)
        self.house.write("jobs/nightly.yml", {"tasks": {"step": {"command": [sys.executable, "step.py"], **keys}}})

    def after_a_good_day(self, text):
        assert self.house.send(1, GOOD).status == "OK"
        self.house.deliver(2, text)
        return self.house.run(2)


def _variable(channel):
    return f"HOOK_{channel}".upper().replace("-", "_")
