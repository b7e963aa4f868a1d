"""A speech server on loopback, and plain clients for it."""

import http.client
import json
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from wyoming.event import read_event, write_event

import stretto
from stretto.events import Listening
from tools.store_runs import STORED

RUNS = STORED / "config-1-checkpoint-1"
RUN = RUNS / "source-filter"
WAIT = 30  # only a failing test waits this long


def eventually(condition):
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def integers(samples):
    return np.clip(np.floor(samples * 32768), -32768, 32767).astype(np.int16)


def asking(text="We work.", **fields):
    return {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "wav"} | fields


class WyomingClient:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), WAIT)
        self.file = self.socket.makefile("rwb")

    def send(self, *messages):
        for message in messages:
            if isinstance(message, bytes):
                self.socket.sendall(message)
            else:
                write_event(message.event(), self.file)

    def until(self, last=None):
        """The events up to one of that type, or up to the connection's end."""
        events = []
        while event := read_event(self.file):
            events.append(event)
            if event.type == last:
                break
        return events

    def close(self):
        self.file.close()
        self.socket.close()


@dataclass
class Server:
    port: int
    wyoming_port: int | None
    events: list
    result: object = None

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), WAIT)

    def wyoming(self):
        return closing(WyomingClient(self.wyoming_port))

    def begin(self, body=None, path="/v1/audio/speech", method=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT)
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def ask(self, *arguments, **options):
        with closing(self.begin(*arguments, **options)) as connection:
            response = connection.getresponse()
            body = response.read()
        parsed = json.loads(body) if response.headers["content-type"] == "application/json" else {}
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=body, json=parsed, error=parsed.get("error")
        )


@contextmanager
def running(voices=RUN, **options):
    events, ready, stop = [], queue.SimpleQueue(), threading.Event()

    def hear(event):
        events.append(event)
        if isinstance(event, Listening):
            ready.put(event)

    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(
            stretto.serve, voices, **{"port": 0, "wyoming_port": 0} | options, on_event=hear, stop=stop
        )
        call.add_done_callback(lambda _: ready.put(None))
        try:
            event = ready.get() or call.result()
            server = Server(*(url and int(url.rpartition(":")[2]) for url in (event.url, event.wyoming)), events)
            yield server
        finally:
            stop.set()
        server.result = call.result()
