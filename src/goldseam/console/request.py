"""A request to the console, with its fields, its user and the project that it is about."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from urllib.parse import quote, urlencode

from starlette.requests import Request

from goldseam.codes import UsageError
from goldseam.conditions.tables import list_tables
from goldseam.config.problems import Problem
from goldseam.config.project import ProjectConfig
from goldseam.console.access import AccessControl, User
from goldseam.console.background import Background
from goldseam.console.forms import Refusal, form_id, own_path
from goldseam.console.notices import Notice
from goldseam.operations import as_date
from goldseam.project import Project, workspace_of
from goldseam.reports.silences import coverage
from goldseam.workspace import Workspace

_SAID_ONCE = ("notice", "refused")
"""The parts of a query string that tell of the last action, and that links from the page leave behind."""


class BadFieldError(UsageError):
    """A field of the form or the query string that is missing or cannot be read."""


@dataclass(frozen=True)
class ConsoleRequest:
    http: Request
    fields: Mapping[str, str]
    """The form of a POST, or else the query string."""
    project: Project
    config: ProjectConfig
    access: AccessControl
    background: Background
    now: datetime
    user: User | None = None
    config_faults: Sequence[Problem] = ()
    """Why `config` is only the last good one."""
    stamp: str = ""
    """Stands for what a page shows, and was taken before that was read. The page polls with it."""

    @property
    def workspace(self) -> Workspace:
        return workspace_of(self.project)

    @property
    def is_program(self) -> bool:
        """Whether it carries a bearer token and comes from no page. A proxy may add the token for a person."""
        return self.user is not None and self.user.form_token is None and not self.back

    @property
    def by(self) -> str:
        assert self.user is not None
        return self.user.name

    @property
    def address(self) -> str:
        """The client's address, or behind a proxy that uvicorn trusts, the one that the proxy reports."""
        return self.http.client.host if self.http.client else ""

    @property
    def named(self) -> str:
        """The run, table, incident or code that the path names."""
        return str(self.http.path_params["name"])

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise BadFieldError(f"'{name}' is missing, or blank.")
        return text

    def page(self, name: str = "page") -> int:
        text = self.text(name) or "1"
        if not text.isdecimal() or len(text) > 9:
            raise BadFieldError(f"'{text}' is not a page's number.")
        return int(text)

    def day(self, name: str) -> date | None:
        return as_date(self.text(name) or None)

    def has_page_for(self, name: str) -> bool:
        return name in self.config.entities or name in self.config.models or name in self._targets

    @cached_property
    def _targets(self) -> set[str]:
        with self.workspace.store.reading() as connection:
            return {name for each in list_tables(connection, self.config).values() for name in (each.task, each.table)}

    def link_with(self, **changes: object) -> str:
        """Returns this page's address with other values in its query string."""
        values = {**self.http.query_params, **changes}
        return f"?{urlencode({name: value for name, value in values.items() if value and name not in _SAID_ONCE})}"

    # Forms

    @property
    def back(self) -> str:
        """The page that a form was sent from, if it says so."""
        return own_path(self.text("back")) if self.http.method == "POST" else ""

    @cached_property
    def here(self) -> str:
        """The page that the user is on."""
        is_page = self.http.method != "POST"
        return own_path(f"{quote(self.http.scope['path'])}{self.link_with()}".rstrip("?")) if is_page else self.back

    @cached_property
    def once(self) -> str:
        """A value that the forms of this drawing of the page share with no other."""
        return secrets.token_hex(8)

    @cached_property
    def refusal(self) -> Refusal | None:
        """The refused form that led back to this page."""
        return self.background.refusals.get(self.http.query_params.get("refused", ""))

    @property
    def notice(self) -> str:
        found = Notice.__members__.get(self.text("notice").upper())
        return found.value if found else ""

    form_id = staticmethod(form_id)

    def was_refused(self, form: str) -> bool:
        return self.refusal is not None and self.refusal.values.get("form") == form

    def coverage(self, target: str) -> str:
        return coverage(self.config, target)
