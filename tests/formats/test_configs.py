import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stretto
from configs import COQUI, MOZILLA, TENSORFLOWTTS, TENSORFLOWTTS_TACOTRON2, TOML
from corpora import contents, training_rows
from stretto import InputError
from stretto.formats.key_map import leaves
from stretto.setup.configure import resolve, user_sources
from stretto.text.symbols import SymbolTable
from stretto.training.schedule import Position, learning_rate


def saved_in(folder, source, suffix=None):
    source = json.dumps(source) if isinstance(source, dict) else source
    path = folder / f"my.config.{suffix or ('json' if source[0] == '{' else 'yaml')}"
    path.write_bytes(source.encode() if isinstance(source, str) else source)
    return path


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")

    def call(source, suffix=None, accept=False):
        return resolve(user_sources({"config": saved_in(folder, source, suffix), "accept_unsupported": accept}))

    return call


def test_a_mozilla_config_keeps_its_meaning(read):
    config = read(MOZILLA)
    audio, model, optimizer = config.audio, config.model, config.train.optimizer
    assert (audio.fft_size, audio.window_length, audio.hop_length, audio.preemphasis) == (2048, 1102, 275, 0.97)
    # -80 dB is 0 and +20 dB is 1.
    assert (audio.floor, audio.ceiling) == (1e-4, 10)
    assert (*model.feature_mean, *model.feature_deviation) == pytest.approx((math.log(1e-4), math.log(1e5)))
    assert (model.r, model.prenet, model.prenet_dropout, model.forward_attention) == (2, "batch_norm", 0, True)
    assert (optimizer.kind, optimizer.lr, optimizer.schedule, optimizer.warmup_steps) == ("adam", 2e-4, "noam", 500)
    assert (config.data.min_characters, config.data.max_characters, config.train.epochs) == (4, 0, 7)
    assert SymbolTable(config.text).encode("Ab ") == [3, 30, 65]


def test_a_coqui_config_keeps_its_meaning(read, caplog):
    config = read(COQUI)
    assert (config.audio.mel_top_hz, config.audio.trim_db, config.audio.trim_margin) == (8000, 50, False)
    assert (config.data.min_seconds, config.data.max_seconds, config.data.min_characters) == (0.1, 10, 2)
    assert (config.model.relative_window, config.model.encoder_dropout) == (0, 0)
    assert SymbolTable(config.text).encode("A") == [3, 4, 3]
    optimizer = config.train.optimizer
    assert (optimizer.kind, optimizer.betas, optimizer.weight_decay) == ("adamw", (0.8, 0.9), 0.01)
    assert re.search("scheduler_after_epoch: the warm-up of 4000 steps advanced once an epoch", caplog.text)
    assert learning_rate(optimizer, Position(3999)) == pytest.approx(1e-3)


def test_tensorflowtts_configs_keep_their_meaning(read):
    vocoder, voice = read(TENSORFLOWTTS), read(TENSORFLOWTTS_TACOTRON2)
    assert (vocoder.family, vocoder.train.segment_frames, vocoder.train.feature_weight) == ("mb-melgan", 16, 0)
    assert [learning_rate(vocoder.train.optimizer, Position(done)) for done in (0, 10, 20)] == [1e-3, 5e-4, 1e-4]
    assert (voice.model.r, voice.model.embedding_dropout, voice.model.postnet_rate) == (3, 0.2, 0.1)
    assert (voice.audio.mel_min_hz, voice.model.scale_each_band, voice.data.min_seconds) == (80, True, 0.3715)
    rates = [learning_rate(voice.train.optimizer, Position(done)) for done in (450, 900, 999)]
    assert rates == pytest.approx([5.5e-4, 1e-4, 1e-4], rel=0.01)


@pytest.mark.parametrize(
    ("name", "params", "by_epoch", "expected"),
    [
        ("ExponentialLR", {"gamma": 0.5}, True, {"schedule": "exponential", "decay": 0.5, "counted_in": "epochs"}),
        ("MultiStepLR", {"gamma": 0.5, "milestones": [9]}, True, {"milestones": ((9, 0.5),), "counted_in": "epochs"}),
        ("MultiStepLR", {"milestones": [50000]}, True, {"milestones": ((50000, 0.1),), "counted_in": "steps"}),
        (
            "StepwiseGradualLR",
            {"gradual_learning_rates": [[0, 1], [5, 0.2]]},
            False,
            {"milestones": ((0, 1), (5, 0.2))},
        ),
        (None, {}, True, {"schedule": "constant", "warmup_steps": 0}),
    ],
)
def test_schedules(read, name, params, by_epoch, expected):
    keys = {"lr": 1, "lr_scheduler": name, "lr_scheduler_params": params, "scheduler_after_epoch": by_epoch}
    optimizer = read({"model": "tacotron", **keys}).train.optimizer
    assert {key: getattr(optimizer, key) for key in expected} == expected


def test_an_old_symbol_table_and_its_phonemes_have_no_stress(read):
    characters = {"pad": "_", "eos": "~", "bos": "^", "characters": "xyz", "phonemes": "bˈab", "punctuations": " ."}
    old = {"model": "glow_tts", "use_phonemes": True, "use_espeak_phonemes": True, "characters": characters}
    assert SymbolTable(read(old | {"enable_eos_bos_chars": True}).text).encode("bˈa.") == [2, 4, 3, 7, 1]


@pytest.mark.parametrize(
    ("source", "model"), [(MOZILLA, "tacotron2"), (COQUI, "glow-tts"), (TENSORFLOWTTS, "mb-melgan")]
)
def test_import_accounts_for_every_key_and_writes_the_same_settings(cli, read, tmp_path, source, model):
    path = saved_in(tmp_path, source)
    result = cli("import", path, "--out", tmp_path / "out", "--json")
    report = json.loads(result.out)
    assert (result.status, report["model"], report["step"]) == (0, model, None)
    written = set(re.findall(r'(?m)(?:^|[{,])\s*"?(\w+)"?:', source))
    assert written == {part for key in report["keys"] for part in key.split(".")} - {"0"}
    assert all(entry["note"] and entry["status"] in ("mapped", "unneeded") for entry in report["keys"].values())
    assert read((tmp_path / "out/config.toml").read_text(), "toml") == read(source)


@pytest.mark.parametrize("source", [COQUI, TENSORFLOWTTS])
def test_training_reads_a_foreign_config_and_resumes_with_it(corpus, tmp_path, source):
    path = saved_in(tmp_path, source)
    for steps in (1, 2):
        stretto.train(corpus, tmp_path / "run", config=path, steps=steps, batch_size=2)
    assert [row["step"] for row in training_rows(tmp_path / "run") if math.isfinite(row["loss"])] == [1, 2]
    with pytest.raises(InputError, match=r"not tacotron\. Leave out --model"):
        stretto.train(corpus, tmp_path / "other", config=path, model="tacotron")


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "tacotron2", "use_gst": True},
        {"model": "tacotron2", "attention_type": "graves"},
        {"model": "glow_tts", "use_d_vector_file": True},
        {"model": "glow_tts", "encoder_type": "gated_conv"},
        {"model": "multiband_melgan", "discriminator_model": "random_window_discriminator"},
        {"model": "glow_tts", "batch_sise": 8},
        {"model_type": "tacotron2", "tacotron2_params": {"prenet_activation": "mish"}},
    ],
)
def test_an_unsupported_model_needs_the_flag(cli, tmp_path, keys):
    key, command = list(dict(leaves(keys)))[-1], ("import", tmp_path / "my.json", "--out", tmp_path / "out", "--json")
    (tmp_path / "my.json").write_text(json.dumps(keys))
    refused = cli(*command)
    assert (refused.status, refused.out, (tmp_path / "out").exists()) == (2, "", False)
    assert re.search(f"{key}: .*--accept-unsupported", refused.err, re.DOTALL)
    assert ("did you mean 'batch_size'" in refused.err) == (key == "batch_sise")
    assert json.loads(cli(*command, "--accept-unsupported").out)["keys"][key]["status"] == "unsupported"


def test_what_only_changes_training_is_a_warning(read, caplog):
    read({"model": "tacotron2", "decoder_ssim_alpha": 0.25, "double_decoder_consistency": True, "from_a_fork": 1})
    for key in ("decoder_ssim_alpha", "double_decoder_consistency", "from_a_fork"):
        assert f"my.config.json: {key}: " in caplog.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (MOZILLA[: MOZILLA.index("true, ")], "not valid JSON: line 8 "),
        (TENSORFLOWTTS.replace("[10, 20]", "[10, 20"), "not valid YAML: .*line 16,.*line 17,"),
        ("model_type: !!python/object/apply:os.getcwd []", "not valid YAML: .*python/object"),
        ("[1, 2]", "holds no table"),
        (" \n", "is empty"),
        ("{}", "holds no table"),
        ({"lr": 1}, "has no 'model'"),
        ({"model": "vits"}, "model is 'vits', which Stretto lacks"),
        ({"model_type": "fastspeech2"}, "model_type is 'fastspeech2'"),
        ({"model": "tacotron", "r": "two"}, "r = 'two' is not valid"),
        ({"model": "tacotron", "r": 1.5}, "r = 1.5 is not valid. Give a whole number"),
        ({"model": "tacotron", "r": 0}, "model.r comes from r in"),
        ({"model": "tacotron", "audio": 3}, "audio = 3 is not valid"),
        ({"model": "tacotron", "lr": {"a": 1}}, "lr is a table"),
        ({"model": "tacotron", "R": 1, "r": 2}, "both 'R' and 'r'"),
        ({"model": "tacotron", "audio": {"win_length": 2000}}, "window_length comes from audio.win_length"),
        (TENSORFLOWTTS.replace("[8, 4, 2]", "[8, 4]"), r"\[8, 8\].*comes from multiband_melgan_generator_params.ups"),
        (TENSORFLOWTTS.replace("[10, 20]", "[10]"), r"lr_params\.values = .*one more value"),
    ],
)
def test_a_bad_config_names_its_key(read, source, message):
    with pytest.raises(InputError, match=f"(?s)my.config.*{message}"):
        read(source)


SPELLINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "  \n\n"),
}


@pytest.mark.parametrize(
    ("source", "suffix"), [(MOZILLA, "json"), (COQUI, "json"), (TENSORFLOWTTS, "yaml"), (TOML, "toml")], ids=range(4)
)
def test_respelt_configs_give_the_same_settings(read, source, suffix):
    expected = read(source, suffix)
    assert [name for name, respell in SPELLINGS.items() if read(respell(source), suffix) != expected] == []


def test_an_escaped_symbol_beyond_the_basic_plane_is_one_symbol(read):
    assert "\U0001e922" in read({"model": "tacotron2", "characters": {"characters": "ab\U0001e922"}}).text.symbols


def test_letter_case(read):
    assert read(TENSORFLOWTTS.upper()) == read(TENSORFLOWTTS)
    assert read(re.sub(r'"\w+"', lambda word: word[0].upper(), COQUI)) == read(COQUI)
    with pytest.raises(InputError, match=r"unknown setting 'MODEL\.r'. Did you mean 'model\.r'"):
        read(TOML.replace("[model]", "[MODEL]"), "toml")


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("#" * 300_000, "larger than the limit of 262 kB"),
        ('{"a":' * 40_000, "not valid JSON: .*recursion"),
        ("a: " + "[" * 100_000, "not valid YAML: .*recursion"),
        ("a = " + "[" * 100_000, "not valid TOML: .*recursion"),
        ("a." * 100_000 + "a = 1", "more than 32 levels"),
        ("a: &a [*a]", "more than 32 levels"),
        ("k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}, *k{n}]\n" for n in range(25)), "20,000 values"),
    ],
    ids=range(7),
)
def test_limits(read, source, limit):
    with pytest.raises(InputError, match=f"my.config.*{limit}"):
        read(source, "toml" if " = " in source else None)


SOUND = json.loads(COQUI) | {"gradual_training": None, "characters": {"characters": "ab"}, "grad_clip": 1, "r": 2}
VALUES = st.sampled_from([None, -1, 0, 1e300, math.inf, math.nan, "", "x", True, [], [[]], [1, "a"], {}, {"a": {}}])


@settings(max_examples=150)
@given(
    st.sampled_from(["tacotron", "glow_tts", "multiband_melgan"]),
    st.sampled_from([*SOUND, *dict(leaves(SOUND))]),
    VALUES,
)
def test_any_value_is_read_or_refused(read, model, key, value):
    tables = json.loads(json.dumps(SOUND)) | {"model": model}
    table, _, name = key.rpartition(".")
    (tables[table] if table else tables)[name] = value
    try:
        assert read(tables, accept=True).family[:2] in ("ta", "gl", "mb")
    except InputError as error:
        assert "my.config" in str(error)


def test_statistics_are_found_beside_the_config_and_read_without_unpickling(tmp_path, caplog):
    path, audio = tmp_path / "config.json", {"stats_path": r"C:\elsewhere\stats.npy", "spec_gain": 1, "num_mels": 2}
    path.write_text(json.dumps({"model": "tacotron2", "audio": audio}))

    def model():
        return resolve(user_sources({"config": path})).model

    assert (model().feature_mean, model().scale_each_band) == ((), True)
    assert "taken from DATASET" in caplog.text
    np.save(
        tmp_path / "stats.npy", {"mel_mean": np.array([1.0, 2.0]), "mel_std": np.float32([3, 4]), "audio_config": {}}
    )
    assert (*model().feature_mean, *model().feature_deviation) == pytest.approx(np.log(10) * np.arange(1, 5))
    for statistics, message in [
        ({"mel_mean": np.ones(3), "mel_std": np.ones(3)}, "mel_mean has 3 bands"),
        ({"mel_mean": np.ones(2), "mel_std": np.zeros(2)}, "mel_std is zero"),
        ({"mel_mean": np.ones(2)}, "'mel_std'"),
        ({"mel_mean": tmp_path}, "holds a pickled pathlib"),
    ]:
        np.save(tmp_path / "stats.npy", statistics)
        with pytest.raises(InputError, match=f"stats.npy: .*{message}"):
            model()


def test_an_import_overwrites_nothing(run, tmp_path):
    path = saved_in(tmp_path, COQUI)
    before = contents(run)
    with pytest.raises(InputError, match="already holds a run"):
        stretto.import_run(path, run)
    assert contents(run) == before


@pytest.mark.parametrize(
    "keys", [{"meta_file_val": "val.csv"}, {"datasets": [{"path": "/elsewhere", "meta_file_val": "val.csv"}]}]
)
def test_the_clips_of_meta_file_val_are_the_held_out_ones(corpus, tmp_path, keys):
    (corpus / "val.csv").write_text("c0|A red hen.\nc5|It is not so late.\n")
    path = saved_in(tmp_path, json.loads(COQUI) | keys)
    assert stretto.import_run(path, tmp_path / "out").keys[next(iter(keys))].status == "mapped"
    config = resolve(user_sources({"config": path}))
    assert {example.id for example in config.check_dataset(corpus).split(config.data)[1]} == {"c0", "c5"}


@pytest.mark.parametrize(("audio", "level"), [({}, -20), ({"do_sound_norm": True}, 0), ({"do_rms_norm": True}, 0)])
def test_clips_are_levelled_unless_the_config_has_its_own_way(read, audio, level):
    assert read({"model": "glow_tts", "audio": audio}).audio.loudness == level
