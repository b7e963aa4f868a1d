"""The studio's routes, and how requests and failures cross HTTP."""

import json
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from stretto.errors import InputError, StrettoError
from stretto.files import replacing
from stretto.workbench.adding import batch_folder
from stretto.workbench.api import VoiceApi
from stretto.workbench.folder import ConflictError, StudioFolder, file_name
from stretto.workbench.guard import guarded
from stretto.workbench.listening import download_path
from stretto.workbench.processes import Workers
from stretto.workbench.prompts import built_in_languages

FILE_BYTES, TAKE_BYTES, JSON_BYTES = 1_000_000_000, 30_000_000, 1_000_000
_PAGE = Path(__file__).with_name("page")
# Stated here, because Windows takes them from a registry that is often wrong about scripts.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# A survey for links is slow in a large voice. The list of clips makes its own, and a sound checks its one path.
_SELF_CHECKING = ("clips", "rows", "sound")

_checked: Callable[[Callable[..., Any]], Callable[..., Any]] = cache(validate_call)


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    refusal = HTTPException(413, f"That is larger than the limit of {limit // 10**6:,} MB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise refusal
        yield chunk


async def _body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


async def _call(function: Callable[..., Any], request: Request) -> Response:
    arguments: Any = request.query_params
    try:
        if request.method == "POST":
            arguments = json.loads(await _body(request, JSON_BYTES) or "{}")
        arguments = {str(name): value for name, value in arguments.items()}
    except (ValueError, AttributeError, RecursionError):
        raise InputError("The request is not a JSON object.") from None
    result = await run_in_threadpool(lambda: _checked(function)(**arguments))
    if isinstance(result, bytes | tuple):
        wav, warnings = result if isinstance(result, tuple) else (result, [])
        return Response(wav, media_type="audio/wav", headers={"Stretto-Warnings": quote(json.dumps(warnings[:3]))})
    return _json(result)


class _Studio:
    def __init__(self, folder: StudioFolder, workers: Workers) -> None:
        self._folder, self._workers, self._apis = folder, workers, dict[str, VoiceApi]()

    def read_ahead(self) -> None:
        """A long list takes a second to read, which can pass while the browser starts."""
        for name in self._folder.voices():
            with suppress(StrettoError, OSError):  # the page shows it when the voice is opened
                self._open(name).clips.listing()

    def _api(self, request: Request) -> VoiceApi:
        api = self._open(request.path_params["voice"])
        if request.path_params.get("action") not in _SELF_CHECKING:
            api.voice.survey()
        return api

    def _open(self, name: str) -> VoiceApi:
        voice = self._folder.open(name)
        return self._apis.setdefault(voice.name, VoiceApi(voice, self._workers))

    def _list(self) -> dict[str, Any]:
        return {
            "folder": str(self._folder.path),
            "voices": list(self._folder.voices()),
            "can_create": not self._folder.is_a_voice,
            "languages": built_in_languages(),
            "file_bytes": FILE_BYTES,
        }

    def _create(self, name: str, language: str) -> str:
        return self._folder.create(name, language).name

    async def voices(self, request: Request) -> Response:
        return await _call(self._create if request.method == "POST" else self._list, request)

    async def voice(self, request: Request) -> Response:
        api = await run_in_threadpool(self._api, request)
        if (method := getattr(api, f"{request.method.lower()}_{request.path_params['action']}", None)) is None:
            raise HTTPException(404)
        return await _call(method, request)

    async def take(self, request: Request) -> Response:
        api, wav = await run_in_threadpool(self._api, request), await _body(request, TAKE_BYTES)
        return _json(await run_in_threadpool(api.clips.add_take, wav, request.query_params.get("text", "")))

    async def file(self, request: Request) -> Response:
        api, query = await run_in_threadpool(self._api, request), request.query_params
        path = batch_folder(api.voice, query.get("batch", "")) / file_name(query.get("name", ""))
        if os.path.lexists(path):
            raise ConflictError(f"Two files are called {path.name}. Rename one, or drop them one after the other.")
        with replacing(path) as partial, partial.open("wb") as file:
            async for chunk in _chunks(request, FILE_BYTES):
                await run_in_threadpool(file.write, chunk)
        return _json(path.name)

    def download(self, request: Request) -> Response:
        path = download_path(self._api(request).voice, request.query_params.get("piper") == "true")
        if not path.is_file():
            raise InputError("The voice has not been exported yet. Choose Download under Listen.")
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")

    def failure(self, request: Request, error: Exception) -> Response:
        status, text = 500, f"This is a fault in Stretto ({type(error).__name__}: {error}). The terminal has more."
        if isinstance(error, HTTPException):
            status, text = error.status_code, error.detail
        elif isinstance(error, ValidationError):
            first = error.errors()[0]
            status, text = 400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
        elif isinstance(error, StrettoError | OSError | ClientDisconnect):
            status, text = 409 if isinstance(error, ConflictError) else 400, str(error)
        return _json({"error": text}, status)


def _page(request: Request) -> Response:
    if (name := request.path_params.get("name", "index.html")) not in {path.name for path in _PAGE.iterdir()}:
        raise HTTPException(404)
    return Response((_PAGE / name).read_bytes(), media_type=_TYPES[Path(name).suffix])


def application(folder: StudioFolder, workers: Workers) -> ASGIApp:
    studio = _Studio(folder, workers)
    threading.Thread(target=studio.read_ahead, daemon=True).start()
    routes = [
        Route("/", _page),
        Route("/page/{name}", _page),
        Route("/api/voices", studio.voices, methods=["GET", "POST"]),
        Route("/api/voices/{voice}/take", studio.take, methods=["POST"]),
        Route("/api/voices/{voice}/file", studio.file, methods=["POST"]),
        Route("/api/voices/{voice}/download", studio.download),
        Route("/api/voices/{voice}/{action}", studio.voice, methods=["GET", "POST"]),
    ]
    failures = (HTTPException, ValidationError, StrettoError, OSError, ClientDisconnect, Exception)
    return guarded(Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, studio.failure)))
