import io

import numpy as np
import pytest
import soundfile

from corpora import tone
from faults import disk_full_at
from stretto import InputError
from stretto.audio import writing
from stretto.audio.writing import FORMATS, stream_wav, write_audio


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_disk_that_fills_at_any_point_keeps_the_old_file(suffix, tmp_path):
    path, pieces = tmp_path / f"a{suffix}", [tone(0.5), tone(0.6, 300)]
    write_audio(path, pieces, 22050)
    old = path.read_bytes()
    assert soundfile.info(path).duration == pytest.approx(1.1, abs=0.01)
    for size in [10, len(old) // 2, *(len(old) - missing for missing in (2000, 300, 1))]:
        with pytest.raises(InputError, match=r"cannot be written \(File too large"), disk_full_at(size):
            write_audio(path, pieces, 22050)
        assert (path.read_bytes() == old, list(tmp_path.iterdir())) == (True, [path])


@pytest.mark.parametrize("suffix", [".wav", ".aiff"])
def test_more_than_a_header_can_count_is_refused(suffix, tmp_path):
    endless = np.broadcast_to(np.float32(0), 2**31)
    with pytest.raises(InputError, match=r"hours that \w+ can hold\. Write \.flac"):
        write_audio(tmp_path / f"a{suffix}", [endless], 22050)
    with pytest.raises(InputError, match=r"27\.1 hours"):
        stream_wav(io.BytesIO(), [endless], 22050, len(endless))
    assert not list(tmp_path.iterdir())


def test_the_limit_counts_all_pieces_and_spares_flac(tmp_path, monkeypatch):
    monkeypatch.setitem(writing._MOST_SAMPLES, "WAV", 30000)
    with pytest.raises(InputError, match="can hold"):
        write_audio(tmp_path / "a.wav", [tone(1), tone(1)], 22050)
    write_audio(tmp_path / "a.flac", [tone(1), tone(1)], 22050)
    assert soundfile.info(tmp_path / "a.flac").frames == 44100
