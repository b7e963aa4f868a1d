"""Running a job on several ranks: those that torchrun or SLURM started, or worker processes started here.

`torch.multiprocessing.spawn` would import the caller's main script again in every worker, and would turn a worker's
InputError into the text of a traceback. torchrun has to be the command itself, so `stretto.train(devices=4)` cannot use
it. This launcher also passes Ctrl-C on once, so that all ranks finish the step and save.
"""

import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from stretto.clock import noticing_pauses, running_time
from stretto.errors import InputError, StrettoError
from stretto.events import Log, Note, StoppedError, emit, in_this_job
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.joining import host_store, joined
from stretto.ranks.place import LOOPBACK, Place, place_from
from stretto.ranks.worker import Task
from stretto.terminal.interrupts import DeferredInterrupts

Result = TypeVar("Result")
Process = subprocess.Popen[bytes]

log = Log(__name__)

_SECONDS_TO_SAVE = 120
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


def _start(task: Task) -> Process:
    # In a process group of its own, so that Ctrl-C reaches it once, through the launcher. Not in a session of its own:
    # then the system would not wake a paused worker whose launcher was killed.
    apart: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from stretto.ranks.worker import work; work()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=dict(os.environ) | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        **apart,
    )


def _send(processes: Sequence[Process], number: int) -> None:
    if sys.platform == "win32":  # the only one there that a process can catch
        number = signal.CTRL_BREAK_EVENT
    for process in processes:
        process.send_signal(number)


@contextmanager
def _pausing_together(processes: Sequence[Process]) -> Iterator[None]:
    """Ctrl-Z reaches only the launcher."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def pause(*_: object) -> None:
        _send(processes, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        _send(processes, signal.SIGCONT)

    if (before := signal.getsignal(signal.SIGTSTP)) is signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, pause)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)


def _tell(process: Process, data: bytes) -> None:
    assert process.stdin is not None
    with suppress(OSError):  # it has ended, and its status tells why
        process.stdin.write(data)
        process.stdin.flush()


def _relay(process: Process) -> None:
    assert process.stdout is not None
    with process.stdout, suppress(EOFError, pickle.UnpicklingError):
        while event := pickle.load(process.stdout):
            if isinstance(event, Note):
                log.log(logging.WARNING if event.warning else logging.INFO, "%s", event.text)
            else:
                emit(event)


def _stop(process: Process) -> None:
    assert process.stdin is not None
    process.kill()
    process.wait()
    with suppress(OSError):
        process.stdin.close()


def _failure(statuses: Sequence[int | None], outcomes: Sequence[Path]) -> Exception:
    errors = [pickle.loads(path.read_bytes()) for path in outcomes if path.exists()]
    if any(isinstance(error, StoppedError) for error in errors):
        return StoppedError()
    for rank, (status, outcome) in enumerate(zip(statuses, outcomes, strict=True)):
        if status and not outcome.exists():
            how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
            hint = " (as when memory runs out)" if how.endswith("SIGKILL") else ""
            return StrettoError(f"Rank {rank} {how}{hint}. The same command resumes from the last checkpoint.")
    return min((e for e in errors if isinstance(e, StrettoError)), key=lambda error: not isinstance(error, InputError))


def _let_rank_zero_save(processes: Sequence[Process]) -> None:
    """After a failure. It holds the signal back only while it trains, and then saves when it finds itself alone."""
    _send(processes[:1], signal.SIGTERM)
    for process in processes[1:]:
        process.kill()
    with suppress(subprocess.TimeoutExpired):
        processes[0].wait(_SECONDS_TO_SAVE)


def launch(world_size: int, job: Callable[[Ranks], Result], seconds: float = math.inf) -> Result:
    """Run `job` in `world_size` new processes. If one fails or `seconds` pass, all end; none outlives this process.

    The job and its result are pickled, but pass only between this process and its own children.
    """
    with DeferredInterrupts() as interrupts, noticing_pauses(), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = host_store(LOOPBACK, 0, private=True) if world_size > 1 else None
        outcomes = [folder / str(rank) for rank in range(world_size)]
        places = [Place(r, world_size, r, LOOPBACK, store.port if store else 0, False, True) for r in range(world_size)]
        tasks = [Task(job, place, outcome) for place, outcome in zip(places, outcomes, strict=True)]
        processes: list[Process] = []
        relays, relaying = stack.enter_context(ThreadPoolExecutor(world_size, initializer=in_this_job())), []
        stack.enter_context(_pausing_together(processes))
        for task in tasks:
            processes.append(_start(task))
            stack.callback(_stop, processes[-1])
            relaying.append(relays.submit(_relay, processes[-1]))
        for process, task in zip(processes, tasks, strict=True):
            _tell(process, pickle.dumps(task))

        passed_on, told, deadline = False, False, running_time() + seconds
        while None in (statuses := [process.poll() for process in processes]):
            if interrupts.received is not None and not passed_on:
                passed_on = True
                _send(processes, interrupts.received)
            elif interrupts.stop.is_set() and not (told or passed_on):
                told = True
                _tell(processes[0], b"stop")  # it tells the others
            if errors := [error for relay in relaying if relay.done() and (error := relay.exception())]:
                _let_rank_zero_save(processes)
                raise errors[0]
            if any(statuses) and not passed_on:
                failure = _failure(statuses, outcomes)
                _let_rank_zero_save(processes)
                raise failure
            if running_time() > deadline:
                raise StrettoError(f"It hung, and was ended after {seconds:g} s. Try again on an idle machine.")
            time.sleep(0.05)
        if not any(statuses):
            return pickle.loads(outcomes[0].read_bytes())
        if not passed_on or any(path.exists() for path in outcomes):
            raise _failure(statuses, outcomes)
    raise StrettoError("Interrupted.")  # if the caller's own handler let the signal pass
