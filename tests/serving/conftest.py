import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import stretto
from corpora import write_speakers
from servers import RUN, RUNS, WAIT, running
from stretto.serving.access import KEY_VARIABLE


@pytest.fixture(scope="session", autouse=True)
def _no_key_of_the_users():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(KEY_VARIABLE, raising=False)
        yield


@pytest.fixture(scope="session")
def voice():
    return stretto.Voice.load(RUN)


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """An Austrian voice with the speakers Ann and Björn."""
    folder = tmp_path_factory.mktemp("served")
    corpus = write_speakers(folder / "corpus")
    options = {"model": "glow-tts", "size": "tiny", "steps": 1, "speakers": True, "settings": {"text.phonemes": ""}}
    run = stretto.train(corpus, folder / "run", **options).run
    return stretto.export(run, folder / "pair.safetensors", settings={"text.language": "de-AT"}).path


@pytest.fixture(scope="module")
def server(pair, tmp_path_factory):
    steady = shutil.copytree(RUNS / "tacotron2", tmp_path_factory.mktemp("steady") / "steady.v2")
    with running([RUN, pair, steady]) as started:
        yield started


@pytest.fixture
def script(monkeypatch):
    """Puts `count` sentences of silence in every voice's place. All but the first wait for `go`."""
    state = SimpleNamespace(count=2, seconds=0.5, go=threading.Event(), made=0, begun=0, ended=0, then=lambda: None)

    def stream(self, text, **_):
        state.begun += 1
        try:
            for index in range(state.count):
                if index:
                    assert state.go.wait(WAIT)
                    state.then()
                state.made += 1
                yield stretto.Speech(np.zeros(round(state.seconds * self.sample_rate), np.float32), self.sample_rate)
        finally:
            state.ended += 1

    monkeypatch.setattr(stretto.Voice, "stream", stream)
    yield state
    state.go.set()
