"""The web application. Every request passes the same checks here before its view is called."""

import json
import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from urllib.parse import parse_qsl, urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from goldseam.codes import GoldseamError, LoadError, UsageError
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.console import metrics, sign_in
from goldseam.console.access import SESSION_COOKIE, AccessControl, Sessions, TooManyGuessesError, is_same
from goldseam.console.actions import ACTIONS, Action, UnconfirmedError, carry_out
from goldseam.console.api import API
from goldseam.console.background import Background
from goldseam.console.forms import Refusal, own_path, with_query
from goldseam.console.last_good import LastGoodConfig
from goldseam.console.pages import PAGES
from goldseam.console.rendering import ASSETS, asset, render
from goldseam.console.request import BadFieldError, ConsoleRequest
from goldseam.project import Project, workspace_of
from goldseam.reports import stamps
from goldseam.reports.json_form import jsonable

View = Callable[[ConsoleRequest], Response]

_LARGEST_FORM = 16_384
_STAMPS = {"runs": stamps.run_stamp, "incidents": stamps.incident_stamp, "tables": stamps.table_stamp}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Needs(Enum):
    NOTHING = auto()
    READ = auto()
    OPERATE = auto()


class Console:
    def __init__(self, project: Project, host: str = "127.0.0.1") -> None:
        """Builds the application for the address that it will listen on. Anywhere but loopback needs tokens."""
        self._project, self._config = project, workspace_of(project).config
        self._configs, self._lock = LastGoodConfig(workspace_of(project)), threading.Lock()
        self.access = AccessControl(self._config, host, Sessions(workspace_of(project)))
        self.access.require_usable_token()
        self.background = Background(project)
        self.app = Starlette(routes=self._routes())

    def _routes(self) -> list[Route]:
        route = self._route
        return [
            *(route(path, partial(_page, page), Needs.READ) for path, page in PAGES.items()),
            *(route(f"/api/{path}", partial(_as_json, read), Needs.READ) for path, read in API.items()),
            *(route(f"/static/{name}", partial(_asset, name), Needs.NOTHING) for name in ASSETS),
            *(route(f"/actions/{name}", partial(_act, act), Needs.OPERATE, "POST") for name, act in ACTIONS.items()),
            route("/metrics", _metrics, Needs.READ),
            route("/healthz", _health, Needs.NOTHING),
            route("/sign-in", sign_in.form, Needs.NOTHING),
            route("/sign-in", sign_in.sign_in, Needs.NOTHING, "POST"),
            route("/sign-out", sign_in.sign_out, Needs.READ, "POST"),
            route("/{rest:path}", _not_found, Needs.READ, "GET", "POST"),
        ]

    def _route(self, path: str, view: View, needs: Needs, *methods: str) -> Route:
        async def endpoint(http: Request) -> Response:
            body = await _small_body(http)
            if body is None:
                response: Response = PlainTextResponse("The form is too large.", 413)
            else:
                response = await run_in_threadpool(self._answer, http, body, view, needs)
            response.headers.update({name: value for name, value in _HEADERS.items() if name not in response.headers})
            return response

        return Route(path, endpoint, methods=list(methods) or ["GET"])

    def _access_under(self, config: ProjectConfig) -> AccessControl:
        with self._lock:
            if config is not self._config:
                before = self.access
                self.access, self._config = AccessControl(config, before.bound_to, before.sessions, before), config
            return self.access

    def _answer(self, http: Request, body: bytes, view: View, needs: Needs) -> Response:
        served = self._configs.current()
        with workspace_of(self._project).steady_config(served.config) as config:
            access = self._access_under(config)
            if not access.answers_to(http.headers.get("host", "")):
                return PlainTextResponse("Unknown host name. Another one needs console_url and console_tokens.", 400)
            now = self._project.clock()
            fields = dict(parse_qsl(body.decode(errors="replace")) if http.method == "POST" else http.query_params)
            request = ConsoleRequest(
                http, fields, self._project, config, access, self.background, now, config_faults=served.faults
            )
            try:
                # A stylesheet must not wait for the state store.
                is_asset = http.scope["path"].startswith("/static/") and needs is Needs.NOTHING
                credentials = http.headers.get("authorization"), None if is_asset else http.cookies.get(SESSION_COOKIE)
                request = replace(request, user=access.user(request.address, *credentials, now))
            except TooManyGuessesError as error:
                if needs is not Needs.NOTHING:
                    return _too_many_guesses(request, error)
            response = _refusal(request, needs) or _call_view(view, request)
            if served.faults and request.user:
                response.headers["Goldseam-Config"] = "last-good"
            return response


async def _small_body(http: Request) -> bytes | None:
    body = b""
    async for chunk in http.stream():
        if len(body := body + chunk) > _LARGEST_FORM:
            return None
    return body


def _refusal(request: ConsoleRequest, needs: Needs) -> Response | None:
    http, user = request.http, request.user
    if user is None and needs is not Needs.NOTHING:
        if _wants_json(request):
            how = "Send a token in the header `Authorization: Bearer TOKEN`."
            refusal = _problem(request, 401, "Not signed in", how)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        why = "Your sign-in had ended. Send the form again."
        to_form = _way_back(request, "Nothing was done", why) if needs is Needs.OPERATE else None
        return RedirectResponse(with_query("/sign-in", next=to_form or request.here or "/"), 303)
    if http.method == "POST":
        # The sign-in form may have been drawn before another tab signed in.
        expected = user.form_token if user and needs is not Needs.NOTHING else request.access.anonymous_form_token
        if not request.access.is_same_origin(http.headers):
            return _problem(request, 403, "Nothing was done", "The form came from another site.")
        if expected and not is_same(request.text("csrf"), expected):
            why = "The form was out of date, as it is after a restart or a new sign-in. Send it again."
            return _problem(request, 403, "Nothing was done", why)
    if user and needs is Needs.OPERATE and not user.may_operate:
        return _problem(request, 403, "Nothing was done", f"The token of {user.name} may only read.")
    if any("\0" in text for text in (*request.fields.values(), *http.path_params.values())):
        return _problem(request, 400, "That cannot be read", "The request holds a NUL character.")
    return None


def _call_view(view: View, request: ConsoleRequest) -> Response:
    is_action = request.http.method == "POST"
    try:
        return view(request)
    except TooManyGuessesError as error:
        return _too_many_guesses(request, error)
    except UnconfirmedError as error:
        if address := _way_back(request, "Nothing was done yet", str(error), error.answer):
            return RedirectResponse(address, 303)
        return _problem(request, 400, "Nothing was done", f"{error} If so, send confirmed=yes.")
    except (UsageError, ConfigError) as error:
        if request.http.path_params and not isinstance(error, BadFieldError):
            return _problem(request, 404, "Not found", str(error))
        return _problem(request, 400, "Nothing was done" if is_action else "That cannot be shown", str(error))
    except LoadError as error:
        return _problem(request, 503, str(error.code), error.message)
    except Exception as error:
        logging.getLogger(__name__).error("%s", request.config.redact(traceback.format_exc()))
        message = f"Goldseam raised {type(error).__name__}; the server's log has more."
        return _problem(request, 500, "UNEXPECTED", message)


def _problem(request: ConsoleRequest, status: int, title: str, message: str) -> Response:
    message = request.config.redact(message)
    if _wants_json(request):
        return JSONResponse({"error": title, "message": message}, status)
    if address := _way_back(request, title, message):
        return RedirectResponse(address, 303)
    return render(
        request, "problem", status, title=title, message=message, came_from=_came_from(request), may_pass=status >= 429
    )


def _way_back(request: ConsoleRequest, title: str, reason: str, confirmation: str = "") -> str | None:
    """Keeps a refused form, and returns the address that shows it again. Another site cannot have one filled in."""
    if not (request.back and request.access.is_same_origin(request.http.headers)):
        return None
    values = {name: value for name, value in request.fields.items() if name not in ("csrf", "token")}
    key = request.background.refusals.keep(Refusal(title, reason, values, confirmation))
    return with_query(f"{request.back.partition('#')[0]}#refusal", refused=key)


def _came_from(request: ConsoleRequest) -> str:
    """Returns the console's page that led to this request, if one did."""
    with suppress(ValueError):
        before = urlsplit(request.http.headers.get("referer", ""))
        if request.access.is_same_origin({**request.http.headers, "origin": f"{before.scheme}://{before.netloc}"}):
            return own_path(f"{before.path}?{before.query}".rstrip("?"))
    return ""


def _too_many_guesses(request: ConsoleRequest, error: TooManyGuessesError) -> Response:
    refusal = _problem(request, 429, "Too many wrong tokens", str(error))
    refusal.headers["Retry-After"] = str(error.seconds)
    return refusal


def _wants_json(request: ConsoleRequest) -> bool:
    return "text/html" not in request.http.headers.get("accept", "") or request.http.url.path.startswith("/api/")


def _not_found(request: ConsoleRequest) -> Response:
    return _problem(request, 404, "Not found", "There is no such page.")


def _page(view: View, request: ConsoleRequest) -> Response:
    """Draws a page, unless the request polls with a stamp that still stands."""
    stamp = ""
    # The page itself says what is wrong, if it needs what the stamp could not read.
    with suppress(GoldseamError):
        stamp = _stamp(request)
    tag = f'W/"{stamp}"'
    if stamp and request.http.headers.get("if-none-match") == tag:
        return Response(status_code=304)
    # A page in use asks only whether it is out of date.
    is_poll = stamp and request.http.method == "HEAD" and "if-none-match" in request.http.headers
    response = Response() if is_poll else view(replace(request, stamp=stamp))
    if stamp:
        response.headers["ETag"] = tag
    return response


def _stamp(request: ConsoleRequest) -> str:
    section = request.http.scope["path"].split("/")[1]
    if section == "runbooks":
        return stamps.config_stamp(request.workspace)
    if request.http.path_params and section in _STAMPS:
        return _STAMPS[section](request.workspace, request.named)
    return stamps.project_stamp(request.workspace)


def _act(action: Action, request: ConsoleRequest) -> Response:
    return RedirectResponse(carry_out(action, request), 303)


def _as_json(read: Callable[[ConsoleRequest], object], request: ConsoleRequest) -> Response:
    return Response(json.dumps(jsonable(read(request))), media_type="application/json")


def _asset(name: str, request: ConsoleRequest) -> Response:
    return Response(asset(name), media_type=ASSETS[name], headers={"Cache-Control": "max-age=31536000, immutable"})


def _metrics(request: ConsoleRequest) -> Response:
    return Response(metrics.exposition(request.project.status()), media_type=metrics.MEDIA_TYPE)


def _health(request: ConsoleRequest) -> Response:
    """Answers `/healthz`. It needs no token, so it says only whether the config and the state store can be read."""
    try:
        health = request.project.scheduler_health()
    except GoldseamError:
        return JSONResponse({"status": "unavailable"}, 503)
    ticks = "stopped" if health.has_stopped else "ticking" if health.last_tick_at else "never ticked"
    status, code = ("degraded", 503) if request.config_faults else ("ok", 200)
    return JSONResponse({"status": status, "scheduler": ticks}, code)
