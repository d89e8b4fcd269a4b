"""The sign-in page, which turns a token into a session cookie, since a phone's browser cannot send a header."""

from starlette.responses import RedirectResponse, Response

from goldseam.console.access import SESSION_COOKIE, SESSION_LIFE
from goldseam.console.forms import own_path
from goldseam.console.rendering import render
from goldseam.console.request import ConsoleRequest


def form(request: ConsoleRequest, problem: str = "", status: int = 200) -> Response:
    if request.access.is_open:
        return RedirectResponse("/", 303)
    return render(request, "sign_in", status, problem=problem, next=_next(request))


def sign_in(request: ConsoleRequest) -> Response:
    name = request.access.holder_of(request.address, request.text("token"), request.now)
    if name is None:
        return form(request, "That is not one of this project's tokens.", 401)
    response = RedirectResponse(_next(request), 303)
    if request.user and request.user.signed_in:
        # Another tab has signed in. Its forms stay valid, and no sign-in is left that signing out would miss.
        if request.user.name == name:
            return response
        request.access.sessions.end(request.http.cookies[SESSION_COOKIE])
    is_https = request.http.url.scheme == "https" or request.access.is_https(request.http.headers["host"])
    session, seconds = request.access.new_session(name, request.now), int(SESSION_LIFE.total_seconds())
    # Lax, so that the link in an alert opens its page.
    response.set_cookie(SESSION_COOKIE, session, seconds, secure=is_https, httponly=True, samesite="lax")
    return response


def sign_out(request: ConsoleRequest) -> Response:
    if cookie := request.http.cookies.get(SESSION_COOKIE):
        request.access.sessions.end(cookie)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _next(request: ConsoleRequest) -> str:
    return own_path(request.text("next")) or "/"
