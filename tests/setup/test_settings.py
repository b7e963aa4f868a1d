import tomllib
from pathlib import Path

import pytest

from stretto import InputError
from stretto.runs.config_file import write_config
from stretto.setup.configure import Source, resolve, user_sources
from stretto.training.schedule import Position, learning_rate
from stretto.training.settings import OptimizerSettings
from tools import write_settings_doc


def tacotron2(*sources):
    return resolve([Source("test", {"family": "tacotron2"}), *sources])


@pytest.mark.parametrize(
    ("key", "nearest"),
    [
        ("audio.sampel_rate", "audio.sample_rate"),
        ("train.lr", "train.optimizer.lr"),
        ("batch_size", "train.batch_size"),
        ("modle.r", "model.r"),
        ("text.phoneme", "text.phonemes"),
    ],
)
def test_an_unknown_key_is_refused_with_the_nearest(key, nearest):
    with pytest.raises(InputError, match=f"my.toml: unknown setting '{key}'. Did you mean '{nearest}'"):
        tacotron2(Source("my.toml", {key: 1}))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"model.r": 0}, "model.r = 0"),
        ({"model.r_schedule": [[5]]}, "model.r_schedule"),
        ({"train.optimizer.lr": float("nan")}, "finite"),
        ({"audio.hop_length": 2000}, "hop_length"),
        ({"model.transition_agent": True}, "needs forward_attention"),
        ({"train.steps": 5, "train.epochs": 5}, "exactly one"),
        ({"train.optimizer.schedule": "piecewise"}, "milestones"),
        ({"family": "tacotron-2"}, "Did you mean 'tacotron2'"),
        ({"size": ["huge"]}, "unknown size"),
    ],
)
def test_a_bad_value_names_its_source(values, cause):
    with pytest.raises(InputError, match=f"my.toml: .*{cause}"):
        tacotron2(Source("my.toml", values))


def test_later_sources_win_and_a_limit_replaces_the_others(tmp_path):
    path = tmp_path / "my.toml"
    path.write_text('size = "small"\n[model]\nr = 2\n[train]\nepochs = 7\nseed = 1\n', encoding="utf-16")
    config = tacotron2(*user_sources({"config": path, "settings": {"train.seed": 2}, "minutes": 3, "steps": None}))
    assert (config.model.r, config.model.encoder_size, config.train.seed) == (2, 128, 2)
    assert (config.train.steps, config.train.epochs, config.train.minutes) == (0, 0, 3)


def test_a_written_config_reads_back_equal(tmp_path):
    config = tacotron2(Source("test", {"model.r_schedule": [[9, 2]], "text.symbols": " \"\\é'"}))
    write_config(tmp_path / "config.toml", config.tables())
    assert resolve(user_sources({"config": tmp_path / "config.toml"})) == config


@pytest.mark.parametrize(("text", "cause"), [("[model\n", "not valid TOML"), ("format_version = 99", "Upgrade")])
def test_an_unreadable_config_is_refused(tmp_path, text, cause):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(InputError, match=f"my.toml: .*{cause}"):
        user_sources({"config": tmp_path / "my.toml"})


def test_schedules_in_steps():
    noam = OptimizerSettings(lr=1.0, schedule="noam", warmup_steps=100)
    assert [learning_rate(noam, Position(done)) for done in (0, 49, 99, 399)] == pytest.approx([0.01, 0.5, 1.0, 0.5])
    piecewise = OptimizerSettings(lr=1.0, schedule="piecewise", milestones=[(10, 0.5), (20, 0.1)])
    assert [learning_rate(piecewise, Position(done)) for done in (0, 9, 10, 19, 20, 999)] == [1, 1, 0.5, 0.5, 0.1, 0.1]


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"family": "glow-tts"}, {1999: 5e-4, 3999: 1e-3, 15_999: 5e-4}),
        ({"family": "glow-tts", "train.optimizer.warmup_steps": 0}, {0: 1e-3, 15_999: 1e-3}),
        ({"family": "mb-melgan"}, {99_999: 1e-4, 100_000: 5e-5, 600_000: 1e-4 / 64, 900_000: 1e-4 / 64}),
        ({"family": "mb-melgan", "train.optimizer.lr": 1e-5}, {0: 1e-5, 100_000: 5e-6}),
        ({"family": "mb-melgan", "train.optimizer.schedule": "constant"}, {900_000: 1e-4}),
    ],
)
def test_base_models_follow_the_published_schedules_unless_told_otherwise(settings, rates):
    optimizer = resolve([Source("test", settings)]).train.optimizer
    assert {done: learning_rate(optimizer, Position(done)) for done in rates} == pytest.approx(rates)


@pytest.mark.parametrize("family", ["glow-tts", "mb-melgan"])
def test_a_stored_run_keeps_its_schedule_whatever_its_sizes_default(family):
    stored = tomllib.loads(
        (Path(__file__).parents[1] / "stored/config-1-checkpoint-1" / family / "config.toml").read_text()
    )
    optimizer = resolve([Source("stored", stored | {"size": "base"})]).train.optimizer
    assert {learning_rate(optimizer, Position(done)) for done in (0, 500_000)} == {stored["train"]["optimizer"]["lr"]}


def test_a_limit_in_minutes_fits_the_warm_up_and_a_cooldown_into_them():
    settings = OptimizerSettings(lr=1.0, warmup_steps=4000, cooldown=0.5)
    rates = [learning_rate(settings, Position(9, spent)) for spent in (0.05, 0.1, 0.5, 0.75, 1.0)]
    assert rates == pytest.approx([0.5, 1.0, 1.0, 0.5, 0.0])


def test_the_settings_page_is_current():
    assert write_settings_doc.PAGE.read_text() == write_settings_doc.render(), "run tools/write_settings_doc.py"
