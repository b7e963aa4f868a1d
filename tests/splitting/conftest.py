import pytest

import stretto
from tones import Booth


@pytest.fixture
def booth(monkeypatch, tmp_path, cache):
    booth = Booth()
    monkeypatch.setattr("stretto.splitting.hearing.Whisper", lambda name: booth)
    monkeypatch.chdir(tmp_path)
    return booth


@pytest.fixture
def split(booth, tmp_path):
    def call(script, text=None, **options):
        if text is not None:
            (tmp_path / "book.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        recording = booth.record(tmp_path / "talk.wav", *script)
        return stretto.split(recording, tmp_path / "out", text=None if text is None else "book.txt", **options)

    return call
