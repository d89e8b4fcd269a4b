"""The console's templates and their filters. All that is printed is escaped, unless it is built here as markup."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from goldseam.alerts.silences import is_silenced
from goldseam.codes.phrases import plural
from goldseam.console import wording
from goldseam.console.request import ConsoleRequest
from goldseam.reports.wording import is_run, silence_subject
from goldseam.state.task_runs import RecentRun

ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


def render(request: ConsoleRequest, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(request=request, **values), status)


@cache
def asset(name: str) -> bytes:
    return resources.files("goldseam.console").joinpath("static", name).read_bytes()


@cache
def _asset_address(name: str) -> str:
    """Returns a static file's address, which changes with its content so that a browser may cache it for good."""
    return f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:10]}"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("goldseam.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    words = (wording.display_state, wording.label, wording.tone, wording.count, wording.percent, plural)
    templates.filters |= {each.__name__: each for each in (*words, wording.duration, silence_subject)}
    templates.filters |= {"markdown": _markdown, "inline_markdown": _inline_markdown}
    templates.filters |= {"ago": _ago, "when": _when, "cell": _cell, "recent_runs": _recent_runs, "pill": _pill}
    templates.filters |= {"with_commands": _with_commands, "pass_state": wording.pass_state}
    templates.filters |= {"from_now": _from_now, "to_the_second": _to_the_second}
    templates.tests["numeric"] = lambda value: isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    templates.tests["run_id"] = is_run
    templates.tests["silenced_by"] = lambda incident, silences: is_silenced({s.target for s in silences}, incident)
    templates.globals |= {"asset": _asset_address, "address": wording.address}
    return templates


def _time(moment: datetime, text: str) -> Markup:
    return Markup(f'<time datetime="{moment.isoformat(timespec="seconds")}">{escape(text)}</time>')


def _relative(context: Context, moment: datetime | None, say: Callable[[datetime, datetime], str]) -> str:
    """Returns how far a time is from now, and after it the time itself."""
    if moment is None:
        return ""
    request = context["request"]
    local = moment.astimezone(request.config.zone)
    exact = escape(wording.day_and_time(local, request.now.year))
    return Markup(f'{_time(local, say(moment, request.now))} <span class="exact">({exact})</span>')


@pass_context
def _ago(context: Context, moment: datetime | None) -> str:
    return _relative(context, moment, wording.age)


@pass_context
def _from_now(context: Context, moment: datetime | None) -> str:
    return _relative(context, moment, wording.wait)


@pass_context
def _when(context: Context, moment: datetime | None, form: str = "") -> str:
    if moment is None:
        return ""
    request = context["request"]
    local = moment.astimezone(request.config.zone)
    return _time(local, f"{local:{form}}" if form else wording.day_and_time(local, request.now.year))


@pass_context
def _to_the_second(context: Context, moment: datetime) -> str:
    request = context["request"]
    local = moment.astimezone(request.config.zone)
    return _time(local, wording.day_and_time(local, request.now.year, "%H:%M:%S"))


@pass_context
def _cell(context: Context, value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo and 1970 < value.year < 9999:
        return _to_the_second(context, value)
    return "" if value is None else str(value)


def _with_commands(message: str, command: str | None) -> Markup:
    """Returns a message with its backticked parts, and the `command` that it ends in, set as code."""
    parts = re.split(r"(`[^`]+`)", message.removesuffix(command or "")) + ([command] if command else [])
    return Markup().join(
        Markup("<code>{}</code>").format(part.strip("`")) if at % 2 else part for at, part in enumerate(parts)
    )


def _pill(word: str) -> Markup:
    return Markup(f'<span class="pill {escape(wording.tone(word))}">{escape(wording.label(word))}</span>')


def _recent_runs(runs: Sequence[RecentRun], table: str) -> Markup:
    """Draws a table's recent runs as bars: here, for speed. Together they link to its page, which lists them."""
    if not runs:
        return Markup()
    words = list(map(wording.display_state, runs))
    bars = "".join(f'<i class="{word}"></i>' for word in words)
    tally = ", ".join(f"{times} {word}" for word, times in Counter(words).items())
    said, address = escape(f"Recent runs of {table}: {tally}"), wording.address("tables", table)
    return Markup(f'<a class="strip" href="{address}#runs" aria-label="{said}">{bars}</a>')


class _SafeMarkdown(MarkdownIt):
    """A Markdown parser whose HTML can neither run nor fetch anything."""

    def validateLink(self, url: str) -> bool:
        try:
            return urlsplit(url.strip()).scheme in ("", "http", "https", "mailto")
        except ValueError:
            return False


_PARSER = _SafeMarkdown("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


@lru_cache(maxsize=256)
def _markdown(text: str, below: int = 0) -> Markup:
    """Renders Markdown with its headings `below` levels down, to fit under those of the page."""
    tokens = _PARSER.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(max(int(token.tag[1]) + below, 2), 6)}"
        # A table's alignment would be an inline style, which the content security policy refuses.
        token.attrs.pop("style", None)
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


@lru_cache(maxsize=1024)
def _inline_markdown(text: str) -> Markup:
    return Markup(_PARSER.renderInline(text))
