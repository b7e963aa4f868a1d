"""The Wyoming protocol, which Home Assistant speaks."""

import asyncio
from contextlib import suppress
from typing import TypeVar, cast

from pydantic import BaseModel, ValidationError
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import Attribution, Describe, Info, TtsProgram, TtsVoice, TtsVoiceSpeaker
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeStopped

from stretto.serving import limits
from stretto.serving.catalogue import Catalogue, Choice
from stretto.serving.encoding import raw
from stretto.serving.limits import RefusedError
from stretto.serving.speaking import Speaking, Utterance
from stretto.version import VERSION

_BYTES_PER_CHUNK = 4096


class _Voice(BaseModel):
    name: str | None = None
    language: str | None = None
    speaker: str | None = None


class _Data(BaseModel):
    """The library takes an event's fields as they come, of any type."""

    voice: _Voice | None = None


class _Text(_Data):
    text: str


Data = TypeVar("Data", bound=_Data)


def _malformed(cause: str) -> RefusedError:
    return RefusedError(400, "malformed", f"The event is not valid. {cause}.")


def _checked(kind: type[Data], event: Event) -> Data:
    try:
        return kind.model_validate(event.data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _malformed(f"{'.'.join(map(str, fault['loc'])) or 'data'}: {fault['msg']}") from None


def _require_short(characters: int) -> None:
    if characters > limits.WYOMING_CHARACTERS:
        message = f"The text has more than {limits.WYOMING_CHARACTERS:,} characters. Send it as several requests."
        raise RefusedError(413, "too_large", message)


def _info(catalogue: Catalogue) -> Info:
    credit = Attribution(name="Stretto", url="")
    voices = [
        TtsVoice(
            name=each.name,
            attribution=credit,
            installed=True,
            description=each.name,
            version=None,
            languages=[each.language or "und"],
            speakers=[TtsVoiceSpeaker(name) for name in each.voice.speakers] or None,
        )
        for each in catalogue.voices
    ]
    program = TtsProgram(
        "Stretto", credit, True, "Stretto's voices", VERSION, voices, supports_synthesize_streaming=True
    )
    return Info(tts=[program])


def _choose(catalogue: Catalogue, asked: _Voice | None) -> Choice:
    asked = asked or _Voice()
    usual = catalogue.speaking(asked.language) if asked.language and not asked.name else catalogue.voices[0]
    name = "/".join(filter(None, [asked.name or usual.name, asked.speaker]))
    if (choice := catalogue.named(name)) is None:
        raise catalogue.unknown(name)
    return choice


class _BoundedReader:
    """The library would read whatever length a header claims, and takes a broken header for the end."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    async def readline(self) -> bytes:
        try:
            return await self._reader.readuntil()
        except asyncio.LimitOverrunError:
            raise limits.too_large() from None

    async def readexactly(self, count: int) -> bytes:
        if count > limits.MESSAGE_BYTES:
            raise limits.too_large()
        return await self._reader.readexactly(count)


class _Connection:
    def __init__(
        self, catalogue: Catalogue, speaking: Speaking, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._catalogue, self._speaking, self._writer = catalogue, speaking, writer
        self._reader = cast(asyncio.StreamReader, _BoundedReader(reader))

    async def converse(self) -> None:
        """It ends only by an error, such as the end of the client's input."""
        while True:
            async with asyncio.timeout(limits.PATIENCE_SECONDS):
                event = await self._request()
            if Synthesize.is_type(event.type):
                asked = _checked(_Text, event)
                _require_short(len(asked.text))
                choice = _choose(self._catalogue, asked.voice)
                with self._speaking.utterance(choice, asked.text, raw) as utterance:
                    await self._speak(choice, utterance)
            elif SynthesizeStart.is_type(event.type):
                await self._speak_as_it_comes(_choose(self._catalogue, _checked(_Data, event).voice))
            elif SynthesizeChunk.is_type(event.type) or SynthesizeStop.is_type(event.type):
                raise _malformed("Send synthesize-start first")

    async def _request(self) -> Event:
        """The next event that is about speech. The protocol has a server ignore those that it does not know."""
        while True:
            try:
                event = await async_read_event(self._reader)
            except (AttributeError, KeyError, TypeError, RecursionError):
                event = None
            if event is None or not isinstance(event.type, str) or not isinstance(event.data, dict):
                raise _malformed("Send a line of JSON that has a type")
            if event.type.startswith("synthesize"):
                return event
            if Describe.is_type(event.type):
                await self._send(_info(self._catalogue))
            elif Ping.is_type(event.type):
                text = event.data.get("text")
                await self._send(Pong(text if isinstance(text, str) and text.isprintable() else None))
            await asyncio.sleep(0)  # a flood of events must not hold up other clients

    async def _send(self, message: Eventable) -> None:
        await async_write_event(message.event(), self._writer)

    async def _speak(self, choice: Choice, utterance: Utterance) -> None:
        form, started = (choice.served.voice.sample_rate, 2, 1), False
        async for audio in utterance:
            async with utterance.in_time():
                if not started:
                    await self._send(AudioStart(*form))
                    started = True
                for start in range(0, len(audio), _BYTES_PER_CHUNK):
                    await self._send(AudioChunk(*form, audio[start : start + _BYTES_PER_CHUNK]))
        async with utterance.in_time():
            await self._send(AudioStop())

    async def _speak_as_it_comes(self, choice: Choice) -> None:
        with self._speaking.utterance(choice, None, raw) as utterance:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._take_text(utterance))
                    group.create_task(self._speak(choice, utterance))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            async with utterance.in_time():
                await self._send(SynthesizeStopped())

    async def _take_text(self, utterance: Utterance) -> None:
        """The whole `synthesize` that comes among the chunks is for servers that cannot stream."""
        characters = 0
        async with asyncio.timeout(limits.STREAM_SECONDS):
            while not SynthesizeStop.is_type((event := await self._request()).type):
                if SynthesizeStart.is_type(event.type):
                    raise _malformed("Send synthesize-stop before another synthesize-start")
                if SynthesizeChunk.is_type(event.type) and (text := _checked(_Text, event).text):
                    _require_short(characters := characters + len(text))
                    utterance.add_text(text)
        utterance.end_text()


async def _refuse(error: RefusedError, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async with asyncio.timeout(limits.LINGER_SECONDS):
        await async_write_event(Error(str(error).encode(errors="replace").decode(), error.code).event(), writer)
        writer.write_eof()
        while await reader.read(limits.MESSAGE_BYTES):
            pass


class WyomingServer:
    def __init__(self, catalogue: Catalogue, speaking: Speaking) -> None:
        self._catalogue, self._speaking = catalogue, speaking
        self._clients: set[asyncio.Task[None]] = set()

    def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._answer(reader, writer, len(self._clients) >= limits.CONNECTIONS))
        self._clients.add(task)
        task.add_done_callback(self._clients.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, excess: bool) -> None:
        """Home Assistant ignores errors, so the connection ends after one."""
        writer.transport.set_write_buffer_limits(0)  # so that what was sent has left this process
        with suppress(OSError, asyncio.IncompleteReadError):
            try:
                if excess:
                    raise limits.busy()
                await _Connection(self._catalogue, self._speaking, reader, writer).converse()
            except TimeoutError:
                await _refuse(limits.too_slow(), reader, writer)
            except RefusedError as error:
                await _refuse(error, reader, writer)

    async def disconnect(self) -> None:
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)
