"""Checkpoints and the run's lock, under the faults that storage meets."""

import os
import random
import resource
import shutil
import signal
import stat

import pytest
import torch

from corpora import contents
from faults import disk_full_at, flipped, forked
from stretto import InputError
from stretto.runs import checkpoints
from stretto.runs.checkpoints import RunState
from stretto.runs.folder import RunFolder


def save(run, step, keep=3):
    state = RunState(step=step, data_fingerprint="", config={})
    return run.checkpoints.save({"weights/w": torch.full((50_000,), float(step))}, state, keep)


def latest(run):
    checkpoint = run.checkpoints.latest()
    assert checkpoint.tensors("weights/")["w"].unique().tolist() == [checkpoint.state.step]
    return checkpoint.state.step


@pytest.fixture
def folder(tmp_path):
    run = RunFolder(tmp_path / "run")
    save(run, 9), save(run, 10)
    return run


def test_a_kill_in_the_middle_of_a_save_leaves_the_one_before_and_no_litter(folder, caplog):
    def killed_by_the_system():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # it then dies at the write that passes the limit
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with folder.locked(), disk_full_at(100_000):
            save(folder, 11, keep=1)

    before = contents(folder.path)
    process = forked(killed_by_the_system)
    process.join()
    assert process.exitcode == -signal.SIGXFSZ
    assert len(contents(folder.path)) > len(before)
    with folder.locked():
        assert (latest(folder), contents(folder.path)) == (10, before)
    assert "save was cut short" in caplog.text


def test_a_full_disk_deletes_nothing(folder):
    before = contents(folder.path)
    with disk_full_at(100_000), pytest.raises(InputError, match=r"step-000000011.*free space"):
        save(folder, 11, keep=1)
    assert contents(folder.path) == before


@pytest.mark.parametrize("length", [0, 5, 100, 200_000])
def test_a_truncated_checkpoint_is_passed_over_and_not_counted_as_kept(folder, length, caplog):
    os.truncate(save(folder, 20), length)
    assert latest(folder) == 10
    assert "step-000000020.safetensors is damaged" in caplog.text
    save(folder, 11, keep=2)
    assert [checkpoint.state.step for checkpoint in folder.checkpoints.intact()] == [10, 11]


def test_no_flipped_bit_passes_for_a_checkpoint_without_a_checksum(folder, caplog):
    path = save(folder, 11)
    whole, draws = path.read_bytes(), random.Random(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    marks = [b'"sha256":"', b'"format_version":"2"']
    bits = [8 * whole.index(mark) + bit for mark in marks for bit in range(-8, 8 * len(mark))]
    for bit in [*bits, *draws.sample(range(8 * header), 100), *draws.sample(range(8 * header, 8 * len(whole)), 20)]:
        path.write_bytes(flipped(whole, bit))
        assert checkpoints._read(path) is None, bit
    assert latest(folder) == 10
    assert "step-000000011.safetensors is damaged" in caplog.text


def test_the_latest_is_chosen_by_step_whatever_the_times_and_the_litter(folder, tmp_path):
    copy = RunFolder(shutil.copytree(folder.path, tmp_path / "copy"))
    for age, path in enumerate(sorted(copy.checkpoints.folder.iterdir())):
        os.utime(path, (1000 - age, 1000 - age))
    for name in ("._step-000000099.safetensors", "step-000000099 (copy).safetensors"):
        (copy.checkpoints.folder / name).write_bytes(b"litter")
    assert latest(copy) == 10


def test_a_save_never_deletes_itself_for_a_later_step(folder):
    assert save(folder, 5, keep=1).exists()


def test_a_checkpoint_that_cannot_be_opened_is_not_taken_for_damaged(folder, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(checkpoints, "safe_open", refuse)
    monkeypatch.setattr(checkpoints.Path, "open", refuse)
    with pytest.raises(InputError, match=r"step-000000010.*Permission denied"):
        folder.checkpoints.latest()


def test_a_checkpoint_is_as_readable_as_other_files(folder):
    (folder.path / "other").touch()
    assert stat.S_IMODE(save(folder, 11).stat().st_mode) == stat.S_IMODE((folder.path / "other").stat().st_mode)


def test_a_second_process_is_refused_and_disturbs_no_save(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder.path)

    def second():
        with pytest.raises(InputError, match="another command"), RunFolder(tmp_path / "link").locked():
            pass

    with folder.locked(), folder.checkpoints._scratch() as scratch:
        (scratch / "under way").touch()
        process = forked(second)
        process.join()
        assert process.exitcode == 0
        assert (scratch / "under way").exists()
