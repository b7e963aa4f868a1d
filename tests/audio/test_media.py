"""Decoding in a child process."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from corpora import tone
from media import write_media
from stretto.audio import media
from stretto.audio.media import Media, UnusableAudioError


def decoded(data):
    with Media(io.BytesIO(data)) as opened:
        return np.concatenate(list(opened.blocks()))[:, 0]


@pytest.fixture
def sound(tmp_path):
    """Lossless, and with tags."""
    return write_media(tmp_path / "a.mkv", tone(5, 440, 16000), 16000, title="Caf_ du soir")


def test_a_tag_that_is_not_utf8_is_ignored(sound):
    assert b"Caf_" in (data := sound.read_bytes())
    assert decoded(data.replace(b"Caf_", b"Caf\xe9")) == pytest.approx(tone(5, 440, 16000), abs=1e-4)


def test_a_child_is_used_again_after_a_bad_file_or_an_early_end_and_threads_do_not_mix(sound, monkeypatch):
    expected, started, start = decoded(data := sound.read_bytes()), [], media._Decoder
    monkeypatch.setattr(media, "_Decoder", lambda: started.append(1) or start())
    with pytest.raises(UnusableAudioError, match="not readable audio"):
        decoded(b"text" * 100)
    with Media(io.BytesIO(data)) as opened:
        next(opened.blocks())
    assert np.array_equal(decoded(data), expected) and not started
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(each, expected) for each in pool.map(decoded, [data] * 12))
    assert len(started) <= 2


def test_a_child_that_dies_costs_only_its_file(sound):
    with pytest.raises(UnusableAudioError, match="decoder crashed"), Media(io.BytesIO(sound.read_bytes())) as opened:
        opened._decoder.process.kill()
        opened._decoder.process.wait()
        list(opened.blocks())
    assert len(decoded(sound.read_bytes())) == 5 * 16000


def test_av_is_never_imported_and_the_child_ends_with_its_parent(sound):
    program = (
        "import sys; from stretto.audio.media import Media; media = Media(open(sys.argv[1], 'rb'))\n"
        "print(len(next(media.blocks())) > 0, 'av' in sys.modules, flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program, sound], text=True, **pipes) as parent:
        assert parent.stdout.readline() == "True False\n"
        parent.kill()
        assert parent.communicate(timeout=60)[1] == ""  # the child holds this pipe for as long as it lives
