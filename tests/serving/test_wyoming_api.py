"""Wyoming, as Home Assistant speaks it."""

import asyncio
import json
import socket

import numpy as np
import pytest
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.ping import Ping
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

import stretto
from servers import eventually, integers
from stretto.serving import limits

SEVERAL = "We work. Was it late?\n\nIt was not, and we went home."


def assert_same(events, speech):
    start, *chunks, stop = events
    assert (start.type, {chunk.type for chunk in chunks}, stop.type) == ("audio-start", {"audio-chunk"}, "audio-stop")
    assert {(e.data["rate"], e.data["width"], e.data["channels"]) for e in events[:-1]} == {(speech.sample_rate, 2, 1)}
    served = np.frombuffer(b"".join(chunk.payload for chunk in chunks), "<i2")
    np.testing.assert_allclose(served, integers(speech.samples), atol=1, rtol=0)


def line(kind, **fields):
    return json.dumps({"type": kind, **fields}).encode() + b"\n"


def test_the_librarys_client_gets_the_voices_and_speech_whole_and_streamed(server, voice):
    async def ask(client, messages, last):
        for message in messages:
            await client.write_event(message.event())
        events = [await client.read_event()]
        while events[-1].type != last:
            events.append(await client.read_event())
        return events

    async def converse():
        chunks = [SynthesizeChunk(SEVERAL[start : start + 3]) for start in range(0, len(SEVERAL), 3)]
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            return (
                await ask(client, [Describe()], "info"),
                await ask(
                    client, [SynthesizeStart(), *chunks, Synthesize(SEVERAL), SynthesizeStop()], "synthesize-stopped"
                ),
                await ask(client, [Synthesize(SEVERAL)], "audio-stop"),
                await ask(client, [Ping("there?")], "pong"),
            )

    [info], streamed, whole, [pong] = asyncio.run(converse())
    [program] = Info.from_event(info).tts
    assert program.installed and program.supports_synthesize_streaming and program.attribution.name
    assert [(each.name, each.languages, each.installed) for each in program.voices[:2]] == [
        ("source-filter", ["en_US"], True),
        ("pair", ["de_AT"], True),
    ]
    assert [speaker.name for speaker in program.voices[1].speakers] == ["Ann", "Björn"]
    assert_same(streamed[:-1], voice.speak(SEVERAL))
    assert_same(whole, voice.speak(SEVERAL))
    assert pong.data["text"] == "there?"


def test_a_sentence_is_spoken_while_the_text_is_still_coming(server):
    with server.wyoming() as client:
        client.send(SynthesizeStart(), SynthesizeChunk("We work. We"))
        assert [event.type for event in client.until("audio-chunk")] == ["audio-start", "audio-chunk"]


def test_clients_that_wait_for_text_hold_no_core(server, voice):
    with server.wyoming() as one, server.wyoming() as two, server.wyoming() as three:
        for waiting in (one, two):
            waiting.send(SynthesizeStart(), SynthesizeChunk("We work. We"))
            waiting.until("audio-chunk")
        three.send(Synthesize("We work."))
        three.socket.shutdown(socket.SHUT_WR)  # as netcat does
        assert_same(three.until(), voice.speak("We work."))


@pytest.mark.parametrize(
    ("asked", "speaker"),
    [
        (SynthesizeVoice("pair"), "Ann"),
        (SynthesizeVoice("pair", "en_US", "Björn"), "Björn"),
        (SynthesizeVoice(language="de-DE", speaker="Björn"), "Björn"),
    ],
)
def test_a_request_chooses_by_name_or_language_and_by_speaker(server, pair, asked, speaker):
    with server.wyoming() as client:
        client.send(Synthesize("A hen.", asked))
        assert_same(client.until("audio-stop"), stretto.Voice.load(pair).speak("A hen.", speaker=speaker))


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        ([Synthesize("Hi.", SynthesizeVoice("other"))], "voice_not_found"),
        ([SynthesizeStart(SynthesizeVoice("pair", speaker="Cy"))], "voice_not_found"),
        ([Synthesize("Hi.", SynthesizeVoice(language="fi"))], "language_not_found"),
        ([Synthesize("")], "cannot_be_spoken"),
        ([SynthesizeStart(), SynthesizeStop()], "cannot_be_spoken"),
        ([Synthesize("a" * 20_001)], "too_large"),
        ([SynthesizeStart(), *[SynthesizeChunk(" " * 1000)] * 100], "too_large"),
        ([line("synthesize", data_length=10**12)], "too_large"),
        ([line("audio-chunk", payload_length=10**12)], "too_large"),
        ([b"{" * 600_000], "too_large"),
        ([line("synthesize", data={"text": 7})], "malformed"),
        ([line("synthesize", data={"text": "Hi.", "voice": "pair"})], "malformed"),
        ([line("synthesize", data=[])], "malformed"),
        ([line("synthesize", data_length="2")], "malformed"),
        ([line("synthesize", data_length=1.5), b"{}"], "malformed"),
        ([line(7)], "malformed"),
        ([b"{}\n"], "malformed"),
        ([b"[]\n"], "malformed"),
        ([b"[" * 100_000 + b"\n"], "malformed"),
        ([b"\xff\n"], "malformed"),
        ([SynthesizeChunk("Hi.")], "malformed"),
        ([SynthesizeStart(), SynthesizeStart()], "malformed"),
        # What a web page can make a browser send.
        ([b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", line("synthesize", data={"text": "Hi."})], "malformed"),
    ],
)
def test_a_bad_request_gets_an_error_and_the_connection_ends(server, sent, code):
    with server.wyoming() as client:
        client.send(*sent)
        assert [(event.type, event.data["code"]) for event in client.until()] == [("error", code)]


def test_unknown_events_are_ignored(server):
    with server.wyoming() as client:
        client.send(line("audio-chunk", payload_length=2), b"ab", Describe())
        assert [event.type for event in client.until("info")] == ["info"]


@pytest.mark.parametrize("sent", [[], [b'{"type"'], [SynthesizeStart(), SynthesizeChunk("We")]])
def test_an_idle_or_slow_client_is_dropped(server, monkeypatch, sent):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(limits, "STREAM_SECONDS", 0.1)
    with server.wyoming() as client:
        client.send(*sent)
        assert [event.data["code"] for event in client.until()] == ["timeout"]


@pytest.mark.parametrize("limit", ["UTTERANCES", "CONNECTIONS"])
def test_one_too_many_is_refused_until_another_leaves(server, monkeypatch, limit):
    def first_answer():
        with server.wyoming() as client:
            client.send(Synthesize("We work."))
            return client.until("audio-stop")[0]

    with server.wyoming() as holder:
        holder.send(SynthesizeStart(), Ping())
        holder.until("pong")
        monkeypatch.setattr(limits, limit, 1)
        assert first_answer().data["code"] == "server_busy"
    eventually(lambda: first_answer().type == "audio-start")


@pytest.mark.parametrize("sent", [[Synthesize("Hi.")], [SynthesizeStart(), SynthesizeChunk("Hi.")]])
def test_a_client_that_leaves_stops_its_work(server, script, sent):
    script.count = 10**6
    with server.wyoming() as client:
        client.send(*sent)
        client.until("audio-chunk")
    script.go.set()
    eventually(lambda: script.ended)
    assert script.made <= 5
