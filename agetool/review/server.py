"""The web server behind the page. It answers only this computer, and only with the token."""

import json
import os
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import open_catalogue, signature_of
from agetool.cast.flags import LastRun, flags_path, last_run
from agetool.cast.sheet import CastSheet
from agetool.cast.sheet_editor import SheetChangedError
from agetool.cast.sheet_file import is_archive_sheet
from agetool.errors import AgetoolError, explaining_limits
from agetool.jobs.command_line import cast_command
from agetool.pipeline.models import Models
from agetool.pipeline.paths import inputs_of
from agetool.review.libraries import ArchiveLibrary, FilmLibrary, Library
from agetool.review.looks import Looks
from agetool.review.people import PAGE, People
from agetool.review.session import SETTINGS, Session, checked_settings, revision_of
from agetool.tracking.clustering import directions

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # or faces would stay in the browser's files
}
Asked = dict[str, Any]


class Guard:
    """Refuses a request that lacks the token, or that another site has made or redirected here."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = {f"{LOOPBACK}:{port}", f"localhost:{port}"}

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        own = f"http://{(host := headers.get('host'))}"
        origin = headers.get("origin", own if scope["method"] == "GET" else None)
        given = scope["path"].removeprefix("/").partition("/")[0]
        has_token = secrets.compare_digest(given.encode(errors="replace"), self._token.encode())
        return host in self._hosts and origin == own and has_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = PlainTextResponse("Open the address that `agetool review` printed.", 403)
        await (self._app if self._allows(scope) else refusal)(scope, receive, with_headers)


class Api:
    """Each method answers one kind of request, with a response or with what to send as JSON."""

    def __init__(self, path: Path, library: Library, models: Models) -> None:
        self._library, self._session = library, Session(path, library)
        self._looks = Looks(library, models)
        self._editing, self._rendering = threading.Lock(), threading.Lock()
        self._units = lru_cache(1)(lambda _: self._read_units())
        self._last_run = lru_cache(1)(lambda _: last_run(path))

    def _read_units(self) -> tuple:
        faces, embeddings = self._library.embeddings()
        return faces, directions(embeddings)

    def _people(self) -> People:
        with self._editing:
            return self._session.people()

    def _run(self) -> LastRun:
        return self._last_run(signature_of(flags_path(self._session.path)))

    def version(self, asked: Asked) -> Any:
        """Return what changes whenever the page has to be drawn again."""
        paths = self._session.path, flags_path(self._session.path)
        return [*map(signature_of, paths), self._library.state()]

    def state(self, asked: Asked) -> Any:
        version, people, run = self.version({}), self._people(), self._run()
        name = people.spelling(asked.get("person", ""))
        adults = asked["adults"] == "true" if "adults" in asked else "adults" in run.options
        return people.overview(asked.get("search", "")) | {
            "version": version,
            "person": name if name in people.faces else None,  # under the sheet's spelling
            "revision": revision_of(people.sheet.text),
            "title": self._session.path.name,
            "isArchive": people.sheet.is_archive,
            "canUndo": self._session.can_undo(people),
            "adults": adults,
            "hasRun": bool(run.output),
            "flags": len(people.open_flags(run.flags)),
            "command": cast_command(self._library.source, self._session.path, run, adults),
        }

    def person(self, asked: Asked) -> Any:
        return self._people().person(asked["name"], int(asked.get("offset", 0)))

    def similar(self, asked: Asked) -> Any:
        return self._people().similar(asked["name"], *self._units(self._library.state()))

    def flags(self, asked: Asked) -> Any:
        people = self._people()
        flags = people.open_flags(self._run().flags)[:PAGE]
        return [asdict(flag) | {"card": flag.face and people.card(flag.face)} for flag in flags]

    def settings(self, asked: Asked) -> Any:
        """Return a face's card, and the settings that apply to it."""
        card = (people := self._people()).card(asked["face"])
        table = people.sheet.table_for(card["person"], asked["face"]).content
        return card | {"settings": {key: table[key] for key in (*SETTINGS, "ages") if key in table}}

    def thumbnail(self, asked: Asked) -> Response:
        return Response(self._library.thumbnail(asked["face"]), media_type="image/jpeg")

    def before(self, asked: Asked) -> Response:
        with self._rendering:
            jpeg = self._looks.before(asked["face"], int(asked["frame"]))
        return Response(jpeg, media_type="image/jpeg")

    def after(self, asked: Asked) -> Response:
        trial, sheet = checked_settings(json.loads(asked.get("trial", "{}"))), self._people().sheet
        with self._rendering:
            shown = asked["face"], int(asked["frame"])
            jpeg, facts = self._looks.after(sheet, *shown, trial, asked.get("adults") == "true")
        return Response(jpeg, headers={"Facts": json.dumps(facts)}, media_type="image/jpeg")

    def edit(self, asked: Asked) -> Any:
        with self._editing:
            self._session.apply(asked["revision"], asked["action"], asked)
        return {}


def _route(answer: Callable[[Asked], Any], method: str = "GET") -> Route:
    def answered(asked: Asked) -> Any:
        with explaining_limits("this picture"):
            return answer(asked)

    async def endpoint(request: Request) -> Response:
        try:
            asked = await request.json() if method == "POST" else dict(request.query_params)
            result, status = await run_in_threadpool(answered, asked), 200
        except AgetoolError as error:
            result = {"error": str(error)}
            status = 409 if isinstance(error, SheetChangedError) else 422
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            result, status = {"error": f"The request was not understood: {error!r}."}, 400
        if isinstance(result, Response):
            return result
        # Not JSONResponse, which cannot encode a file name that is not UTF-8.
        return Response(json.dumps(result, default=str), status, media_type="application/json")

    return Route(f"/api/{answer.__name__}", endpoint, methods=[method])


def _library(path: Path, source: Path | None, models: Models, stack: ExitStack) -> Library:
    sheet = ArchiveSheet(path) if is_archive_sheet(path) else CastSheet(path)
    if isinstance(sheet, CastSheet):
        stack.enter_context(closing(sheet.analysis.store))
    source = source or Path(os.path.normpath(path.parent / sheet.source))
    if not any(file.exists() for file in inputs_of(source)):
        raise AgetoolError(f"{source}, which {path} is for, is missing. Give it with --source.")
    if isinstance(sheet, CastSheet):
        return FilmLibrary(sheet, source, models)
    catalogue = stack.enter_context(open_catalogue(sheet.analysis_path))
    return ArchiveLibrary(sheet, source, catalogue, models)


def serve_review(
    sheet: str | Path,
    *,
    source: str | Path | None = None,
    port: int = 0,
    models: Models | None = None,
    on_ready: Callable[[str], object] = print,
    stop: threading.Event | None = None,
) -> None:
    """Serve the page until Ctrl-C, or until `stop` is set. `on_ready` is given its address."""
    path, models, token = Path(sheet), models or Models(), secrets.token_urlsafe(24)
    with ExitStack() as stack:
        api = Api(path, _library(path, Path(source) if source else None, models, stack), models)
        try:
            listener = stack.enter_context(socket.create_server((LOOPBACK, port)))
        except (OSError, OverflowError) as error:
            raise AgetoolError(f"Cannot listen on port {port}. Choose another --port.") from error
        port = listener.getsockname()[1]
        readers = (
            *(api.version, api.state, api.person, api.similar, api.flags, api.settings),
            *(api.thumbnail, api.before, api.after),
        )
        page = Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
        routes = [
            Mount(f"/{token}", routes=[*map(_route, readers), _route(api.edit, "POST"), page])
        ]
        app = Starlette(routes=routes, middleware=[Middleware(Guard, token=token, port=port)])
        quiet = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
        server = uvicorn.Server(uvicorn.Config(app, proxy_headers=False, **quiet))  # type: ignore[arg-type]

        def stop_when_asked(event: threading.Event) -> None:
            server.should_exit = event.wait()

        if stop:
            threading.Thread(target=stop_when_asked, args=[stop], daemon=True).start()
        on_ready(f"http://{LOOPBACK}:{port}/{token}/")
        server.run([listener])
