"""The YAML keys of a `rest` source."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

from pydantic import Field

from goldseam.config.base import Duration, Faults, Scalar, Section, Texts
from goldseam.config.entity import Entity
from goldseam.config.source_kinds import Connection, SourceKind

_AUTH_NEEDS = {
    "bearer": ("token",),
    "basic": ("username",),
    "api_key": ("key",),
    "oauth": ("token_url", "client_id", "client_secret"),
}
_AUTH_TAKES = {"bearer": (), "basic": ("password",), "api_key": ("header", "param"), "oauth": ("scope", "audience")}
_PAGING_TAKES = {
    "page": ("param", "start", "total"),
    "offset": ("param", "start", "total"),
    "cursor": ("param", "next"),
    "next_link": ("next",),
}


def _foreign_keys(section: Section, kind: str, *tables: Mapping[str, tuple[str, ...]]) -> Faults:
    """Yields a fault for each key that is set although only other types take it."""
    everyones = {key for table in tables for keys in table.values() for key in keys}
    own = {key for table in tables for key in table[kind]}
    for key in sorted(section.model_fields_set & everyones - own):
        yield (key,), f"does not apply to `type: {kind}`"


class Auth(Section):
    """How to sign in to an API. Credentials only ever go to the host of the connection's `url`."""

    type: Literal["bearer", "basic", "api_key", "oauth"] = Field(description="`oauth` is the client-credentials grant.")
    token: Scalar | None = Field(None, description="bearer: the token.")
    username: Scalar | None = Field(None, description="basic: the user's name.")
    password: Scalar | None = Field(None, description="basic: the password; empty by default.")
    key: Scalar | None = Field(None, description="api_key: the key itself.")
    header: str | None = Field(None, description="api_key: the header that carries it; `X-API-Key` by default.")
    param: str | None = Field(None, description="api_key: the query parameter that carries it, in place of a header.")
    token_url: str | None = Field(None, description="oauth: where tokens are issued.")
    client_id: Scalar | None = Field(None, description="oauth: the client's id.")
    client_secret: Scalar | None = Field(None, description="oauth: the client's secret.")
    scope: Texts = Field((), description="oauth: the scopes to ask for.")
    audience: str | None = Field(None, description="oauth: the audience to ask for, where the issuer wants one.")

    def _faults(self) -> Faults:
        yield from _foreign_keys(self, self.type, _AUTH_NEEDS, _AUTH_TAKES)
        for key in _AUTH_NEEDS[self.type]:
            if getattr(self, key) is None:
                yield (), f"`type: {self.type}` needs `{key}`"
        if self.header and self.param:
            yield (), "takes `header` or `param`, not both"


class Paginate(Section):
    """How an API turns pages. A short page is never taken for the last."""

    type: Literal["page", "offset", "cursor", "next_link"] = Field(description="What says which page comes next.")
    param: str | None = Field(
        None, description="The query parameter for the page number, offset or cursor; named like `type` by default."
    )
    start: int | None = Field(None, ge=0, description="The first page number (1) or offset (0).")
    size: int | None = Field(
        None, gt=0, description="How many records to ask for at a time; by default, left to the API."
    )
    size_param: str | None = Field(
        None, description="The query parameter for `size`: `per_page` with page numbers, otherwise `limit`."
    )
    next: str | None = Field(
        None,
        description="The dotted path to the next cursor or link in a reply. By default, the usual fields and the "
        "`Link` header are tried.",
    )
    total: str | None = Field(
        None, description="The dotted path to the number of records in all. Paging stops there, and fails short of it."
    )
    has_more: str | None = Field(
        None, description="The dotted path to a flag that is false on the last page; `has_more` by default."
    )
    max_pages: int = Field(100_000, gt=0, description="A batch with more pages than this fails.")

    def _faults(self) -> Faults:
        yield from _foreign_keys(self, self.type, _PAGING_TAKES)
        if self.size_param and not self.size:
            yield ("size_param",), "needs `size`"


class RestConnection(Connection):
    """An HTTP API that answers in JSON."""

    type: Literal["rest"]
    url: str = Field(description="The base URL that entities' paths are added to.")
    headers: dict[str, Scalar] = Field({}, description="Sent with every request to that host.")
    auth: Auth | None = Field(None, description="How to sign in.")
    timeout: Duration = Field(timedelta(seconds=60), description="How long one request may take.")


class RestEntity(Entity):
    """One resource of an API."""

    date_keys = ("path", "params")

    path: str | None = Field(None, description="The URL path below the connection's `url`. May hold `{date}`.")
    params: dict[str, Scalar] = Field({}, description="The request's query parameters.")
    records: str | None = Field(None, description="The dotted path to the list of records in a reply.")
    paginate: Paginate | None = Field(None, description="How the API turns pages.")


KIND = SourceKind(RestConnection, RestEntity, "goldseam.sources.rest.source:RestSource")
