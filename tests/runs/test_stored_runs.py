"""What earlier releases stored still speaks and resumes as it did. Never change the files to make this pass."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors import safe_open

import stretto
from corpora import contents, saved
from stretto.models.families import FAMILIES
from stretto.runs.migration import FORMAT_VERSION, migrate
from stretto.setup.configure import resolve, user_sources
from stretto.setup.fine_tune import configure_fine_tuning
from stretto.voice.loading import open_voice
from tools.store_runs import SENTENCE, STORED, behaviour, voice_of, write_corpus

FIRST, SECOND = STORED / "config-1-checkpoint-1", STORED / "5bf8622"


def named(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("run", sorted(STORED.glob("*/*/")), ids=named)
def test_a_stored_run_speaks_and_resumes(run, tmp_path):
    copy = shutil.copytree(run.parent, tmp_path / "runs") / run.name
    expected = json.loads((run.parent / "expected.json").read_text())[run.name]
    found = behaviour(copy, write_corpus(tmp_path / "corpus"))
    assert found["samples"] == expected["samples"]
    assert found["loudness"] == pytest.approx(expected["loudness"], rel=1e-2)
    assert found["losses"] == pytest.approx(expected["losses"], rel=1e-3)  # the last one needs the optimiser's state
    assert tomllib.loads((copy / "config.toml").read_text())["format_version"] == FORMAT_VERSION
    assert open_voice(copy).checkpoint.state.versions["stretto"] == stretto.__version__
    with safe_open(saved(copy)[-1], "pt") as file:
        assert file.metadata()["format_version"] == str(FORMAT_VERSION)


@pytest.mark.parametrize("source", sorted([*SECOND.glob("*/"), *SECOND.glob("*.safetensors")]), ids=named)
def test_a_stored_voice_gives_the_waveform_that_its_release_did_and_is_left_untouched(source, caplog):
    before, expected = contents(SECOND), soundfile.read(SECOND / f"{source.stem}.flac")[0]
    voice = voice_of(source) if source.is_dir() else stretto.Voice.load(source)
    samples = voice.speak(SENTENCE).samples
    assert len(samples) == len(expected)
    assert np.corrcoef(samples, expected)[0, 1] > 0.99
    assert "changed since" not in caplog.text
    assert contents(SECOND) == before


def test_every_family_is_stored():
    assert {run.name for run in STORED.glob("*/*/")} == set(FAMILIES)


def test_speaking_resuming_and_fine_tuning_read_an_old_run_alike():
    stored = open_voice(FIRST / "glow-tts")
    resumed = stored.checkpoint.state.config
    tuned = configure_fine_tuning(stored.path, [])
    assert stored.text.reading == resumed["text"]["reading"] == tuned.text.reading == "v1"
    assert resumed["train"]["optimizer"]["muon_rounds"] == tuned.train.optimizer.muon_rounds == 5
    assert "loading" not in open_voice(SECOND / "glow-tts").checkpoint.state.config["audio"]


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda path: path.name)
def test_an_old_config_given_for_a_new_run_gets_todays_reading(release):
    config = resolve(user_sources({"config": release / "glow-tts/config.toml"}))
    assert (config.family, config.model.flow_blocks, config.text.reading) == ("glow-tts", 1, "v2")


def test_a_config_is_aged_by_its_version_and_never_by_its_keys(tmp_path):
    assert migrate({"format_version": 1}, stored=False) == {"format_version": 2, "family": "glow-tts", "size": "base"}
    current = tomllib.loads((FIRST / "glow-tts/config.toml").read_text()) | {"format_version": FORMAT_VERSION}
    assert "reading" not in migrate(current, stored=True)["text"]
    (tmp_path / "odd.toml").write_text("format_version = 1\naudio = 3\n")
    with pytest.raises(stretto.InputError, match=r"odd\.toml: unknown setting 'audio'"):
        resolve(user_sources({"config": tmp_path / "odd.toml"}))


def test_only_the_migration_speaks_of_the_first_format():
    source = Path(stretto.__file__).parent
    marks = ("format 1", 'format_version": 1', "as_v1", "audio.loading", "_AS_RELEASED")
    found = {path.name for path in source.rglob("*.py") for mark in marks if mark in path.read_text("utf-8").lower()}
    assert found == {"migration.py"}
