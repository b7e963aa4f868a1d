"""Real faults for tests: a disk that fills, and a process that can be killed."""

import multiprocessing
import resource
from contextlib import contextmanager

import torch


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def forked(work):
    def alone():
        torch.set_num_threads(1)  # the parent's thread pool is not copied
        work()

    process = multiprocessing.get_context("fork").Process(target=alone)
    process.start()
    return process


@contextmanager
def disk_full_at(size):
    """No file can grow past `size`: the system takes part of a write and refuses the rest, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
