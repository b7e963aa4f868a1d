"""Running a job on several ranks: those that torchrun or SLURM started, or worker processes started here.

`torch.multiprocessing.spawn` would import the caller's main script again in every worker, and would turn a worker's
InputError into the text of a traceback. torchrun has to be the command itself, so `stretto.train(devices=4)` cannot use
it. This launcher also passes Ctrl-C on once, so that all ranks finish the step and save.
"""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from torch.distributed import TCPStore

from stretto.errors import InputError, StrettoError
from stretto.interrupts import DeferredInterrupts
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.joining import joined
from stretto.ranks.place import Place, place_from
from stretto.ranks.worker import Task

Result = TypeVar("Result")

_LOOPBACK = "127.0.0.1"
_MAX_DEVICES = 64


def on_ranks(devices: int | None, job: Callable[[Ranks], Result]) -> Result:
    """Run `job`, which must be picklable, on every rank. Returns this rank's result, or rank 0's to a launcher."""
    if devices is not None and not 1 <= devices <= _MAX_DEVICES:
        raise InputError(f"--devices {devices}: choose 1 to {_MAX_DEVICES}, and use torchrun for several machines.")
    place = place_from()
    if place is None:
        return launch(devices, job) if devices and devices > 1 else job(ALONE)
    with joined(place) as ranks:
        if devices not in (None, ranks.world_size, max(ranks.all_gather(ranks.local_rank)) + 1):
            raise InputError(
                f"--devices {devices}: torchrun or srun has started {ranks.world_size} ranks. Leave it out."
            )
        return job(ranks)


def _private_store() -> TCPStore:
    listener = socket.create_server((_LOOPBACK, 0))
    port = listener.getsockname()[1]
    return TCPStore(_LOOPBACK, port, None, True, wait_for_workers=False, master_listen_fd=listener.detach())


def _start(task: Task) -> subprocess.Popen[bytes]:
    variables = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from stretto.ranks.worker import work; work()"],
        stdin=subprocess.PIPE,
        stdout=2,  # to standard error, since the launcher's standard output may have to be pure JSON
        env=variables | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # so that Ctrl-C reaches a worker once, through the launcher
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(BrokenPipeError):
        process.communicate()


def _failure(statuses: Sequence[int | None], outcomes: Sequence[Path]) -> StrettoError:
    errors = [pickle.loads(path.read_bytes()) for path in outcomes if path.exists()]
    for rank, (status, outcome) in enumerate(zip(statuses, outcomes, strict=True)):
        if status and not outcome.exists():
            how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
            hint = " (as when memory runs out)" if status == -signal.SIGKILL else ""
            return StrettoError(f"Rank {rank} {how}{hint}. The same command resumes from the last checkpoint.")
    return min((e for e in errors if isinstance(e, StrettoError)), key=lambda error: not isinstance(error, InputError))


def launch(world_size: int, job: Callable[[Ranks], Result]) -> Result:
    """Run `job` in `world_size` new processes. If one fails, all end; none outlives this process."""
    with DeferredInterrupts() as interrupts, ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = _private_store()
        level = logging.getLogger("stretto").getEffectiveLevel()
        outcomes = [folder / str(rank) for rank in range(world_size)]
        tasks = [
            Task(job, Place(r, world_size, r, _LOOPBACK, store.port), level, outcomes[r]) for r in range(world_size)
        ]
        processes = []
        for task in tasks:
            processes.append(_start(task))
            stack.callback(_stop, processes[-1])
        for process, task in zip(processes, tasks, strict=True):
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # its status tells why
                process.stdin.write(pickle.dumps(task))
                process.stdin.flush()

        passed_on = False
        while None in (statuses := [process.poll() for process in processes]):
            if interrupts.received is not None and not passed_on:
                passed_on = True
                for process in processes:
                    process.send_signal(interrupts.received)
            if any(statuses) and not passed_on:
                break
            time.sleep(0.05)
        if not any(statuses):
            return pickle.loads(outcomes[0].read_bytes())
        if not passed_on or any(path.exists() for path in outcomes):
            raise _failure(statuses, outcomes)
    raise StrettoError("Interrupted.")  # if the caller's own handler let the signal pass
