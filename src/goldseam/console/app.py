"""The web application. Every request passes the same checks here before its view is called."""

import json
import logging
import traceback
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from urllib.parse import parse_qsl, quote, urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from goldseam.codes.errors import GoldseamError, LoadError, UsageError
from goldseam.config.problems import ConfigError
from goldseam.console import metrics, sign_in
from goldseam.console.access import SESSION_COOKIE, Gate, TooManyGuessesError, is_same
from goldseam.console.actions import ACTIONS
from goldseam.console.background import Background
from goldseam.console.cache import Surveys
from goldseam.console.pages import PAGES
from goldseam.console.reads import API
from goldseam.console.rendering import ASSETS, asset, render
from goldseam.console.request import BadFieldError, Visit
from goldseam.project import Project, workspace_of
from goldseam.reports.json_form import jsonable

View = Callable[[Visit], Response]

_LARGEST_FORM = 16_384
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
        """`host` is the address that it will listen on. Anywhere but on loopback, it needs tokens."""
        self._project, self._config = project, workspace_of(project).config
        self.gate = Gate(self._config, host)
        self.gate.require_a_way_in()
        self.background = Background(project)
        self.surveys = Surveys(project)
        self.app = Starlette(routes=self._routes())

    def _routes(self) -> list[Route]:
        gets: dict[str, tuple[View, Needs]] = {
            **{path: (page, Needs.READ) for path, page in PAGES.items()},
            **{f"/api/{path}": (partial(_as_json, read), Needs.READ) for path, read in API.items()},
            **{f"/static/{name}": (partial(_asset, name), Needs.NOTHING) for name in ASSETS},
            "/metrics": (_metrics, Needs.READ),
            "/healthz": (_health, Needs.NOTHING),
            "/sign-in": (sign_in.form, Needs.NOTHING),
        }
        posts: dict[str, tuple[View, Needs]] = {
            **{f"/actions/{name}": (partial(_act, action), Needs.OPERATE) for name, action in ACTIONS.items()},
            "/sign-in": (sign_in.sign_in, Needs.NOTHING),
            "/sign-out": (sign_in.sign_out, Needs.READ),
        }
        return [
            *(Route(path, self._endpoint(*how), methods=["GET"]) for path, how in gets.items()),
            *(Route(path, self._endpoint(*how), methods=["POST"]) for path, how in posts.items()),
            Route("/{rest:path}", self._endpoint(_not_found, Needs.READ), methods=["GET", "POST"]),
        ]

    def _endpoint(self, view: View, needs: Needs) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            body = await _small_body(request)
            if body is None:
                response: Response = PlainTextResponse("The form is too large.", 413)
            else:
                response = await run_in_threadpool(self._answer, request, body, view, needs)
            response.headers.update({name: value for name, value in _HEADERS.items() if name not in response.headers})
            return response

        return endpoint

    def _answer(self, request: Request, body: bytes, view: View, needs: Needs) -> Response:
        with ExitStack() as stack:
            unreadable = None
            try:
                config = stack.enter_context(workspace_of(self._project).steady_config())
            except GoldseamError as error:
                # The tokens last read stay in force, so that only their holders see what is wrong.
                config, unreadable = self._config, error
            gate = self.gate if config is self._config else self.gate.updated(config)
            self.gate, self._config = gate, config
            if not gate.answers_to(request.headers.get("host", "")):
                return PlainTextResponse("Unknown host name. Another one needs console_url and console_tokens.", 400)
            now = self._project.clock()
            fields = dict(
                parse_qsl(body.decode(errors="replace")) if request.method == "POST" else request.query_params
            )
            visit = Visit(request, fields, self._project, config, gate, self.background, self.surveys, now, None)
            try:
                credentials = request.headers.get("authorization"), request.cookies.get(SESSION_COOKIE)
                visit = replace(visit, visitor=gate.visitor(visit.address, *credentials, now))
            except TooManyGuessesError as error:
                if needs is not Needs.NOTHING:
                    return _slow_down(visit, error)
            if refusal := _refusal(visit, needs):
                return refusal
            if unreadable and needs is not Needs.NOTHING:
                return _problem(visit, 503, "The project cannot be read", str(unreadable))
            return _contained(view, visit)


async def _small_body(request: Request) -> bytes | None:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_FORM:
            return None
    return body


def _refusal(visit: Visit, needs: Needs) -> Response | None:
    request, visitor = visit.request, visit.visitor
    if visitor is None and needs is not Needs.NOTHING:
        if _is_a_program(visit):
            refusal = _problem(visit, 401, "Not signed in", "Send a token in the header `Authorization: Bearer TOKEN`.")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        wanted = f"{quote(request.scope['path'])}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
    if request.method == "POST":
        expected = visitor.form_token if visitor else visit.gate.anonymous_form_token
        if not visit.gate.comes_from_here(request.headers) or (expected and not is_same(visit.text("csrf"), expected)):
            why = "The form came from another site, or is out of date. Go back, reload the page and try again."
            return _problem(visit, 403, "Nothing was done", why)
    if visitor and needs is Needs.OPERATE and not visitor.may_operate:
        return _problem(visit, 403, "Nothing was done", f"The token of {visitor.name} may only read.")
    if any("\0" in text for text in (*visit.fields.values(), *request.path_params.values())):
        return _problem(visit, 400, "That cannot be read", "The request holds a NUL character.")
    return None


def _contained(view: View, visit: Visit) -> Response:
    is_action = visit.request.method == "POST"
    try:
        return view(visit)
    except TooManyGuessesError as error:
        return _slow_down(visit, error)
    except (UsageError, ConfigError) as error:
        if visit.request.path_params and not isinstance(error, BadFieldError):
            return _problem(visit, 404, "Not found", str(error))
        return _problem(visit, 400, "Nothing was done" if is_action else "That cannot be shown", str(error))
    except LoadError as error:
        return _problem(visit, 503, str(error.code), error.message)
    except Exception as error:
        logging.getLogger(__name__).error("%s", visit.config.redact(traceback.format_exc()))
        return _problem(visit, 500, "UNEXPECTED", f"Goldseam raised {type(error).__name__}; the server's log has more.")


def _problem(visit: Visit, status: int, title: str, message: str) -> Response:
    message = visit.config.redact(message)
    if _is_a_program(visit):
        return JSONResponse({"error": title, "message": message}, status)
    return render(visit, "problem", status, title=title, message=message)


def _slow_down(visit: Visit, error: TooManyGuessesError) -> Response:
    refusal = _problem(visit, 429, "Too many wrong tokens", str(error))
    refusal.headers["Retry-After"] = str(error.seconds)
    return refusal


def _is_a_program(visit: Visit) -> bool:
    return "text/html" not in visit.request.headers.get("accept", "") or visit.request.url.path.startswith("/api/")


def _not_found(visit: Visit) -> Response:
    return _problem(visit, 404, "Not found", "There is no such page.")


def _act(action: Callable[[Visit], str], visit: Visit) -> Response:
    return RedirectResponse(action(visit), 303)


def _as_json(read: Callable[[Visit], object], visit: Visit) -> Response:
    return Response(json.dumps(jsonable(read(visit))), media_type="application/json")


def _asset(name: str, visit: Visit) -> Response:
    return Response(asset(name), media_type=ASSETS[name], headers={"Cache-Control": "max-age=31536000, immutable"})


def _metrics(visit: Visit) -> Response:
    return Response(metrics.exposition(visit.project.status()), media_type=metrics.MEDIA_TYPE)


def _health(visit: Visit) -> Response:
    """It needs no token, so it says only whether the config and the state store can be read."""
    try:
        health = visit.project.scheduler_health()
    except GoldseamError:
        return JSONResponse({"status": "unavailable"}, 503)
    ticks = "stopped" if health.has_stopped else "ticking" if health.last_tick_at else "never ticked"
    return JSONResponse({"status": "ok", "scheduler": ticks})
