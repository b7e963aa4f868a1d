"""Exported voices in Piper itself, which `make piper` installs, and the ids that Piper's text becomes."""

import json
import os
import subprocess
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile

import stretto
from corpora import needs_espeak, write_speakers
from stretto.audio.settings import AudioSettings
from stretto.formats.piper import PiperVoice
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable
from tools.store_runs import STORED

PIPER = Path(__file__).parents[2] / ".venv-piper" / "bin" / "piper"
RUNS = STORED / "config-1-checkpoint-1"
needs_piper = pytest.mark.skipif(not (PIPER.exists() or os.environ.get("CI")), reason="needs 'make piper'")
ECHO = """
<ir_version: 10, opset_import: ["": 18]>
echo (int64[1, n] tokens, float[1] speed, float[1] noise, float[1] pitch) => (float[1, m] samples) {
    ids = Cast<to = 1>(tokens)
    controls = Concat<axis = 0>(speed, noise, pitch)
    first = Constant<value = int64[1] {0}>()
    row = Unsqueeze(controls, first)
    samples = Concat<axis = 1>(row, ids)
}
"""


def fed(written, scales=(0.667, 1, 0.8), pads=True, **text):
    """The controls and tokens that a model gets from Piper's ids, and the ids of its own alphabet."""
    model = SimpleNamespace(takes="text", gives="samples", controls=("speed", "noise", "pitch"))
    settings, text = SimpleNamespace(speed=1.5, noise=0.2, pitch=-1), TextSettings(**text)
    piper = PiperVoice(
        SimpleNamespace(model=model, settings=settings, text=text, audio=AudioSettings(), speakers=()), None
    )
    graph = piper.graph(onnx.parser.parse_model(ECHO))
    onnx.checker.check_model(graph)
    symbols = "^" + "_" * pads + "".join(f"{symbol}_" for symbol in unicodedata.normalize("NFD", written)) + "$"
    ids = np.int64([[piper.config()["phoneme_id_map"][symbol][0] for symbol in symbols]])
    inputs = {"input": ids, "input_lengths": np.int64([ids.size]), "scales": np.float32(scales)}
    (output,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)
    return output[0, 0, 0, :3].tolist(), output[0, 0, 0, 3:].tolist(), SymbolTable(text)


@pytest.mark.parametrize(
    "layout", [{}, {"blanks": True}, {"bos_eos": False, "blanks": True, "special_tokens": ["pad"]}]
)
@pytest.mark.parametrize("pads", [True, False])
@pytest.mark.parametrize(
    ("text", "written", "said"),
    [
        ({"phonemes": "de", "symbols": "ɪçcˈ o."}, "ˈɪç cʲɔ?", "ˈɪç co."),
        ({"phonemes": "en-us", "symbols": "ˈəɹ", "stress": False}, "ˈɚ", "əɹ"),
        ({"symbols": "aeéếi' ,"}, "Éa ế; I’e", "éa ế, i'e"),
        ({"symbols": "한하글"}, "하한글", "하한글"),
    ],
)
def test_pipers_ids_become_the_models_own(text, written, said, layout, pads):
    _, tokens, table = fed(written, pads=pads, **text, **layout)
    assert tokens == table.encode(said)


def test_pipers_scales_are_relative_to_the_voices_own_controls():
    assert fed("a", symbols="a")[0] == pytest.approx([1.5, 0.2, -1])
    assert fed("a", (0, 2, 0), symbols="a")[0] == pytest.approx([0.75, 0, -1])


def in_piper(voice, text, tmp_path, *options):
    options = [*options, "--noise-scale", "0", "--no-normalize", "-f", tmp_path / "piper.wav"]
    subprocess.run([PIPER, "-m", voice, *options], input=text, encoding="utf-8", check=True)
    return soundfile.read(tmp_path / "piper.wav", dtype="float32")


@needs_piper
@needs_espeak
def test_piper_speaks_a_phoneme_voice_as_stretto_does(tmp_path):
    corpus, text = write_speakers(tmp_path / "corpus"), "Ten red men ran, then hid?"
    settings = {"text.phonemes": "en-us", "audio.sample_rate": 16000, "model.pitch": 1, "data.speakers": True}
    run = stretto.train(corpus, tmp_path / "run", model="source-filter", size="tiny", steps=20, settings=settings).run
    result = stretto.export(run, tmp_path / "voice.onnx", format="piper", speaker="Björn")
    described = json.loads(result.description.read_text())
    assert (described["language"]["code"], described["speaker_id_map"]) == ("en_US", {"Björn": 0, "Ann": 1})
    samples, rate = in_piper(result.path, text, tmp_path)
    expected = stretto.Voice.load(run).speak(text, noise=0, speaker="Björn")
    assert (rate, expected.samples.std() > 0.01) == (16000, True)
    np.testing.assert_allclose(samples, expected.samples, atol=1e-3)
    one_file = stretto.export(run, tmp_path / "voice.safetensors", speaker="Bjo\u0308rn").path
    assert np.array_equal(stretto.Voice.load(one_file).speak(text, noise=0).samples, expected.samples)
    with pytest.raises(stretto.InputError, match="has no speaker 'Bo'"):
        stretto.export(run, one_file, speaker="Bo")


@needs_piper
def test_piper_speaks_glow_tts_with_a_vocoder_as_stretto_does(tmp_path):
    runs = {"run": RUNS / "glow-tts", "vocoder": RUNS / "source-filter-vocoder"}
    result = stretto.export(out=tmp_path / "voice.onnx", format="piper", **runs)
    expected = stretto.Voice.load(**runs).speak("We work", noise=0).samples
    assert expected.std() > 0.005
    np.testing.assert_allclose(in_piper(result.path, "We work", tmp_path)[0], expected, atol=1e-3)


def test_refusals(cli, tmp_path):
    (tmp_path / "theirs.onnx.json").write_text('{"output": 1}')
    for run, out, kind, message in [
        ("glow-tts", "a.onnx", "piper", "Add --vocoder"),
        ("mb-melgan", "a.onnx", "piper", "from text to samples"),
        ("source-filter", "a.safetensors", "piper", "ends in .onnx."),
        ("source-filter", "a.onnx", "vits", "is not known"),
        ("source-filter", "theirs.onnx", "piper", "would be overwritten"),
    ]:
        result = cli("export", RUNS / run, "-o", tmp_path / out, "--format", kind)
        assert (result.status, message in result.err) == (2, True), result.err
    assert [path.name for path in tmp_path.iterdir()] == ["theirs.onnx.json"]
