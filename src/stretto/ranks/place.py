"""This process's rank, world size and rendezvous address, as torchrun or SLURM describes it."""

import ipaddress
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from stretto.errors import InputError

LOOPBACK = "127.0.0.1"
_TERMINAL = "/dev/tty"


@dataclass(frozen=True)
class Place:
    rank: int
    world_size: int
    local_rank: int  # among the ranks of its machine
    host: str  # of the rendezvous store
    port: int
    opens_store: bool = False  # otherwise the launcher hosts it
    one_machine: bool = False  # then nothing need listen beyond loopback


def _is_loopback(host: str) -> bool:
    """By the name alone: Debian resolves a machine's own name to loopback, even when it is one of several."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _place(rank: int, count: int, local_rank: int, host: str, port: int, own_store: bool, all_here: bool) -> Place:
    if all_here and own_store and not _is_loopback(host):
        host = LOOPBACK
    return Place(rank, count, local_rank, host, port, own_store and rank == 0, all_here or _is_loopback(host))


def _number(variables: Mapping[str, str], name: str) -> int:
    if not variables.get(name, "").isdecimal():
        raise InputError(
            f"The environment describes a job of several processes, but {name} is {variables.get(name, 'unset')!r}."
            " Start the job with torchrun or srun, or unset WORLD_SIZE."
        )
    return int(variables[name])


def _first_slurm_node(nodes: str) -> str:
    try:
        listing = subprocess.run(["scontrol", "show", "hostnames", nodes], capture_output=True, text=True, check=True)
        return listing.stdout.split()[0]
    except (OSError, subprocess.CalledProcessError, IndexError):
        raise InputError(f"scontrol cannot list the nodes '{nodes}'. Set MASTER_ADDR to the first of them.") from None


def _is_interactive_shell(variables: Mapping[str, str]) -> bool:
    """`srun --pty` gives a terminal to one task alone. An srun started there passes on only the variable."""
    if "SLURM_PTY_PORT" in variables:
        with suppress(OSError):
            os.close(os.open(_TERMINAL, os.O_RDONLY))
            return True
    return False


def place_from(variables: Mapping[str, str] = os.environ) -> Place | None:
    """None for a process that runs alone."""
    # Not SLURM_NTASKS, which a batch script also sees: only srun's step has really started that many processes.
    under_srun = "SLURM_STEP_NUM_TASKS" in variables
    # Many batch scripts export WORLD_SIZE, and leave the ranks to srun.
    if "WORLD_SIZE" in variables and ("RANK" in variables or not under_srun):
        if (count := _number(variables, "WORLD_SIZE")) <= 1:
            return None
        rank, local_rank, port = (_number(variables, name) for name in ("RANK", "LOCAL_RANK", "MASTER_PORT"))
        held_by_agent = variables.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        host, all_here = variables.get("MASTER_ADDR", LOOPBACK), variables.get("LOCAL_WORLD_SIZE") == str(count)
        return _place(rank, count, local_rank, host, port, not held_by_agent, all_here)
    if (
        under_srun
        and not _is_interactive_shell(variables)
        and (count := _number(variables, "SLURM_STEP_NUM_TASKS")) > 1
    ):
        rank, local_rank, job = (_number(variables, name) for name in ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_JOB_ID"))
        host = variables.get("MASTER_ADDR") or _first_slurm_node(variables.get("SLURM_STEP_NODELIST", ""))
        port = _number(variables, "MASTER_PORT") if "MASTER_PORT" in variables else 20000 + job % 10000
        return _place(rank, count, local_rank, host, port, True, variables.get("SLURM_STEP_NUM_NODES") == "1")
    return None
