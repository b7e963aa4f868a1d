"""Comparing a path's losses and gradients with the reference's, on a real batch."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stretto.data.batches import Batch
from stretto.errors import StrettoError
from stretto.ops.common.mixed_precision import tf32
from stretto.ranks.group import Ranks
from stretto.ranks.launcher import launch
from stretto.training.recipe import Recipe
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import REFERENCE, Execution, StepPath, Stepper
from stretto.training.tuning.paths import CheckFailure

log = logging.getLogger(__name__)

# Rounding can flip a ReLU or a tie in the alignment search, so right paths differ by more than rounding itself.
_TOLERANCE = 0.02
# In half precision a path may be this many times as far from fp32 as the reference is.
_HALF_MARGIN = 3.0
# A gradient that is smaller than this share of the typical one is mostly rounding.
_NEGLIGIBLE = 0.01
_MAX_OVERFLOWS = 15
_GRADIENT = "/first_moment"
_MAX_SECONDS = 1200  # compiling every kernel takes minutes; a kernel that hangs never ends
_GPU_TAKEN = "busy or unavailable"  # CUDA's words to a second process, in a cluster's exclusive compute mode

Results = dict[str, Tensor]


def errors(actual: Results, expected: Results) -> dict[str, float]:
    """Relative, and infinite for what is missing or not finite."""
    norms = {name: float(value.norm()) for name, value in expected.items()}
    floor = _NEGLIGIBLE * float(torch.tensor([norm for norm in norms.values() if norm] or [1.0]).median())
    return {
        name: float(((actual[name] - value).norm() / max(norms[name], floor)).nan_to_num(torch.inf, torch.inf))
        for name, value in expected.items()
    }


def _objection(found: Mapping[str, float], allowance: Mapping[str, float], against: str) -> str | None:
    name = max(found, key=lambda name: found[name] - allowance.get(name, 0))
    if found[name] <= _TOLERANCE + allowance.get(name, 0):
        return None
    what = f"the gradient of {name.removeprefix('optimizer/').removesuffix(_GRADIENT)}" if _GRADIENT in name else name
    return f"{what} differs from {against} by {found[name]:.0%}"


@dataclass(frozen=True)
class Check:
    build: Callable[[], Recipe]
    weights: Mapping[str, Tensor]
    execution: Execution  # its path is replaced by each that is tried
    batch: Batch
    device: torch.device

    def _stepper(self, path: StepPath, half: bool) -> Stepper:
        recipe, random = self.build(), torch.Generator().manual_seed(0)
        for name, tensor in recipe.weights().items():
            tensor.copy_(self.weights[name])
        for part in recipe.parts.values():
            for parameter in part.module.parameters():
                if not parameter.any():  # a layer that starts at zero would hide all that is before it
                    parameter.detach().normal_(std=0.02, generator=random)
            # The first moment is then a multiple of the gradient, and a GAN's second turn sees the same weights.
            part.optimizer = part.optimizer.model_copy(
                update={"lr": 1e-12, "clip_norm": 0, "weight_decay": 0, "milestones": ()}
            )
        execution = replace(self.execution, path=path, precisions=self.execution.precisions if half else {})
        return Stepper(recipe, TrainSettings(steps=1), self.device, execution)

    def _results(self, path: StepPath, half: bool, position: Position, batches: Sequence[Batch]) -> Results:
        stepper = self._stepper(path, half)
        tensors, scaled = stepper.tensors(), stepper.optimizers["model"].loss_scale is not None
        with tf32(half):
            for batch in batches:
                before = {name: value.clone() for name, value in tensors.items() if "loss_scale" not in name}
                for _ in range(1 + _MAX_OVERFLOWS if scaled else 1):
                    if (result := stepper.step([batch], position)).applied:
                        break
                    for name, value in before.items():  # a GAN's other part may have been updated
                        tensors[name].copy_(value)
                else:
                    raise StrettoError(f"the {path}'s gradient is not finite")
        if path.graphs and stepper.graphs is None:
            raise StrettoError("the step cannot be captured")
        return result.losses | {name: value for name, value in tensors.items() if name.endswith(_GRADIENT)}

    def _wrong_gradients(self, path: StepPath, position: Position) -> str | None:
        exact = self._results(REFERENCE, False, position, [self.batch])
        if cause := _objection(
            errors(self._results(path, False, position, [self.batch]), exact), {}, "the reference's"
        ):
            return cause
        if set(self.execution.precisions.values()) <= {torch.float32}:
            return None
        ours, plain = (errors(self._results(each, True, position, [self.batch]), exact) for each in (path, REFERENCE))
        typical = float(torch.tensor(list(plain.values())).quantile(0.9))
        allowance = {name: _HALF_MARGIN * max(error, typical) for name, error in plain.items()}
        return _objection(ours, allowance, "the reference's in half precision")

    def _wrong_replay(self, path: StepPath, position: Position) -> str | None:
        # The second batch has the first one's shape, so it meets whatever the capture froze.
        batches = [self.batch, replace(self.batch.map(lambda tensor: tensor.flip(0)), shards=())]
        eager, replayed = (self._results(each, True, position, batches) for each in (path._replace(graphs=False), path))
        # Atomic sums come in any order, and half precision magnifies that.
        noise = errors(self._results(path._replace(graphs=False), True, position, batches), eager)
        allowance = dict.fromkeys(noise, _HALF_MARGIN * max(noise.values()))
        return _objection(errors(replayed, eager), allowance, "the same step's without a graph")

    def __call__(self, path: StepPath) -> CheckFailure | None:
        stages = [(self._wrong_gradients, path._replace(graphs=False)), (self._wrong_replay, path)]
        for compare, tried in stages if path.graphs else stages[:1]:
            try:
                causes = (compare(tried, position) for position in self.build().first_and_last_phases())
                cause = next(filter(None, causes), None)
            except Exception as error:  # a compiler or a driver may raise anything
                cause = str(error) if isinstance(error, StrettoError) else f"{type(error).__name__}: {error}"
            if cause:
                return CheckFailure(" ".join(cause.split())[:500].rstrip("."), holds_without_graphs=not tried.graphs)
        return None


@dataclass(frozen=True)
class _CheckJob:
    check: Check
    path: StepPath

    def __call__(self, ranks: Ranks) -> CheckFailure | None:
        if self.check.device.type == "cuda":
            try:
                torch.cuda.set_device(self.check.device)
                torch.cuda.synchronize()
            except RuntimeError as error:
                raise StrettoError(str(error).splitlines()[0]) from None
        return self.check(self.path)


def check_apart(check: Check, path: StepPath) -> CheckFailure | None:
    """In a process of its own: a kernel that crashes, or a capture that fails, can leave CUDA unusable."""
    try:
        return launch(1, _CheckJob(check, path), _MAX_SECONDS)
    except StrettoError as error:
        if _GPU_TAKEN in str(error):
            log.info("This GPU admits one process at a time, so the check runs in this one.")
            return check(path)
        return CheckFailure(
            f"the process that tried it failed ({str(error).split('. ')[0]})", holds_without_graphs=False
        )
