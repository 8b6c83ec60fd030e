"""The application: its routes, the checks that every request passes first, and its error pages."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote_plus, urlencode

import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from daybook.api import Daybook, NotSetUp, described
from daybook.common.errors import DaybookError
from daybook.web.choice import Choice
from daybook.web.gate import Gate, is_own_origin
from daybook.web.pages import deliveries, erasures, exports, overview, policies, records, reminders, runs
from daybook.web.pages.databases import all_databases
from daybook.web.rendering import STATIC, airflow_root, readable, render

MAX_FORM_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
    " form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "That was refused",
    503: "Daybook cannot reach its ledger",
}


def create_app(gate: Gate, open_daybook: Callable[..., Daybook]) -> FastAPI:
    """`open_daybook` takes a `name`."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.gate, app.state.open_daybook = gate, open_daybook
    for page in (overview, erasures, runs, policies, records, exports, reminders, deliveries):
        app.include_router(page.routes)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError, DaybookError, psycopg.Error):
        app.add_exception_handler(kind, _explain_error)
    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Stands before every route, so that none can be added without a login."""
    request.state.unconfirmed_copy, request.state.file_problem = False, None
    root = request.scope["root_path"]
    choice = await run_in_threadpool(Choice.of, request.scope["path"].removeprefix(root))
    people = await request.app.state.gate.identify(request, {*choice.names, choice.name})
    if people is None:
        return _to_login(request)
    request.state.choice, request.state.people, request.state.person = choice, people, people[choice.name]
    request.scope["path"] = root + choice.path
    if objection := await _objection(request):
        response = _error_page(request, *objection)
    elif choice.is_of_all:
        response = await run_in_threadpool(all_databases, request)
    else:
        response = await answer(request)
    response.headers.update(_HEADERS)
    # A static file's address carries its digest.
    response.headers.setdefault("Cache-Control", "private, max-age=86400")
    return response


async def _objection(request: Request) -> tuple[int, str] | None:
    if request.state.choice.is_of_all and not readable(request):
        return 403, "This takes the right to read a DAG of Daybook. Ask an Airflow admin for it."
    typed = request.scope["path"] + unquote_plus(request.url.query)
    if request.method not in ("GET", "HEAD"):
        if not is_own_origin(request, request.app.state.gate.base_url):
            return 403, "This request came from another site. Make the change on Daybook's own page."
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or int(length) > MAX_FORM_BYTES:
            return 413, f"A form states its length, which is at most {MAX_FORM_BYTES:,} bytes."
        typed += unquote_plus((await request.body()).decode("latin-1"))
    return (400, "The request holds a NUL character. Type it again.") if "\x00" in typed else None


def _to_login(request: Request) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        back = urlencode({"next": f"{request.url.path}?{request.url.query}".removesuffix("?")})
        return RedirectResponse(f"{airflow_root(request)}/api/v2/auth/login?{back}", 303)
    return PlainTextResponse("Nothing was done. Log in to Airflow, then try again.", 401)


def _explain_error(request: Request, error: Exception) -> Response:
    match error:
        case NotSetUp() if request.method == "GET":
            return render(request, "welcome", message=str(error))
        case HTTPException():
            return _error_page(request, error.status_code, error.detail)
        case RequestValidationError():
            faults = (f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
            return _error_page(request, 400, "\n".join(faults))
        case psycopg.Error():
            return _error_page(request, 503, described(error))
    # A page that is named by its path and gets refused does not exist.
    status = 409 if request.method == "POST" else 404 if request.path_params else 400
    return _error_page(request, status, str(error))


def _error_page(request: Request, status: int, message: str) -> Response:
    title = _TITLES.get(status, "That cannot be read")
    return render(request, "error", status, title=title, message=message)
