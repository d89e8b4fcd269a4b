"""A token typed into a form becomes a session cookie, since a phone's browser cannot send a header."""

import re

from starlette.responses import RedirectResponse, Response

from goldseam.console.access import SESSION_COOKIE, SESSION_LIFE
from goldseam.console.rendering import render
from goldseam.console.request import Visit


def form(visit: Visit, problem: str = "", status: int = 200) -> Response:
    if visit.gate.is_open:
        return RedirectResponse("/", 303)
    return render(visit, "sign_in", status, problem=problem, next=_next(visit))


def sign_in(visit: Visit) -> Response:
    name = visit.gate.holder_of(visit.address, visit.text("token"), visit.now)
    if name is None:
        return form(visit, "That is not one of this project's tokens.", 401)
    response = RedirectResponse(_next(visit), 303)
    is_https = visit.request.url.scheme == "https" or visit.gate.is_https(visit.request.headers["host"])
    session, seconds = visit.gate.new_session(name, visit.now), int(SESSION_LIFE.total_seconds())
    # Lax, so that the link in an alert opens its page.
    response.set_cookie(SESSION_COOKIE, session, seconds, secure=is_https, httponly=True, samesite="lax")
    return response


def sign_out(visit: Visit) -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _next(visit: Visit) -> str:
    """Only a path of this console. Browsers read `//name` and `/\\name` as another host."""
    path = visit.text("next")
    return path if re.fullmatch(r"/(?!/)[\w\-./%?=&+~]*", path) else "/"
