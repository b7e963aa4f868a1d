import json
import tomllib

import pytest
import soundfile

from corpora import TEXTS, assert_same_checkpoint


def test_prepare_prints_only_json(cli, corpus):
    (corpus / "wavs/c7.wav").unlink()
    report = json.loads(cli("prepare", corpus, "--json").out)
    first = {"id": "c0", "text": TEXTS[0], "seconds": 0.6, "symbols": "ɐ ɹˈɛd hˈɛn.", "speaker": ""}
    assert report["utterances"][0] == first
    assert [(each["id"], each["reason"]) for each in report["skipped"]] == [
        ("c7", "its audio file is missing (line 8)")
    ]


def test_train_shows_progress_and_its_config_reproduces_the_run(cli, corpus, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    options = ["--model", "tacotron2", "--size", "tiny", "--steps", 3, "--seed", 5, "--set", "model.prenet=batch_norm"]
    result = cli("train", corpus, "--out", first, *options, "--set", "model.r_schedule=[[2, 3]]")
    assert result.status == 0
    assert all(part in result.err for part in ("tuned (fused) path", "step 3/3", "frames/s", "left"))
    config = tomllib.loads((first / "config.toml").read_text())
    assert (config["format_version"], config["train"]["seed"], config["model"]["r_schedule"]) == (2, 5, [[2, 3]])
    assert cli("train", corpus, "--out", second, "--config", first / "config.toml").status == 0
    assert_same_checkpoint(first, second)


def test_speak_writes_a_wav_for_a_text_or_for_each_line(cli, run, tmp_path):
    assert cli("speak", run, "A hen.", "-o", tmp_path / "new/a.wav").status == 0
    assert soundfile.info(tmp_path / "new/a.wav").samplerate == 22050
    (tmp_path / "lines.txt").write_text("A hen.\r\n\r\nTen men.\r\n", encoding="utf-8-sig")
    assert cli("speak", run, "--file", tmp_path / "lines.txt", "-o", tmp_path / "out").status == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0001.wav", "0002.wav"]
    assert (tmp_path / "out/0001.wav").read_bytes() == (tmp_path / "new/a.wav").read_bytes()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere --out new", "nowhere: no such folder"),
        ("train run --out new", "run: holds no metadata.csv"),
        ("train corpus --out corpus/metadata.csv", "metadata.csv: is a file"),
        ("train corpus --out corpus/metadata.csv/new", "cannot be written"),
        ("train corpus --out new --config gone.toml", "gone.toml: cannot be read"),
        ("train corpus --out new --set model.r", "has no value"),
        ("train corpus --out new --set audio.hop=1", "audio.hop_length"),
        ("train corpus --out new --steps 1 --epochs 1", "exactly one"),
        ("train corpus --out new --set train.device=cuda:99", "GPUs"),
        ("prepare corpus/wavs/c0.wav", "c0.wav"),
        ("speak corpus Hi -o a.wav", "corpus: is not a run"),
        ("speak run -o a.wav", "either TEXT or --file"),
        ("speak run Hi -o a.m4a", "a.m4a"),
        ("speak run ??? -o a.wav", "nothing that this voice can say"),
    ],
)
def test_bad_input_exits_with_status_2_and_leaves_nothing(cli, corpus, run, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    result = cli(*command.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert sorted(tmp_path.iterdir()) == [corpus, run]
