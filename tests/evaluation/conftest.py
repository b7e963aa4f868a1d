import pytest
import soundfile

from corpora import tone
from scorers import use_humming_voices, use_quick_scorers
from stretto.runs.held_out import HeldOutClip, write_held_out


@pytest.fixture
def played(monkeypatch):
    return use_quick_scorers(monkeypatch)


@pytest.fixture
def humming(monkeypatch, played):
    use_humming_voices(monkeypatch)


@pytest.fixture
def hold_out(tmp_path):
    """Gives a run these held-out clips, each about five seconds long, and returns their texts."""

    def write(run, numbers):
        clips = [HeldOutClip(id=f"h{n}", text=f"This is line {n}.", audio=str(tmp_path / f"h{n}.wav")) for n in numbers]
        for number, clip in zip(numbers, clips, strict=True):
            soundfile.write(clip.audio, tone(5 + number / 1000), 22050)
        write_held_out(run / "held_out.json", clips)
        return [clip.text for clip in clips]

    return write
