import os
import signal
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stretto
from corpora import TEXTS, assert_same_checkpoint, contents, rows, saved, training_rows, write_corpus
from stretto import InputError, StrettoError
from stretto.data.batches import BatchSource
from stretto.runs import checkpoints
from stretto.runs.folder import RunFolder
from stretto.training import loop


def train(corpus, out, **options):
    return stretto.train(corpus, out, **{"model": "tacotron2", "size": "tiny", "progress": False} | options)


def saved_steps(run):
    return [checkpoint.state.step for checkpoint in RunFolder(run).checkpoints.intact()]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"train.accumulate": 2, "model.r_schedule": [[7, 3], [14, 2]], "model.prenet": "batch_norm"},
        {"train.optimizer.schedule": "noam", "train.optimizer.warmup_steps": 12, "train.validate_every": 3},
    ],
)
def test_twenty_steps_equal_ten_and_ten(corpus, tmp_path, settings):
    options = {"settings": settings, "batch_size": 3, "log_every": 1}
    train(corpus, tmp_path / "whole", steps=20, **options)
    train(corpus, tmp_path / "halves", steps=10, **options)
    stretto.train(corpus, tmp_path / "halves", steps=20)
    assert_same_checkpoint(tmp_path / "whole", tmp_path / "halves")
    whole, halves = (
        [(row["step"], row["loss"], row["lr"], row["frames"]) for row in training_rows(tmp_path / name)]
        for name in ("whole", "halves")
    )
    assert whole == halves


def test_the_loss_falls_and_is_recorded(corpus, tmp_path):
    run = train(corpus, tmp_path / "run", steps=60, settings={"train.validate_every": 30}).run
    logged = training_rows(run)
    assert [row["step"] for row in logged] == [10, 20, 30, 40, 50, 60]
    assert logged[-1]["loss"] < 0.7 * logged[0]["loss"]
    assert all(0 < row["frames"] <= row["padded_frames"] and 0 < row["data_seconds"] < row["seconds"] for row in logged)
    assert [row["step"] for row in rows(run) if "validation_loss" in row and "loss" not in row] == [30, 60]
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx([row["loss"] for row in logged])
    assert [image.step for image in board.Images("alignment")] == [30, 60]


def test_the_reference_path_learns_the_same(corpus, tmp_path):
    tuned, plain = (train(corpus, tmp_path / str(flag), steps=5, log_every=1, reference=flag) for flag in (False, True))
    losses = [[row["loss"] for row in training_rows(result.run)] for result in (tuned, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert not load_file(saved(tuned.run)[-1])["weights/model/embedding.weight"].equal(
        load_file(saved(plain.run)[-1])["weights/model/embedding.weight"]
    )


def test_epochs_and_minutes_are_totals(corpus, tmp_path):
    run = tmp_path / "run"
    assert [train(corpus, run, epochs=epochs, batch_size=4).step for epochs in (2, 2, 3)] == [4, 4, 6]
    assert train(corpus, run, minutes=1e-9).step == 6
    assert train(corpus, tmp_path / "new", minutes=1e-9).step == 1


@pytest.mark.parametrize("clips", [1, 2, 5])
def test_a_handful_of_clips_trains_at_batch_32(tmp_path, clips):
    assert train(write_corpus(tmp_path / "corpus", TEXTS[:clips]), tmp_path / "run", epochs=2, batch_size=32).step == 2


def test_the_latest_few_and_the_best_are_kept(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "validate", lambda _, __, at: {"loss": abs(at.steps_done - 2.0)})
    settings = {"train.validate_every": 1, "train.keep_checkpoints": 2}
    for steps in (6, 12):
        train(corpus, tmp_path / "run", steps=steps, save_every=2, settings=settings)
    assert saved_steps(tmp_path / "run") == [3, 10, 12]


def test_a_truncated_checkpoint_gives_way_to_the_one_before(corpus, run, tmp_path, caplog):
    os.truncate(saved(run)[-1], saved(run)[-1].stat().st_size - 10)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 5, "lo')
    train(corpus, run, steps=6)
    assert "step-000000004.safetensors is damaged" in caplog.text
    assert [row["step"] for row in training_rows(run)] == [2, 4, 6]
    assert_same_checkpoint(run, train(corpus, tmp_path / "undisturbed", steps=6).run)


def test_a_full_disk_leaves_the_checkpoints_whole(corpus, run, monkeypatch):
    def fail(tensors, path, header):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = contents(run / "checkpoints")
    monkeypatch.setattr(checkpoints, "save_file", fail)
    with pytest.raises(InputError, match=r"step-000000006.*No space left"):
        train(corpus, run, steps=6)
    assert contents(run / "checkpoints") == before
    assert not list(run.rglob("*.partial"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "small"}, "holds a tiny tacotron2"),
        ({"settings": {"model.prenet_size": 20}}, "model.prenet_size: trained with 16, now 20"),
        ({"settings": {"model.r": 2}}, "trained with 4, now 2"),
        ({"settings": {"audio.sample_rate": 16000}}, "audio.sample_rate"),
        ({"settings": {"train.sede": 1}}, "train.seed"),
    ],
)
def test_a_refused_resume_changes_nothing(corpus, run, change, message):
    before = contents(run)
    with pytest.raises(InputError, match=message):
        train(corpus, run, steps=9, **change)
    assert contents(run) == before


def test_new_symbols_are_refused_and_other_changes_of_data_are_reported(corpus, run, caplog):
    metadata = corpus / "metadata.csv"
    original = metadata.read_text()
    metadata.write_text(original.replace("red", "röd"))
    with pytest.raises(InputError, match="'ö' x1"):
        train(corpus, run, steps=5)
    metadata.write_text(original.replace("red", "sad"))
    train(corpus, run, steps=5)
    assert "has changed since step 4" in caplog.text


def test_unreadable_or_newer_checkpoints_are_not_trained_over(corpus, run):
    save_file({}, saved(run)[-1], {"format_version": "99"})
    with pytest.raises(InputError, match="newer Stretto"):
        train(corpus, run, steps=9)
    for path in saved(run):
        path.write_bytes(b"")
    with pytest.raises(InputError, match="every checkpoint is damaged"):
        train(corpus, run, steps=9)


def test_a_folder_in_use_or_of_another_program_is_refused(corpus, run):
    with RunFolder(run).locked(), pytest.raises(InputError, match="another command"):
        train(corpus, run, steps=9)
    (run / "config.toml").write_text('title = "my blog"')
    with pytest.raises(InputError, match="not a run's config"):
        train(corpus, run, steps=9)


def test_endless_non_finite_steps_stop_the_run_and_name_the_clips(corpus, run, monkeypatch, caplog):
    original = BatchSource.load

    def poisoned(self, spec):
        batch = original(self, spec)
        batch.mels.fill_(float("nan"))
        return batch

    monkeypatch.setattr(BatchSource, "load", poisoned)
    with pytest.raises(StrettoError, match="non-finite"):
        train(corpus, run, steps=99, save_every=50, settings={"train.max_skipped_steps": 3})
    assert "Step 5 was skipped: its gradient is not finite. Clips: c" in caplog.text
    assert saved_steps(run) == [2, 4]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signalled_run_resumes_to_the_same_weights(corpus, tmp_path, stop):
    run = tmp_path / "run"
    command = ["train", corpus, "--out", run, "--model", "tacotron2", "--size", "tiny", "--steps", "99999"]
    command += ["--log-every", "1", "--save-every", "2" if stop == signal.SIGKILL else "99999"]
    with subprocess.Popen([sys.executable, "-m", "stretto", *command], stderr=subprocess.PIPE, text=True) as process:
        while not ((run / "metrics.jsonl").exists() and (run / "metrics.jsonl").read_text().count("\n") > 3):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (-stop, 128 + stop)
    total = saved_steps(run)[-1] + 3
    train(corpus, run, steps=total)
    assert [row["step"] for row in training_rows(run)] == list(range(1, total + 1))
    assert_same_checkpoint(run, train(corpus, tmp_path / "undisturbed", steps=total).run)
