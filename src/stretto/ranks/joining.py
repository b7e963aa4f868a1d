"""The rendezvous with the other ranks, and the process group's start and end."""

import math
import os
import socket
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed as dist
from torch.distributed import PrefixStore, Store, TCPStore

from stretto.clock import noticing_pauses
from stretto.errors import StrettoError
from stretto.events import quietly
from stretto.ranks.cores import allowed_cores, usable_cores, user_set_threads
from stretto.ranks.group import Group
from stretto.ranks.place import LOOPBACK, Place
from stretto.ranks.watchdog import Watchdog
from stretto.terminal.notes import print_note

JOIN_TIMEOUT = timedelta(minutes=5)
# Preparing a large dataset may take hours. The watchdog notices a lost rank long before this timeout.
_CALL_TIMEOUT = timedelta(days=1)


def _fresh_prefix(store: Store, place: Place) -> str:
    """A name for this attempt. After a restart, torchrun's store still holds the last attempt's addresses."""
    mine = uuid.uuid4().hex
    if place.rank:
        store.set(f"stretto/hello/{place.rank}", mine)
        prefix = store.get(f"stretto/reply/{mine}").decode()
        store.set(f"{prefix}/here/{place.rank}", "")
        return prefix
    deadline = time.monotonic() + JOIN_TIMEOUT.total_seconds()
    while missing := [rank for rank in range(1, place.world_size) if not store.check([f"{mine}/here/{rank}"])]:
        if time.monotonic() > deadline:
            raise StrettoError(
                f"Rank {', '.join(map(str, missing))} of {place.world_size} did not join at {place.host}:{place.port}."
                " Start the same command on every machine, or unset WORLD_SIZE to train alone."
            )
        for key in (f"stretto/hello/{rank}" for rank in missing):
            if store.check([key]):
                store.set(f"stretto/reply/{store.get(key).decode()}", mine)
        time.sleep(0.02)
    return mine


def host_store(host: str, port: int, private: bool) -> TCPStore:
    """TCPStore listens on every interface, whatever its host, unless it is given a socket. Port 0 is any free one."""
    descriptor = None
    if private:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        port, descriptor = listener.getsockname()[1], listener.detach()
    options: dict[str, Any] = {"master_listen_fd": descriptor, "multi_tenant": not private, "use_libuv": _has_libuv()}
    return TCPStore(host, port, None, True, JOIN_TIMEOUT, wait_for_workers=False, **options)


def _has_libuv() -> bool:
    return sys.platform != "win32"  # PyTorch's builds for Windows leave it out


@contextmanager
def _interfaces(place: Place) -> Iterator[None]:
    """gloo and NCCL otherwise listen on the machine's public address. Windows has no name for loopback."""
    name = {"linux": "lo", "darwin": "lo0"}.get(sys.platform) if place.one_machine else None
    added = {key: name for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if name and key not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for key in added:
            del os.environ[key]


def _open_store(place: Place) -> Store:
    host = LOOPBACK if place.host == "localhost" and place.opens_store else place.host
    try:
        if place.opens_store:
            store = host_store(host, place.port, place.one_machine)
        else:
            store = TCPStore(host, place.port, None, False, JOIN_TIMEOUT, use_libuv=_has_libuv())
        return PrefixStore(_fresh_prefix(store, place), store)
    except (RuntimeError, OSError) as error:
        raise StrettoError(
            f"Rank {place.rank} cannot meet rank 0 at {place.host}:{place.port}. Check that it runs, and that the port"
            f" is free and open to every machine. {str(error).splitlines()[0]}"
        ) from None


def _share_cores(group: Group) -> None:
    mine = [socket.gethostname(), sorted(allowed_cores())]
    sharing = group.all_gather(mine).count(mine)
    if not user_set_threads():
        torch.set_num_threads(max(usable_cores() // sharing, 1))


def _exit_with(message: str) -> None:
    print_note(f"error: {message}")
    os._exit(1)


@contextmanager
def joined(place: Place, abort: Callable[[str], None] = _exit_with) -> Iterator[Group]:
    if dist.is_initialized():
        raise StrettoError("torch.distributed is already initialised. Stretto does that itself: remove your own call.")
    with _interfaces(place), noticing_pauses(), _group(place, abort) as group, quietly(place.rank > 0):
        yield group


@contextmanager
def _group(place: Place, abort: Callable[[str], None]) -> Iterator[Group]:
    store = _open_store(place)
    watchdog = Watchdog(store, place.rank, place.world_size, abort)
    # gloo carries the CPU-side collectives even when NCCL carries the gradients.
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    watchdog.stall_seconds = JOIN_TIMEOUT.total_seconds()
    watchdog.start()
    try:
        dist.init_process_group(
            backend, store=store, rank=place.rank, world_size=place.world_size, timeout=_CALL_TIMEOUT
        )
    except RuntimeError as error:
        watchdog.report_failure(error)
        raise StrettoError(
            f"Rank {place.rank} cannot connect to the others. Set GLOO_SOCKET_IFNAME to the network interface that"
            f" they share. {str(error).splitlines()[0]}"
        ) from None
    watchdog.stall_seconds = math.inf
    try:
        group = Group(place, watchdog)
        _share_cores(group)
        with quietly(place.rank > 0):
            yield group
        group.barrier()  # every rank has done its work
        watchdog.stop()
        group.barrier()  # and none still reads the store, which may end with rank 0
    except BaseException as error:
        watchdog.report_failure(error)
        raise
    dist.destroy_process_group()
