"""What is chosen for a GPU, or said about one, with planted cards."""

import os
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from stretto import InputError
from stretto.data.plan import BatchPlan
from stretto.ranks import place
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.place import Place, place_from
from stretto.setup.batch_size import fit_to_memory
from stretto.setup.configure import Source, resolve
from stretto.training.tuning import device, memory

CPU = torch.device("cpu")
SRUN = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3", "SLURM_LOCALID": "1", "SLURM_JOB_ID": "7", "MASTER_ADDR": "a"}


class Ljspeech:
    """Its number of clips and their range of lengths. A batch is only its specification."""

    frames = np.random.default_rng(0).triangular(96, 740, 870, 13_100).astype(int)
    plan: BatchPlan

    def replan(self, make_plan):
        self.plan = make_plan(self.frames, self.frames * 18 // 100)

    def load_shard(self, spec, rank):
        return spec


class BaseTacotron2:
    """A stepper on a card. It holds weights, moments and a dry run's copy of them, and its batch's activations."""

    device, ranks, graphs = torch.device("cuda"), ALONE, object()
    recipe = SimpleNamespace(first_and_last_phases=lambda: [0])

    def __init__(self, monkeypatch, gigabytes, launches_a_frame):
        total, self.fraction = gigabytes * 2**30, 1.0
        held, free = 0.35e9, total - 1.2e9  # the driver and a desktop take some
        self.room = lambda: self.fraction * total - held
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, total))
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: held)
        monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: self.fraction)
        monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda f, _: setattr(self, "fraction", f))
        monkeypatch.setattr(memory, "_launches", lambda _, spec: launches_a_frame * spec.frames)
        monkeypatch.setattr(memory.gc, "collect", int)

    def dry_step(self, spec, position):
        if 0.5e9 + 150e3 * len(spec.clips) * spec.frames > self.room():
            raise torch.OutOfMemoryError

    def drop_graphs(self):
        self.graphs = None


@pytest.mark.parametrize(
    ("gigabytes", "launches_a_frame", "whole_batch", "graphs"),
    [
        pytest.param(8, 69, True, False, id="8 GB without Triton"),
        pytest.param(12, 69, True, True, id="12 GB without Triton"),
        pytest.param(8, 11, True, True, id="8 GB with Triton"),
        pytest.param(4, 69, False, False, id="4 GB without Triton"),
        pytest.param(4, 2, False, True, id="graphs that cost little stay when the batch must shrink anyway"),
    ],
)
def test_base_tacotron2_on_ljspeech_fits(monkeypatch, gigabytes, launches_a_frame, whole_batch, graphs):
    config, source = resolve([Source("test", {"family": "tacotron2", "size": "base"})]), Ljspeech()
    source.replan(lambda *lengths: BatchPlan(*lengths, 0, config.train.frame_budget, config.data))
    stepper = BaseTacotron2(monkeypatch, gigabytes, launches_a_frame)
    fitted = fit_to_memory(config, stepper, source).train
    assert (fitted == config.train, stepper.graphs is not None) == (whole_batch, graphs)
    assert fitted.frame_budget > 8000


def test_a_cudnn_that_objects_to_its_version_or_to_another_card_raises_nothing(monkeypatch):
    def version():  # as PyTorch's
        looks.append(1)
        if len(looks) == 1:
            raise RuntimeError("cuDNN version 91500 is not compatible with devices with SM < 7.5.")
        return 91500

    looks = []
    monkeypatch.setattr(torch.backends.cudnn, "version", version)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "RTX 3060")
    assert "cuDNN 91500" in device.hardware(torch.device("cuda"))


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (
            "CUDA error: no kernel image is available for execution on the device\nSearch for",
            "device\\). Install .* cu126",
        ),
        ("cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH", "LD_LIBRARY_PATH"),
    ],
)
def test_a_build_that_cannot_run_on_the_card_is_refused_with_the_remedy(monkeypatch, error, remedy):
    def refuse(*_):
        raise RuntimeError(error)

    device.require_kernels_for(CPU)
    monkeypatch.setattr(device.F, "conv1d", refuse)
    with pytest.raises(InputError, match=remedy):
        device.require_kernels_for(CPU)


def test_an_nvidia_card_beside_a_cpu_build_names_the_build_to_install(monkeypatch, caplog):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="NVIDIA GeForce RTX 3060\n"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert device.open_device("cpu") == CPU
    assert not caplog.text
    assert device.open_device("auto") == CPU
    assert "RTX 3060" in caplog.text
    assert "whl/cu130" in caplog.text
    with pytest.raises(InputError, match="whl/cu130"):
        device.open_device("cuda")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(InputError, match="driver"):
        device.open_device("cuda")


def test_srun_gives_the_ranks_where_a_script_exports_only_the_world_size():
    assert place_from(SRUN | {"WORLD_SIZE": "4", "MASTER_PORT": "9"}) == Place(3, 4, 1, "a", 9)
    torchrun = {"WORLD_SIZE": "8", "RANK": "5", "LOCAL_RANK": "0", "MASTER_PORT": "9"}
    assert place_from(SRUN | torchrun) == Place(5, 8, 0, "a", 9)


def test_an_interactive_shell_is_one_rank_but_an_srun_started_in_it_is_several(monkeypatch, tmp_path):
    shell = SRUN | {"SLURM_PTY_PORT": "40405"}
    monkeypatch.setattr(place, "_TERMINAL", os.devnull)
    assert place_from(shell) is None
    assert place_from(SRUN).world_size == 4
    monkeypatch.setattr(place, "_TERMINAL", tmp_path / "no terminal")
    assert place_from(shell).world_size == 4


def test_gpus_that_slurm_hides_from_each_other_are_refused_with_the_remedy(monkeypatch):
    second = Ranks()
    second.local_rank = 1
    monkeypatch.setenv("SLURM_LOCALID", "1")
    assert (device.gpu_index("auto", 2, second), device.gpu_index("auto", 1, ALONE)) == (1, 0)
    with pytest.raises(InputError, match=r"--gpus-per-task.*--gpus-per-node"):
        device.gpu_index("auto", 1, second)
