"""No command loses a file that Stretto did not write, and odd input gets a plain refusal."""

import os
import shutil

import pytest

import stretto
from corpora import contents
from stretto import InputError
from stretto.data import limits
from stretto.models.families import FAMILIES
from stretto.setup.configure import Source, resolve, section_types


def test_every_name_that_a_run_writes_is_refused_in_another_folder(corpus, run, tmp_path):
    names = {path.name for path in run.iterdir()} - {".stretto-run.json", ".stretto-clips.json"} | {
        "warnings.jsonl",
        ".saving",
        ".lock",
    }
    assert names > {"report.html", "previews", "samples", "tensorboard", "held_out.json"}
    for name in names:
        folder = tmp_path / f"with {name}"
        theirs = folder / name if "." in name[1:] or name == ".lock" else folder / name / "mel-000000009.png"
        theirs.parent.mkdir(parents=True)
        theirs.write_text("mine = 1")
        with pytest.raises(InputError, match=name):
            stretto.train(corpus, folder, size="tiny", steps=1)
        assert (theirs.read_text(), [path.name for path in folder.iterdir()]) == ("mine = 1", [name])


def test_a_config_alone_does_not_make_a_folder_a_run(corpus, run, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "config.toml").write_text('# Mine\nformat_version = 1\nfamily = "glow-tts"')
    with pytest.raises(InputError, match=r"config\.toml: would be overwritten"):
        stretto.train(corpus, folder, size="tiny", steps=1)
    shutil.copy(run / "config.toml", folder)
    (folder / "report.html").write_text("Mine")
    with pytest.raises(InputError, match=r"report\.html: would be overwritten"):
        stretto.train(corpus, folder, steps=1)
    (folder / "report.html").rename(folder / "notes.html")
    before = contents(folder)
    stretto.train(corpus, folder, steps=1)
    assert contents(folder)[folder / "notes.html"] == before[folder / "notes.html"]


def test_the_demo_keeps_a_recording_that_has_its_name(cli, tmp_path):
    (tmp_path / "demo.wav").write_text("Mine")
    result = cli("demo", "--out", tmp_path)
    assert (result.status, "demo.wav: would be overwritten" in result.err, (tmp_path / "demo.wav").read_text()) == (
        2,
        True,
        "Mine",
    )


def test_lines_spoken_into_a_folder_replace_only_earlier_ones(run, cli, tmp_path, cache):
    (lines := tmp_path / "lines.txt").write_text("Hen.\nSun.")
    folder = tmp_path / "out"
    assert [cli("speak", run, "--file", lines, "-o", folder, "--seed", seed).status for seed in (0, 1)] == [0, 0]
    (folder / "0002.wav").write_text("Mine")
    before = contents(folder)
    result = cli("speak", run, "--file", lines, "-o", folder)
    assert (result.status, "0002.wav: would be overwritten" in result.err, contents(folder)) == (2, True, before)


CONFIGS = {
    "quoted.toml": ('"a".' * 20_000 + "a = 1", "32 levels"),
    "mixed.toml": (" " * 99 + "x = {" + '\'a\' . b."\\"".' * 6000 + "a = 1}", "32 levels"),
    "long.toml": (f"[{'a' * 100_000}]\n" + "".join(f"k{n} = 1\n" for n in range(10_000)), "characters"),
    "aliased.yaml": (f"a: &a {'x' * 150_000}\nb: [{'*a,' * 19_000}]", "limit for a config"),
    "version.toml": ('format_version = "1"', "without quotes"),
    "key.toml": ('"\\u001b[2J\\n" = 1', r"'\x1b[2J\n'"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_an_odd_config_is_refused_with_its_cause(name, corpus, cli, tmp_path):
    (tmp_path / name).write_text(CONFIGS[name][0])
    result = cli("train", corpus, "--out", tmp_path / "run", "--config", tmp_path / name)
    assert (result.status, CONFIGS[name][1] in result.err, result.err.count("\n")) == (2, True, 1), result.err[:300]


def test_a_sheet_of_empty_cells_is_refused_before_it_is_split(corpus, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 10_000)
    (corpus / "metadata.csv").write_text("c0,A red hen." + ("," * 150 + "\n") * 100)
    with pytest.raises(InputError, match="more cells than"):
        stretto.prepare(corpus)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--minutes", "1e308"], "train.minutes"),
        (["--steps", "9" * 400], "train.steps"),
        (["--set", "audio.floor=1e300"], "audio.floor"),
        (["--out", "x" * 300], "too long"),
        (["--out", os.fsdecode(b"caf\xe9")], "not UTF-8"),
        (["--init", "x" * 300 + ".safetensors"], "too long"),
    ],
)
def test_an_absurd_option_is_refused_with_its_cause(options, cause, corpus, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("train", corpus, "--out", "run", "--size", "tiny", *options)
    assert (result.status, cause in result.err) == (2, True), result.err
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_no_setting_takes_a_number_that_cannot_be_computed_with():
    defaults = {family: resolve([Source("", {"family": family})]).tables() for family in FAMILIES}
    for family, tables in defaults.items():
        for section, kind in section_types(family).items():
            for key, value in tables[section].items():
                if type(value) in (int, float):
                    with pytest.raises(ValueError, match=key):
                        kind.model_validate(tables[section] | {key: 10**30 if type(value) is int else 1e300})


def test_control_characters_in_names_are_shown_as_text(corpus, cli, tmp_path):
    run = tmp_path / "run\x1b[2J\x07\x9b"
    with (corpus / "metadata.csv").open("a") as file:
        file.write("c\x1b]0;x\x07|A missing clip.\n")
    results = [
        cli("train", corpus, "--out", run, "--size", "tiny", "--steps", 1),
        cli("speak", run, "Hen.", "-o", run / "a.wav"),
        cli("speak", run, "Hen.", "-o", run / "a.wav", "--checkpoint", 7),
        cli("export", run, "-o", run / "a.safetensors"),
    ]
    for result in results:
        assert r"run\x1b[2J" in result.out + result.err
        assert (result.out + result.err).replace("\n", "").isprintable()
