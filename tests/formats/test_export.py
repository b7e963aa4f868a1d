import hashlib
import json
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import torch

import stretto
from corpora import write_corpus
from stretto.model import Request
from stretto.runs.folder import RunFolder
from stretto.voice.loading import open_voice
from stretto.voice.vocoding import log_mel_range, to_samples

PAGE = Path(__file__).parents[2] / "docs" / "export.md"
TOLERANCE = 1e-4


def disturb(run):
    """So that layers which start at zero take part, and tokens differ in length."""
    checkpoints = RunFolder(run).checkpoints
    latest = checkpoints.latest()
    tensors = latest.tensors("")
    torch.manual_seed(0)
    for name in tensors:
        if re.match(r"weights/.*(coupling\.end|durations\.output|log_deviation|mixing\.(bias|log_scale))", name):
            tensors[name] = tensors[name] + 0.1 * torch.randn_like(tensors[name]) + ("output.bias" in name)
    checkpoints.save(tensors, latest.state, keep=1)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    corpus = write_corpus(folder / "corpus")
    voice = {"model.mean_only": False, "model.noise": 0, "model.flow_blocks": 1, "text.blanks": True}
    stretto.train(
        corpus, folder / "voice", model="glow-tts", size="tiny", steps=1, settings=voice | {"text.phonemes": ""}
    )
    vocoder = {"model.upsampling": [64], "model.kernel": 15, "model.stack_layers": 1, "audio.floor": 1e-3}
    stretto.train(corpus, folder / "vocoder", model="mb-melgan", size="tiny", steps=1, settings=vocoder)
    disturb(folder / "voice")
    stretto.export(folder / "voice", folder / "voice.onnx", settings={"model.round_durations_up": True})
    stretto.export(folder / "vocoder", folder / "vocoder.onnx")
    stretto.export(folder / "voice", folder / "joined.onnx", vocoder=folder / "vocoder")
    return folder


def run_onnx(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, {name: value.numpy() for name, value in inputs.items()})[0][0]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert expected.std() > 10 * TOLERANCE
    print(f"largest difference {np.abs(actual - expected.numpy()).max():.1e}")
    assert np.abs(actual - expected.numpy()).max() < TOLERANCE


@pytest.mark.parametrize(("length", "speed"), [(1, 1.0), (17, 0.8), (150, 1.3)])
@torch.no_grad()
def test_onnx_matches_pytorch(exported, length, speed):
    tokens = torch.randint(1, 20, (length,), generator=torch.Generator().manual_seed(length))
    inputs = {"tokens": tokens[None], "speed": torch.tensor([speed]), "noise": torch.zeros(1)}
    voice = open_voice(exported / "voice", "latest", {"model.speed": speed, "model.round_durations_up": True})
    mel = voice.model.synthesise(tokens, Request(0)).log_mel.clamp(*log_mel_range(voice.audio))
    assert_close(run_onnx(exported / "voice.onnx", **inputs), mel)

    voice = open_voice(exported / "voice", "latest", {"model.speed": speed})
    spoken = voice.model.synthesise(tokens, Request(0))
    samples = to_samples(spoken, voice.audio, open_voice(exported / "vocoder"))
    assert_close(run_onnx(exported / "vocoder.onnx", log_mel=spoken.log_mel[None]), samples)
    assert_close(run_onnx(exported / "joined.onnx", **inputs), samples)


def test_noise_changes_the_mels_but_not_their_length(exported):
    inputs = {"tokens": torch.arange(1, 20)[None], "speed": torch.ones(1)}
    flat, varied = (run_onnx(exported / "voice.onnx", noise=torch.tensor([noise]), **inputs) for noise in (0.0, 0.5))
    assert flat.shape == varied.shape
    assert np.abs(flat - varied).mean() > 0.05


def test_the_documented_example_speaks_without_torch(exported, tmp_path):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    guard = "import sys\nsys.modules['torch'] = sys.modules['stretto'] = None\n"
    (tmp_path / "speak.py").write_text(guard + example, encoding="utf-8")
    subprocess.run(
        [sys.executable, tmp_path / "speak.py", exported / "joined.onnx", "A red hen.", tmp_path / "a.wav"], check=True
    )
    samples, rate = soundfile.read(tmp_path / "a.wav")
    speech = stretto.Voice.load(exported / "voice", vocoder=exported / "vocoder").speak("A red hen.")
    assert rate == speech.sample_rate
    assert_close(samples, torch.from_numpy(speech.samples))


def test_the_files_say_what_they_hold_and_nothing_of_this_machine(exported):
    described = json.loads((exported / "vocoder.json").read_text())
    assert (described["inputs"], described["output"], described["audio"]["hop_length"]) == (["log_mel"], "samples", 256)
    assert str(Path(stretto.__file__).parent).encode() not in (exported / "joined.onnx").read_bytes()


@pytest.fixture
def traced(exported, monkeypatch):
    """The graphs that were traced once, in place of a new trace."""
    graphs = {"glow-tts": "voice.onnx", "mb-melgan": "vocoder.onnx"}
    monkeypatch.setattr("stretto.formats.onnx.trace", lambda trained, _: onnx.load(exported / graphs[trained.family]))


@pytest.mark.parametrize(("kind", "name"), [(None, "a.json"), ("piper", "a.onnx.json")])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_earlier_export_is_known_however_it_was_saved(exported, traced, tmp_path, kind, name, encoding):
    options = {"vocoder": exported / "vocoder", "format": kind}
    described = json.loads(stretto.export(exported / "voice", tmp_path / "a.onnx", **options).description.read_text())
    first = {
        key: value for key, value in described.items() if key not in ("onnx_sha256", "speakers", "default_speaker")
    }
    (tmp_path / name).write_text(json.dumps(first, sort_keys=True, indent=4), encoding, newline="\r\n")
    stretto.export(exported / "voice", tmp_path / "a.onnx", **options)
    assert json.loads((tmp_path / name).read_text()) == described


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors"])
def test_a_stopped_export_writes_nothing(exported, tmp_path, name):
    stop = threading.Event()
    assert stretto.export(exported / "voice", tmp_path / name, on_event=lambda _: stop.set(), stop=stop).stopped
    assert not list(tmp_path.iterdir())


def test_a_graph_is_never_left_beside_anothers_description(exported, traced, tmp_path, monkeypatch):
    path, described = tmp_path / "a.onnx", tmp_path / "a.json"
    (tmp_path / "a.tokens.txt").write_text("_ 0\n^ 1\n$ 2\n")  # another tool's
    for renames in range(3):
        stretto.export(exported / "voice", path)
        allowed, replace = iter(range(renames)), Path.replace
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(
                Path, "replace", lambda *paths, a=allowed, r=replace: r(*paths) if next(a, -1) >= 0 else sys.exit()
            )
            stretto.export(exported / "vocoder", path)
        assert described.exists() == (renames == 2)
    assert json.loads(described.read_text())["onnx_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (tmp_path / "a.tokens.txt").exists()


def test_refusals(cli, run, exported, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for arguments, message in [
        ((run, "-o", tmp_path / "a.onnx"), "not offered for the Tacotrons"),
        ((exported / "voice", "-o", tmp_path / "a.wav"), "ends in .onnx"),
        ((exported / "voice", "-o", tmp_path / "config.onnx"), "would be overwritten"),
        ((exported / "voice", "-o", tmp_path / "a.onnx", "--vocoder", run), "is no vocoder"),
        ((exported / "vocoder", "-o", tmp_path / "a.onnx", "--vocoder", exported / "vocoder"), "a vocoder already"),
    ]:
        result = cli("export", *arguments)
        assert (result.status, message in result.err) == (2, True)
    assert not list(tmp_path.glob("*.onnx"))
