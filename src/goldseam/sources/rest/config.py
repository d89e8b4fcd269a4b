"""The YAML keys of a `rest` source."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from goldseam.config.base import Duration, Faults, Scalar, Section, Texts
from goldseam.config.entity import Entity
from goldseam.config.read_options import ReadOptions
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
    "none": (),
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

    type: Literal["page", "offset", "cursor", "next_link", "none"] = Field(
        description="What says which page comes next. With `none`, the first page is all that is wanted."
    )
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
    check_end: bool = Field(
        True, description="Whether to look for signs of more than was read, overlapping pages, and a failed last page."
    )
    max_pages: int = Field(100_000, gt=0, description="A batch with more pages than this fails.")

    def _faults(self) -> Faults:
        yield from _foreign_keys(self, self.type, _PAGING_TAKES)
        if self.size_param and not self.size:
            yield ("size_param",), "needs `size`"


def _paginate(value: Any) -> Any:
    return {"type": "none"} if isinstance(value, str | bool) and str(value).lower() in ("none", "false") else value


class ReplyOptions(Section):
    """What to use in place of detection."""

    encoding: Annotated[str | None, BeforeValidator(lambda name: ReadOptions(encoding=name).encoding)] = Field(
        None, description="The encoding of a reply that is not UTF-8, such as `cp1250`."
    )


class RestConnection(Connection):
    """An HTTP API that answers in JSON."""

    type: Literal["rest"]
    url: str = Field(description="The base URL that entities' paths are added to.")
    headers: dict[str, Scalar] = Field({}, description="Sent with every request to that host.")
    auth: Auth | None = Field(None, description="How to sign in.")
    timeout: Duration = Field(timedelta(seconds=60), description="How long one request may take.")
    max_wait: Duration = Field(timedelta(minutes=2), description="The longest pause for a rate limit to pass.")


class RestEntity(Entity):
    """One resource of an API."""

    date_keys = ("path", "params")

    path: str | None = Field(None, description="The URL path below the connection's `url`. May hold `{date}`.")
    params: dict[str, Scalar] = Field({}, description="The request's query parameters.")
    records: str | None = Field(None, description="The dotted path to the list of records in a reply.")
    paginate: Annotated[
        Paginate | None, BeforeValidator(_paginate, json_schema_input_type=Paginate | Literal["none", False] | None)
    ] = Field(None, description="How the API turns pages; `none` if its first page is all that is wanted.")
    read: ReplyOptions = Field(default_factory=ReplyOptions, description="How replies are read.")


KIND = SourceKind(RestConnection, RestEntity, "goldseam.sources.rest.source:RestSource")
