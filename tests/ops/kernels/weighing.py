"""The launches of a training pass at the published sizes, and the bytes that it keeps for its backward passes.

    PYTHONPATH=tests/support python tests/ops/kernels/weighing.py

Tensors have shapes but no values, and kernels are counted but not run. Parameters are not counted as kept, but their
half-precision copies are.
"""

from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from recipes import build, random_batch
from stretto.ops.common.audit import Audit

# The phase, and the batch's rows, frames and tokens.
PASSES = {
    "tacotron2": (1, 32, 560, 100),
    "tacotron": (2, 32, 560, 100),
    "glow-tts": (False, 32, 560, 100),
    "mb-melgan": (True, 64, 64, 1),
}


def weigh(family, half, shape=None, backward=True):
    """The bytes kept, and the launches."""
    (phase, *published), recipe = PASSES[family], build(family, size="base", dtype=torch.float32)
    rows, frames, tokens = shape or published
    recipe.use_tuned_paths(True, kernels=True)
    kept, parts = {}, recipe.parts.values()

    def keep(tensor):
        if tensor.untyped_storage()._cdata not in weights:
            kept[tensor.untyped_storage()._cdata] = tensor
        return tensor

    batch = random_batch([frames] * rows, [tokens] * rows, torch.float32, 0 if family == "mb-melgan" else 1024)
    with FakeTensorMode(allow_non_fake_inputs=True) as fake, mock.patch("stretto.ops.common.kernels._start"):
        for part in parts:
            part.module._apply(fake.from_tensor)
            part.precision = half or torch.float32
        weights = {parameter.untyped_storage()._cdata for part in parts for parameter in part.module.parameters()}
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor), Audit() as audit:
            for name, terms in recipe.losses(batch.map(fake.from_tensor), phase):
                if backward:
                    torch.autograd.grad(sum(terms.values()), list(recipe.parts[name].module.parameters()))
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values()), audit.launches


if __name__ == "__main__":
    for family in PASSES:
        (full, _), (mixed, launches) = weigh(family, None, backward=False), weigh(family, torch.bfloat16)
        print(f"{family}: {launches} launches; {full / 1e6:.0f} MB, or {mixed / 1e6:.0f} MB ({mixed / full:.1%}) mixed")
