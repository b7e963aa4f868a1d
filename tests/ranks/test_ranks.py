"""Two real processes against one."""

import pytest
import torch

import rank_jobs
from agreement import relative_error
from stretto import InputError, StrettoError
from stretto.ranks import cores
from stretto.ranks.group import Ranks
from stretto.ranks.launcher import launch
from stretto.ranks.place import Place, place_from
from stretto.ranks.watchdog import Heartbeat, diagnose
from stretto.training.tuning.device import gpu_index

# Each rank has its own batch statistics and its own ratio of norms, as each of one process's accumulated batches has.
BY_SHARD = ("batch norm", "spectral convergence")


@pytest.fixture(scope="module")
def results():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        return launch(2, rank_jobs.everything)


@pytest.mark.parametrize("case", rank_jobs.CASES)
def test_two_ranks_stay_identical_and_update_as_one_process_does_on_the_joined_batch(results, case):
    first, second = (result[case] for result in results)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    alone = (rank_jobs.two_steps_shard_by_shard if case.endswith(BY_SHARD) else rank_jobs.two_steps)(case)
    rounded = case.endswith("bf16 exchange")
    if not rounded:
        torch.testing.assert_close(first, alone, rtol=1e-6, atol=1e-9)
    ours, theirs = (
        torch.cat([t.flatten() for name, t in each.items() if "first_mom" in name]) for each in (first, alone)
    )
    assert relative_error(ours, theirs) < (0.01 if rounded else 1e-6)


def test_an_overflow_on_one_rank_is_skipped_on_all(results):
    assert [result["overflow"] for result in results] == [(False, True)] * 2


def test_weights_that_drift_apart_are_named_and_replaced(results):
    (notes, first), (_, second) = (result["drift"] for result in results)
    assert len(notes) == 1
    assert "step 2 the weights on rank 1" in notes[0]
    assert first.equal(second)


def test_the_ranks_share_the_cores(results):
    assert [result["threads"] for result in results] == [max(cores.usable_cores() // 2, 1)] * 2


def test_a_stalled_rank_is_named():
    with pytest.raises(StrettoError, match=r"Rank 1 on .* has kept the others waiting"):
        launch(2, rank_jobs.stall)


@pytest.mark.parametrize(
    ("second", "silent", "stalled", "verdict"),
    [
        (Heartbeat("b", 5, 9), False, None, None),
        (Heartbeat("b", 5, 9), True, None, "Rank 1 on b has died"),
        (Heartbeat("b", 5, 9, "disk full"), True, None, "Rank 1 on b failed: disk full"),
        (Heartbeat("b", 5, 10), False, 60, "Rank 0 on a has kept"),
        (Heartbeat("b", 5, 9), False, 60, "All ranks have waited"),
    ],
)
def test_the_diagnosis(second, silent, stalled, verdict):
    found = diagnose([Heartbeat("a", 5, 9), second], [False, silent], stalled)
    assert found is None if verdict is None else found.startswith(verdict)


def test_a_place_comes_from_torchrun_or_srun_but_not_from_a_batch_script():
    torchrun = {"WORLD_SIZE": "4", "RANK": "0", "LOCAL_RANK": "0", "MASTER_ADDR": "a", "MASTER_PORT": "9"}
    assert place_from(torchrun | {"TORCHELASTIC_USE_AGENT_STORE": "True"}) == Place(0, 4, 0, "a", 9, False)
    script = {"SLURM_NTASKS": "8", "SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_JOB_ID": "123", "MASTER_ADDR": "a"}
    assert place_from(script) is None
    assert place_from(script | {"SLURM_STEP_NUM_TASKS": "8"}) == Place(5, 8, 1, "a", 20123, False)
    with pytest.raises(InputError, match="RANK is 'unset'"):
        place_from({"WORLD_SIZE": "2"})


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 64), ("250000 100000", 3)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr(cores, "allowed_cores", lambda: frozenset(range(64)))
    (tmp_path / "cpu.max").write_text(quota + "\n")
    assert cores.usable_cores(tmp_path) == expected


def test_a_thread_count_from_the_user_is_kept(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert cores.user_set_threads()
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    monkeypatch.setattr(cores.Path, "read_bytes", lambda path: b"HOME=/home\0")
    assert not cores.user_set_threads()
    monkeypatch.setattr(cores.Path, "read_bytes", lambda path: b"OMP_NUM_THREADS=1\0")
    assert cores.user_set_threads()


def test_each_rank_gets_its_own_gpu():
    third = Ranks()
    third.local_rank = 2
    assert [gpu_index(name, 8, third) for name in ("auto", "cuda", "cuda:4")] == [2, 2, 6]
    with pytest.raises(InputError, match=r"sees 2 GPUs\..* Start fewer ranks"):
        gpu_index("auto", 2, third)
