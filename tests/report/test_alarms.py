"""The warnings' rules, on rows recorded from two `small` runs on a busy machine, with faults planted in them."""

import csv
from pathlib import Path

import pytest

from stretto.report.alarms import Alarms
from stretto.training.settings import TrainSettings

DOCTOR = "stretto doctor corpus --config run/config.toml"


def recorded(name="glow_tts"):
    with (Path(__file__).parent / "recorded" / f"{name}_rows.csv").open() as file:
        return [{"skipped_steps": 0} | {key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]


def warnings(rows, **settings):
    alarms = Alarms(TrainSettings(steps=1, **settings), DOCTOR)
    return [warning for row in rows for warning in alarms.see(row)]


def changed(rows, places, change):
    return [row | change(row) if place in places else row for place, row in enumerate(rows)]


def delay(factor, stage=None):
    def change(row):
        extra = (factor - 1) * row["seconds"]
        return {"seconds": row["seconds"] + extra} | ({stage: row.get(stage, 0) + extra} if stage else {})

    return change


EVERY, LATER = range(999), range(220, 999)


@pytest.mark.parametrize("name", ["glow_tts", "mb_melgan"])
def test_healthy_runs_raise_nothing(name):
    assert warnings(recorded(name)) == []


@pytest.mark.parametrize(
    ("places", "change"),
    [
        pytest.param(range(3), delay(20, "data_seconds"), id="a cold start"),
        pytest.param({200}, delay(20, "data_seconds"), id="one stall"),
        pytest.param(range(200, 212), delay(2), id="a slow minute and a half"),
        pytest.param(LATER, delay(3, "save_seconds"), id="slow saves"),
        pytest.param(LATER, delay(3, "report_seconds"), id="slow reports"),
        pytest.param(LATER, lambda row: delay(5)(row) | {"phase": 2}, id="a new r, or a discriminator"),
        pytest.param(LATER, lambda row: {"frames": row["frames"] / 3}, id="shorter buckets"),
        pytest.param(LATER, lambda row: delay(3)(row) | {"frames": row["frames"] * 3}, id="longer buckets"),
        pytest.param({5, 120, 121}, lambda row: {"skipped_steps": 1}, id="a few skipped steps"),
        pytest.param({0, 1}, lambda row: {"skipped_steps": 10, "loss_scale": 1}, id="a loss scale settles"),
    ],
)
def test_ordinary_events_raise_nothing(places, change):
    assert warnings(changed(recorded(), places, change)) == []


@pytest.mark.parametrize(
    ("factor", "loaders", "fix"), [(1.25, 1, "=2."), (4, 1, "=7."), (1.25, 4, "=8."), (4, 48, "=64.")]
)
def test_waiting_for_data_is_named_once_with_enough_loaders(factor, loaders, fix):
    (warning,) = warnings(changed(recorded(), EVERY, delay(factor, "data_seconds")), loaders=loaders)
    assert warning.startswith(f"{1 - 1 / factor:.0%} of the time goes to waiting for data")
    assert all(part in warning for part in (f"--set train.loaders{fix}", "STRETTO_CACHE", DOCTOR))


@pytest.mark.parametrize(
    ("stage", "cause"),
    [(None, "other programs"), ("data_seconds", "Loading has slowed"), ("communication_seconds", "for each other")],
)
def test_a_lasting_drop_in_speed_is_named_once_with_its_stage(stage, cause):
    raised = warnings(changed(recorded(), LATER, delay(2.5, stage)))
    (warning,) = [text for text in raised if text.startswith("Training has slowed from")]
    assert cause in warning
    assert DOCTOR in warning


def test_a_slow_slide_is_held_against_the_early_speed():
    rows = [row | delay(1 + place / 300)(row) for place, row in enumerate(recorded()[100:] * 3)]
    assert [text[:19] for text in warnings(rows)] == ["Training has slowed"]


@pytest.mark.parametrize(
    ("every", "scale", "fix"),
    [(4, {}, "--set train.optimizer.lr=0.0005."), (1, {"discriminator_loss_scale": 8}, "--precision fp32")],
)
def test_frequent_skips_are_named_once(every, scale, fix):
    (warning,) = warnings(changed(recorded(), LATER[::every], lambda row: {"skipped_steps": 1} | scale))
    assert "of the last 500 steps were skipped" in warning
    assert fix in warning
