"""A request to the console, with its fields, its user and the project that it is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from urllib.parse import urlencode

from starlette.requests import Request

from goldseam.codes import UsageError
from goldseam.config.project import ProjectConfig
from goldseam.console.access import AccessControl, User
from goldseam.console.background import Background
from goldseam.operations import as_date
from goldseam.project import Project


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
        return {spec.target for spec in self.config.entities.values()}

    def link_with(self, **changes: object) -> str:
        """Returns this page's address with other values in its query string."""
        kept = {name: value for name, value in {**self.http.query_params, **changes}.items() if value}
        return f"?{urlencode(kept)}"
