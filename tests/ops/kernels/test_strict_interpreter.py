"""The checks that every other kernel test runs under can themselves fail."""

import pytest
import torch
import triton
import triton.language as tl

pytestmark = [pytest.mark.kernels, pytest.mark.skipif(torch.cuda.is_available(), reason="kernels run on the GPU here")]


@triton.jit
def _copy(source, target, READ: tl.constexpr, WRITE_EVERY: tl.constexpr):
    index = tl.arange(0, 4)
    tl.store(target + index * WRITE_EVERY, tl.load(source + index + READ, index < 3))


@pytest.mark.parametrize(
    ("in_place", "read", "write_every", "fault"),
    [(True, 1, 1, "reads an address that it writes"), (False, 0, 0, "twice"), (False, 2, 1, "leaves its tensors")],
)
def test_a_fault_is_named(in_place, read, write_every, fault):
    source = torch.ones(8)[:4]
    with pytest.raises(AssertionError, match=fault):
        _copy[(1,)](source, source if in_place else torch.ones(4), read, write_every)


def test_what_a_gpu_leaves_undefined_is_nan():
    target = torch.empty(4)
    assert target.isnan().all()
    _copy[(1,)](torch.ones(4), target, 0, 1)
    assert target.isnan().tolist() == [False, False, False, True]
