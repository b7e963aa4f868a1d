"""The train command on several ranks."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import stretto
from corpora import TEXTS, assert_same_checkpoint, rows, saved, training_rows, write_corpus
from faults import listening_on

TINY = ["--model", "glow-tts", "--size", "tiny", "--batch-size", "2", "--log-every", "1"]


@contextmanager
def started(*arguments, log):
    with log.open("w") as file, subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for_step(run, step, process):
    deadline = time.monotonic() + 240
    while not ((run / "metrics.jsonl").exists() and f'{{"step": {step},' in (run / "metrics.jsonl").read_text()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


def children(process):
    return [
        int(pid)
        for task in Path(f"/proc/{process.pid}/task").iterdir()
        for pid in (task / "children").read_text().split()
    ]


def test_nine_clips_on_two_ranks_and_then_on_one(tmp_path):
    corpus, run = write_corpus(tmp_path / "corpus", [*TEXTS, "A ninth line.", "And a tenth."]), tmp_path / "run"
    result = stretto.train(corpus, run, model="glow-tts", size="tiny", batch_size=2, epochs=2, devices=2, log_every=1)
    logged = training_rows(run)
    assert [row["step"] for row in logged] == list(range(1, result.step + 1))
    assert sum(row["clips"] for row in logged) == 2 * 9
    assert all(row["communication_seconds"] > 0 for row in logged)
    assert stretto.train(corpus, run, epochs=3).step > result.step
    later = training_rows(run)[result.step :]
    assert (sum(row["clips"] for row in later), later[-1]["epoch"]) == (9, 3)
    assert 2 * sum(row["frames"] for row in later) == sum(row["frames"] for row in logged)
    assert sum("validation_loss" in row for row in rows(run)) == 2


def test_bad_input_is_reported_once(tmp_path, cli):
    result = cli("train", tmp_path / "nothing", "--out", tmp_path / "run", "--devices", 2)
    assert (result.status, result.err.count("error:")) == (2, 1)
    assert not (tmp_path / "run").exists()


def state_of(pid):
    path = Path(f"/proc/{pid}/stat")
    return path.read_text().rpartition(") ")[2][0] if path.exists() else "Z"


def wait_for_state(pids, state):
    deadline = time.monotonic() + 30
    while {state_of(pid) for pid in pids} != {state}:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_pause_is_passed_on_an_interrupt_saves_and_a_killed_worker_is_named(corpus, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    command = ["stretto", "train", corpus, "--out", run, *TINY, "--steps", 99999, "--save-every", 99999, "--devices", 2]
    with started(*command, log=log) as process:
        wait_for_step(run, 12, process)
        job = [process.pid, *children(process)]
        assert set().union(*map(listening_on, job)) == {"127.0.0.1"}
        process.send_signal(signal.SIGTSTP)
        wait_for_state(job, "T")
        paused_at = (run / "metrics.jsonl").read_text().count("\n")
        process.send_signal(signal.SIGCONT)
        wait_for_step(run, paused_at + 2, process)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
    last = training_rows(run)[-1]["step"]
    assert saved(run)[-1].name == f"step-{last:09}.safetensors"
    for figure in ("The global batch is", "frames/s", "an epoch", "scaling efficiency"):
        assert figure in log.read_text()
    with started(*command, log=log) as process:
        wait_for_step(run, last + 1, process)
        workers = children(process)
        os.kill(workers[1], signal.SIGKILL)
        assert process.wait() == 1
    assert "error: Rank 1 was ended by SIGKILL" in log.read_text()
    assert saved(run)[-1].name > f"step-{last:09}.safetensors"
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)


def test_two_torchrun_nodes_go_on_from_the_last_checkpoint_when_a_worker_is_killed(corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def node(rank):
        torchrun = ["torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 1, "--node-rank", rank]
        torchrun += ["--master-addr", "127.0.0.1", "--master-port", port, "--max-restarts", 1]
        train = ["train", corpus, "--out", tmp_path / f"run{rank}", *TINY, "--steps", 60, "--save-every", 5]
        return started(*torchrun, "-m", "stretto", *train, log=tmp_path / f"log{rank}")

    run = tmp_path / "run0"
    with node(0) as first, node(1) as second:
        wait_for_step(run, 7, first)
        os.kill(*children(second), signal.SIGKILL)
        assert (first.wait(240), second.wait(240)) == (0, 0)
    notes = (tmp_path / "log0").read_text()
    assert "error: Rank 1 on" in notes
    assert "Resuming from step" in notes
    assert not (tmp_path / "run1").exists()
    assert [row["step"] for row in training_rows(run)] == list(range(1, 61))
    stretto.train(corpus, tmp_path / "undisturbed", config=run / "config.toml", devices=2)
    assert_same_checkpoint(run, tmp_path / "undisturbed")
