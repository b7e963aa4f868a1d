"""OpenAI's speech API, through its own client where that can send the request."""

import base64
import http.client
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import openai
import pytest
import soundfile
import soxr

import stretto
from corpora import tone
from servers import asking, eventually, integers
from stretto.serving import limits
from stretto.serving.encoding import RESPONSE_FORMATS
from stretto.serving.speaking import Utterance

SEVERAL = "We work. Was it late?\n\nIt was not, and we went home."
DECODE = """
import av, sys
for frame in av.open(sys.stdin.buffer, "r", "aac").decode(audio=0):
    assert frame.sample_rate == 24000
    sys.stdout.buffer.write(bytes(frame.planes[0])[: 4 * frame.samples])
"""


@pytest.fixture
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=f"http://127.0.0.1:{server.port}/v1", api_key="-", max_retries=0, http_client=direct
    ) as c:
        yield c


def heard(data):
    return soundfile.read(io.BytesIO(data), dtype="int16")[0]


def assert_same(served, speech):
    """The last bit may be rounded otherwise."""
    np.testing.assert_allclose(served, speech.samples * 32768, atol=1.01, rtol=0)


@pytest.mark.parametrize("text", ["We work.", SEVERAL])
@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_lossless_formats_hold_speaks_samples(client, voice, text, kind):
    response = client.audio.speech.create(**asking(text, response_format=kind), instructions="Be brief.")
    assert response.response.headers["content-type"] == f"audio/{kind}"
    assert soundfile.info(io.BytesIO(response.content)).samplerate == voice.sample_rate
    assert_same(heard(response.content), voice.speak(text))


def test_pcm_is_speaks_samples_at_24_khz(client, voice):
    served = np.frombuffer(client.audio.speech.create(**asking(SEVERAL, response_format="pcm")).content, "<i2")
    expected = soxr.resample(voice.speak(SEVERAL).samples, voice.sample_rate, 24_000)
    np.testing.assert_allclose(served, integers(expected), atol=1, rtol=0)


@pytest.mark.parametrize("kind", [openai.omit, "opus", "aac"], ids=["mp3 by default", "opus", "aac"])
def test_lossy_formats_hold_every_sentence_in_its_place(client, monkeypatch, voice, kind):
    rate = voice.sample_rate
    pieces = [stretto.Speech(tone(1, hz, rate), rate) for hz in (300, 500, 700)]
    monkeypatch.setattr(stretto.Voice, "stream", lambda *_, **__: iter(pieces))
    data = client.audio.speech.create(**asking(response_format=kind)).content
    if kind == "aac":
        decoded = subprocess.run([sys.executable, "-c", DECODE], input=data, capture_output=True, check=True).stdout
        samples, rate = np.frombuffer(decoded, np.float32), 24_000
    else:
        samples, rate = soundfile.read(io.BytesIO(data))
        assert soundfile.info(io.BytesIO(data)).subtype == ("OPUS" if kind == "opus" else "MPEG_LAYER_III")
    assert 3 <= len(samples) / rate < 3.3  # a codec pads both ends
    assert [np.abs(np.fft.rfft(second)).argmax() for second in samples[: 3 * rate].reshape(3, -1)] == [300, 500, 700]
    assert np.square(samples).sum() / rate == pytest.approx(3 * np.square(tone(1)).mean(), rel=0.15)


@pytest.mark.parametrize("rate", [16_000, 21_000, 44_100])
@pytest.mark.parametrize("kind", ["mp3", "opus", "flac"])
def test_a_voice_may_have_any_rate(kind, rate):
    samples, written = soundfile.read(io.BytesIO(b"".join(RESPONSE_FORMATS[kind].encode([tone(1, rate=rate)], rate))))
    assert 0.999 < len(samples) / written < 1.2


@pytest.mark.parametrize("kind", RESPONSE_FORMATS)
def test_a_pause_of_no_length_is_still_an_answer(server, kind):
    assert server.ask(asking('<break time="0s"/>', response_format=kind)).status == 200


def test_events_carry_the_same_bytes(client):
    with client.audio.speech.with_streaming_response.create(**asking(SEVERAL), stream_format="sse") as response:
        assert response.headers["content-type"] == "text/event-stream"
        *deltas, done = [json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line]
    assert ({delta["type"] for delta in deltas}, done["type"]) == ({"speech.audio.delta"}, "speech.audio.done")
    audio = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert audio == client.audio.speech.create(**asking(SEVERAL)).content


@pytest.mark.parametrize("kind", ["wav", "pcm", "mp3", "opus", "aac"])
def test_the_first_sentence_is_sent_before_the_second_is_made(client, script, kind):
    script.seconds = 2
    with client.audio.speech.with_streaming_response.create(**asking(response_format=kind)) as response:
        chunks = response.iter_bytes()
        assert len(next(chunks)) > 200
        assert script.made == 1
        script.go.set()
        assert b"".join(chunks)


def test_speed_is_a_factor_on_the_voices_own(client, voice):
    for speed in (0.25, 1, 4):
        assert_same(
            heard(client.audio.speech.create(**asking(speed=speed)).content), voice.speak("We work.", speed=speed)
        )


@pytest.mark.parametrize(
    ("model", "name", "speaker"),
    [
        ("tts-1", "pair", "Ann"),
        ("tts-1", {"id": "pair/Björn"}, "Björn"),
        ("tts-1", "Bjo\u0308rn", "Björn"),
        ("pair", "nova", "Ann"),
        ("pair/Björn", "alloy", "Björn"),
    ],
)
def test_a_request_chooses_its_voice_and_speaker(client, pair, model, name, speaker):
    served = client.audio.speech.create(**asking("A hen.", model=model, voice=name)).content
    assert_same(heard(served), stretto.Voice.load(pair).speak("A hen.", speaker=speaker))


def test_the_voices_are_listed(client, server):
    assert [model.id for model in client.models.list()] == ["source-filter", "pair", "steady.v2"]
    voices = {each["id"]: each["language"] for each in server.ask(path="/v1/audio/voices").json["voices"]}
    assert list(voices) == ["source-filter", "pair", "pair/Ann", "pair/Björn", "steady.v2"]
    assert voices["pair/Ann"] == "de_AT"
    assert server.ask(path="/health").json == {"status": "ok"}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"input": "a" * 4097}, "input", "4096"),
        ({"input": ""}, "input", "at least 1"),
        ({"input": " \n"}, "input", "empty"),
        ({"input": 7}, "input", "string"),
        ({"model": None}, "model", "string"),
        ({"voice": {}}, "voice", "string"),
        ({"voice": "pair/Cy"}, "voice", "source-filter, pair, steady.v2, pair/Ann"),
        ({"speed": 4.1}, "speed", "4"),
        ({"speed": True}, "speed", "number"),
        ({"speed": 2, "voice": "steady.v2"}, "speed", "cannot change its speed"),
        ({"response_format": "ogg"}, "response_format", "'opus'"),
        ({"stream_format": "ws"}, "stream_format", "'sse'"),
    ],
)
def test_a_bad_field_is_named(client, fields, param, words):
    with pytest.raises(openai.BadRequestError, match=words) as raised:
        client.audio.speech.create(**asking() | fields)
    assert (raised.value.param, raised.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b"[" * 100_000, json.dumps(asking("\ud800")), json.dumps(asking(speed=float("nan")))],
    ids=range(7),
)
def test_a_malformed_body_gets_openais_error(server, body):
    answer = server.ask(body)
    assert (answer.status, set(answer.error)) == (400, {"message", "type", "param", "code"})


def test_a_wrong_address_says_where_speech_is(server):
    for answer, status in ((server.ask(asking(), "/audio/speech"), 404), (server.ask(), 405)):
        assert answer.status == status
        assert "POST /v1/audio/speech" in answer.error["message"]


def test_a_large_body_is_refused_before_it_has_come(server):
    assert server.ask(b"{", Content_Length=str(10**12)).error["code"] == "too_large"
    assert server.ask(iter([b" " * 65_536] * 40)).status == 413


def test_one_request_too_many_is_refused_while_the_others_go_on(client, server, script, monkeypatch):
    monkeypatch.setattr(limits, "UTTERANCES", 1)
    with closing(server.begin(asking())) as first:
        response = first.getresponse()
        with pytest.raises(openai.RateLimitError):
            client.audio.speech.create(**asking())
        script.go.set()
        assert len(heard(response.read())) == 8000
    assert server.ask(asking()).status == 200


def test_one_connection_too_many_is_refused(server, monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 1)
    with server.connect():
        assert server.ask(asking()).error["code"] == "server_busy"
    eventually(lambda: server.ask(path="/health").status == 200)


@pytest.mark.parametrize("kind", ["wav", "flac", "aac"])
def test_a_client_that_leaves_stops_its_work(server, script, kind):
    script.count = 10**6
    with closing(server.begin(asking(response_format=kind))):
        eventually(lambda: script.made)
    server.ask(path="/health")  # by now the server has seen it go
    script.go.set()
    eventually(lambda: script.ended)
    assert script.made <= 3


def test_a_client_that_does_not_read_is_not_run_ahead_of_and_is_dropped(server, script, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(Utterance, "due", property(lambda _: 0, lambda *_: None), raising=False)  # all of it was heard
    script.count, script.seconds = 1000, 100
    script.go.set()
    with closing(server.begin(asking())):
        eventually(lambda: script.ended)
    assert script.made < 50


def test_slow_and_idle_clients_are_dropped(server, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.1)
    with server.connect() as silent, server.connect() as slow:
        slow.sendall(b"POST /v1/audio/speech HTTP/1.1\r\nHost: loc")
        assert server.ask(b"{", Content_Length="20").status == 408
        assert silent.recv(1) == slow.recv(1) == b""


def test_a_failure_midway_does_not_look_like_the_end(server, script):
    script.then = lambda: 1 / 0
    script.go.set()
    with pytest.raises(http.client.IncompleteRead):
        server.ask(asking())


def test_eight_clients_at_once_get_their_own_speech(server, voice):
    texts = [" ".join(["We work."] * (1 + index % 2) + ["No"] * index) for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for text, answer in zip(texts, pool.map(server.ask, map(asking, texts)), strict=True):
            assert_same(heard(answer.body), voice.speak(text))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:5002"}, 200),
        ({"Host": "[::1]:5002"}, 200),
        ({"Host": "host.docker.internal:5002"}, 200),
        ({"Host": "rebound.example:5002"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Origin": "tauri://localhost"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://localhost.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Type": "application/json; charset=utf-8"}, 200),
        ({"Content_Type": "text/plain; application/json"}, 415),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_only_local_programs_and_pages_are_answered(server, script, headers, status):
    script.count = 1
    answer = server.ask(asking(), **headers)
    assert (answer.status, script.begun) == (status, status == 200)
    assert answer.headers["access-control-allow-origin"] == (headers.get("Origin") if status == 200 else None)


def test_a_browser_is_told_that_only_local_pages_may_ask(server):
    asks = {"Access_Control_Request_Method": "POST", "Access_Control_Request_Headers": "authorization,content-type"}
    for origin, allowed in (("http://127.0.0.1:8080", "http://127.0.0.1:8080"), ("https://site.example", None)):
        assert server.ask(method="OPTIONS", Origin=origin, **asks).headers["access-control-allow-origin"] == allowed
