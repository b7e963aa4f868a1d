"""Kernels run on the GPU if there is one, and otherwise in Triton's interpreter, made stricter."""

import pytest
import torch

from stretto.ops.common.mixed_precision import tf32


@pytest.fixture(autouse=True)
def _strict(request):
    if torch.cuda.is_available():
        with tf32(False):
            yield
    elif request.node.get_closest_marker("gpu"):
        pytest.skip("needs a CUDA device")
    else:
        from strict_interpreter import strict_interpreter

        with strict_interpreter():
            yield
