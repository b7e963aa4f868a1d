"""A whole step on tensors that claim to be on a GPU. They have no values, and refuse to meet a CPU's."""

import pytest
import torch
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves

from recipes import build, random_batch
from stretto.models.families import FAMILIES
from stretto.ops.common.audit import Audit
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Execution, StepPath, Stepper

pytestmark = [pytest.mark.kernels, pytest.mark.skipif(torch.cuda.is_available(), reason="the real card is tested")]
CUDA, META = torch.device("cuda:0"), torch.device("meta")
ASKS_DEVICE = torch.ops.prim.device.default
_FEW_LAYERS = {"tacotron": {"model.encoder_bank": 1, "model.postnet_bank": 1}, "glow-tts": {"model.flow_blocks": 1}}
_FEW_LAYERS |= {"mb-melgan": {"model.stack_layers": 1, "model.discriminator_scales": 1}}


@pytest.fixture(autouse=True)
def _fake_card(monkeypatch):
    """Autograd aborts on a device that the build lacks, so it is told "meta" wherever Python is told "cuda"."""
    new, dispatch = FakeTensor.__new__, FakeTensor.__torch_dispatch__

    def make(cls, mode, tensor, device, *args, **kwargs):
        return new(cls, mode, tensor, CUDA if torch.device(device) == META else device, *args, **kwargs)

    def device_of(args):
        return META if args[0].fake_mode.in_kernel_invocation or args[0].is_cuda else args[0].fake_device

    def answer(cls, operation, types, args=(), kwargs=None):
        return device_of(args) if operation is ASKS_DEVICE else dispatch(operation, types, args, kwargs or {})

    monkeypatch.setitem(fake_tensor._DISPATCH_META_HANDLERS, ASKS_DEVICE, device_of)
    monkeypatch.setattr(FakeTensor, "__new__", staticmethod(make))
    monkeypatch.setattr(FakeTensor, "__torch_dispatch__", classmethod(answer))
    monkeypatch.setattr(FakeTensor, "is_cuda", property(lambda tensor: tensor.fake_device == CUDA))
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    monkeypatch.setattr("stretto.ops.common.kernels._start", lambda *_: None)
    monkeypatch.setattr("stretto.training.optimizer.adam", fused_adam)


def fused_adam(*args, **kwargs):
    """PyTorch's has no fake form."""
    assert {each.device for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)} == {CUDA}


def on_card(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)


def hazards_of_a_step(recipe, kernels):
    batch = (
        random_batch([16], [0], torch.float32, 0) if recipe.segment_frames else random_batch([6], [3], torch.float32)
    )
    with FakeTensorMode(allow_non_fake_inputs=True):
        for part in recipe.parts.values():
            part.module._apply(on_card)
        stepper = Stepper(recipe, TrainSettings(steps=1), CUDA, Execution(StepPath(True, kernels)))
        stepper.stopwatch.running, stepper._scalars.get = False, lambda *_: torch.ones((), device=CUDA)
        work = stepper.work(recipe.phase(Position(2**62)), True, batch.map(on_card))
        with Audit() as audit, pytest.raises(StopIteration) as end:
            next(work)
    figures = end.value.value
    assert figures.values.device == CUDA
    assert {name for kind, name in figures.names if kind == "applied"} == set(recipe.parts)
    return audit.hazards


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "fused"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_mixes_no_devices_and_reads_nothing_back(family, kernels):
    settings = _FEW_LAYERS.get(family, {}) | ({"train.optimizer.kind": "muon"} if family == "source-filter" else {})
    assert hazards_of_a_step(build(family, settings, dtype=torch.float32), kernels) == []


def test_a_tensor_that_stays_on_the_cpu_is_caught():
    recipe = build("source-filter-vocoder", dtype=torch.float32)
    recipe.model.to_envelope, constant = None, recipe.model.to_envelope
    vars(recipe.model)["to_envelope"] = constant  # as if it had not been made a buffer
    with pytest.raises(RuntimeError, match=r"(?i)device"):
        hazards_of_a_step(recipe, False)
