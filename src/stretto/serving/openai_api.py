"""OpenAI's speech API, with lists of the voices and a health check."""

import asyncio
import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from stretto.serving import limits
from stretto.serving.access import LOCAL_ORIGIN, require_key, require_local
from stretto.serving.catalogue import Catalogue, Choice
from stretto.serving.encoding import RESPONSE_FORMATS
from stretto.serving.limits import RefusedError
from stretto.serving.speaking import Speaking

# Front ends send OpenAI's own voices' names until they are told otherwise.
_STOCK_VOICES = "alloy ash ballad cedar coral default echo fable marin nova onyx sage shimmer verse"
_SPEEDS = 0.1, 10.0  # that a voice takes
_BYTES_PER_SEND = 48 * 1024
_DONE = {"type": "speech.audio.done", "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}}


class SpeechRequest(BaseModel, strict=True):
    """Other fields, such as `instructions`, are ignored."""

    model: str
    input: str = Field(min_length=1, max_length=limits.INPUT_CHARACTERS)
    voice: str
    speed: float | None = Field(None, ge=0.25, le=4)
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] | None = None
    stream_format: Literal["audio", "sse"] | None = None

    @field_validator("voice", mode="before")
    @classmethod
    def _by_id(cls, voice: object) -> object:
        return voice.get("id") if isinstance(voice, dict) else voice


def error_response(error: RefusedError) -> JSONResponse:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    body = {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(error.status)
    return JSONResponse({"error": body}, error.status, headers)


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. Speech is at POST /v1/audio/speech, so a client's base URL ends in /v1."
        error = RefusedError(error.status_code, "unknown_url", message)
    return error_response(error) if isinstance(error, RefusedError) else Response(status_code=400)


async def _read(request: Request) -> SpeechRequest:
    # A browser sends the other types from any site without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RefusedError(415, "not_json", "Send JSON, with the header 'Content-Type: application/json'.")
    if int(request.headers.get("content-length", 0)) > limits.MESSAGE_BYTES:
        raise limits.too_large()
    body = bytearray()
    try:
        async with asyncio.timeout(limits.PATIENCE_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > limits.MESSAGE_BYTES:
                    raise limits.too_large()
        return SpeechRequest.model_validate_json(body)
    except TimeoutError:
        raise limits.too_slow() from None
    except ValidationError as error:
        fault = error.errors()[0]
        param = str(fault["loc"][0]) if fault["loc"] else None
        raise RefusedError(400, fault["type"], f"{param or 'The body'}: {fault['msg']}.", param) from None


def _choose(catalogue: Catalogue, asked: SpeechRequest) -> Choice:
    """`voice` decides. If it is one of OpenAI's, `model` may name a voice instead."""
    usual = catalogue.named(asked.model) or Choice(catalogue.voices[0])
    speakers = (catalogue.speaker(asked.voice, served) for served in (usual.served, *catalogue.voices))
    if choice := catalogue.named(asked.voice) or next(filter(None, speakers), None):
        return choice
    if asked.voice.lower() in _STOCK_VOICES.split():
        return usual
    raise catalogue.unknown(asked.voice)


def _speed(choice: Choice, factor: float | None) -> float | None:
    if factor is None or factor == 1:
        return None
    if choice.served.speed is None:
        raise RefusedError(400, "unsupported_value", f"{choice.name} cannot change its speed. Leave it at 1.", "speed")
    return min(max(choice.served.speed * factor, _SPEEDS[0]), _SPEEDS[1])


def _event(data: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


async def _until_it_leaves(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class _SpeechResponse(Response):
    """Unlike Starlette's streams, it can still be an error until its first audio."""

    def __init__(self, speaking: Speaking, choice: Choice, asked: SpeechRequest) -> None:
        self._speaking, self._choice, self._asked = speaking, choice, asked
        self._format, self._sse = RESPONSE_FORMATS[asked.response_format or "mp3"], asked.stream_format == "sse"
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._answer(scope, receive, send)),
                group.create_task(_until_it_leaves(receive)),
            ]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A response that fails midway is left unfinished, so its client sees a broken connection, not an end."""
        try:
            with suppress(TimeoutError):
                await self._stream(send)
        except RefusedError as error:
            if not self._started:
                await error_response(error)(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        speed = _speed(self._choice, self._asked.speed)
        with self._speaking.utterance(self._choice, self._asked.input, self._format.encode, speed) as utterance:
            async for chunk in utterance:
                async with utterance.in_time():
                    for start in range(0, len(chunk), _BYTES_PER_SEND):
                        await self._send_audio(send, chunk[start : start + _BYTES_PER_SEND])
            async with utterance.in_time():
                if not self._started:  # the text was a pause of no length
                    await self._send_audio(send, b"")
                await send({"type": "http.response.body", "body": _event(_DONE) if self._sse else b""})

    async def _send_audio(self, send: Send, audio: bytes) -> None:
        if not self._started:
            kind = "text/event-stream" if self._sse else self._format.media_type
            headers = Headers({"content-type": kind, "cache-control": "no-store", "x-accel-buffering": "no"})
            await send({"type": "http.response.start", "status": 200, "headers": headers.raw})
            self._started = True
        body = _event({"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()}) if self._sse else audio
        await send({"type": "http.response.body", "body": body, "more_body": True})


@dataclass(frozen=True)
class _Guard:
    app: ASGIApp
    key: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        try:
            if not self.key:
                require_local(Headers(scope=scope))
            elif scope["path"] != "/health":
                require_key(Headers(scope=scope), self.key)
        except RefusedError as error:
            answer = error_response(error)
        await answer(scope, receive, send)


def application(catalogue: Catalogue, speaking: Speaking, key: str) -> Starlette:
    async def speech(request: Request) -> Response:
        asked = await _read(request)
        return _SpeechResponse(speaking, _choose(catalogue, asked), asked)

    def fixed(path: str, body: dict[str, Any]) -> Route:
        async def answer(request: Request) -> Response:
            return JSONResponse(body)

        return Route(path, answer)

    voices = [
        {"id": each.name, "name": each.name, "language": each.served.language or None}
        for each in catalogue.choices.values()
    ]
    models = [{"id": each.name, "object": "model", "created": 0, "owned_by": "stretto"} for each in catalogue.voices]
    routes = [
        Route("/v1/audio/speech", speech, methods=["POST"]),
        fixed("/v1/audio/voices", {"voices": voices}),
        fixed("/v1/models", {"object": "list", "data": models}),
        fixed("/v1/audio/models", {"models": models}),  # where Open WebUI looks
        fixed("/health", {"status": "ok"}),
    ]
    pages = Middleware(
        CORSMiddleware, allow_origin_regex=".*" if key else LOCAL_ORIGIN, allow_methods=["*"], allow_headers=["*"]
    )
    handlers = dict.fromkeys((RefusedError, HTTPException, ClientDisconnect), _refused)
    return Starlette(routes=routes, middleware=[pages, Middleware(_Guard, key)], exception_handlers=handlers)
