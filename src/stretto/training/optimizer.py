"""Adam and its relatives, with clipping, and with non-finite steps skipped on the device.

This drives PyTorch's functional fused Adam. The `torch.optim` classes would import the compiler stack, which doubles
the time to the first step, and they create their state lazily, which a checkpoint of an unused part would miss.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim.adam import adam

from stretto.ops.common.lanes import ONE_LANE, Lanes
from stretto.ops.common.mixed_precision import doubled, tf32
from stretto.training.loss_scale import LossScale
from stretto.training.muon import by_shape, matrices_of
from stretto.training.recipe import Freedom, Part


def _rectification(updates: Tensor, beta: float) -> Tensor:
    """RAdam's factor on the rate (Liu et al., 2020); 0 in the first updates, when the variance cannot be trusted."""
    count = doubled(updates)
    limit, decayed = 2 / (1 - beta) - 1, beta**count
    length = limit - 2 * count * decayed / (1 - decayed)
    factor = ((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)).sqrt()
    return torch.where(length > 5, factor, 0).float().to(updates.device)


def _times(rate: Tensor, factor: float) -> Tensor:
    return rate if factor == 1 else rate * factor  # saves a launch


def _grouped(pairs: Iterable[tuple[float, str]]) -> dict[float, list[str]]:
    groups = defaultdict[float, list[str]](list)
    for factor, name in pairs:
        groups[factor].append(name)
    return groups


class Optimizer:
    def __init__(self, part: Part, scaled: bool = False) -> None:
        """`scaled` gives it a loss scale, for gradients that pass through fp16."""
        self.settings, self._part = part.optimizer, part
        self._named: dict[str, Tensor] = {name: p for name, p in part.module.named_parameters() if p.requires_grad}
        self.parameters = list(self._named.values())
        matrices = matrices_of(part.module) if self.settings.kind == "muon" else set()
        self._adam = [name for name, parameter in self._named.items() if parameter not in matrices]
        self.state = {f"{name}/first_moment": torch.zeros_like(parameter) for name, parameter in self._named.items()}
        momenta = {name: self.state[f"{name}/first_moment"] for name in self._named}
        freedom = part.freedom if part.freedom and self.settings.anchored else lambda _: Freedom()
        freedoms = {name: freedom(name) for name in self._named}
        self._pulled = _grouped((each.rate * each.pull, name) for name, each in freedoms.items())
        self._adam_by_rate = _grouped((freedoms[name].rate, name) for name in self._adam)
        of_muon = _grouped((freedoms[name].rate, name) for name in self._named if name not in self._adam)
        self._muon = [
            (factor, group)
            for factor, names in of_muon.items()
            for group in by_shape({name: self._named[name] for name in names}, momenta, self.settings.muon_rows)
        ]
        for name in self._adam:
            self.state[f"{name}/second_moment"] = torch.zeros_like(self._named[name])
            self.state[f"{name}/updates"] = torch.zeros((), device=self._named[name].device)
        if self.settings.anchored:
            self.state |= {f"{name}/anchor": parameter.detach().clone() for name, parameter in self._named.items()}
        self.loss_scale = LossScale(self.parameters[0].device) if scaled else None
        self.state |= self.loss_scale.state if self.loss_scale else {}
        # RAdam's first five or so updates are plain momentum, which takes a pass of its own.
        self.starting = self.settings.kind == "radam"

    def load_state(self, saved: Mapping[str, Tensor]) -> None:
        """A run that was saved in another precision starts a loss scale, and one that is newly anchored an anchor."""
        fresh = {*(self.loss_scale.state if self.loss_scale else ()), *(f"{name}/anchor" for name in self._named)}
        for name, tensor in self.state.items():
            tensor.copy_(saved.get(name, tensor) if name in fresh else saved[name])

    def notice_end_of_start(self) -> None:
        """Waits for the device, but only while `starting`."""
        if self.starting:
            self.starting = not _rectification(self.state[f"{self._adam[0]}/updates"], self.settings.betas[1]) > 0

    def take_gradients(self) -> list[Tensor]:
        gradients = []
        for name, parameter in self._named.items():
            if parameter.grad is None:
                raise RuntimeError(f"The loss does not depend on {name}.")
            gradients.append(parameter.grad)
            parameter.grad = None
        return gradients

    @torch.no_grad()
    def update(self, scaled_gradients: Sequence[Tensor], rate: Tensor, lanes: Lanes = ONE_LANE) -> Tensor:
        """Returns the gradients' true norm; if that is not finite, only the loss scale was changed."""
        gradients, settings = dict(zip(self._named, scaled_gradients, strict=True)), self.settings
        scale = self.loss_scale.value if self.loss_scale else 1.0
        norm = torch.nn.utils.get_total_norm(scaled_gradients) / scale
        finite = norm.isfinite()
        excess = (norm / settings.clip_norm).clamp(min=1) if settings.clip_norm else torch.ones_like(norm)
        divisor = (excess * scale).float()
        if self.loss_scale:
            self.loss_scale.adjust(finite)
        if settings.anchored:
            self._pull(finite * rate * settings.weight_decay)
        by_muon = [
            partial(group.update, gradients, _times(rate, factor), divisor, finite, settings, self._part.precision)
            for factor, group in self._muon
        ]
        by_adam = [
            partial(self._update_by_adam, names, gradients, _times(rate, factor), divisor, finite)
            for factor, names in self._adam_by_rate.items()
        ]
        with tf32(False):  # its rounding would give Muon's Gram matrix negative eigenvalues, which the rounds blow up
            lanes.share([*by_muon[:2], *by_adam, *by_muon[2:]])
        return norm

    def _pull(self, share: Tensor) -> None:
        """Takes each parameter about this share of the way to its anchor, but never past it."""
        for factor, names in self._pulled.items():
            parameters, own = [self._named[name] for name in names], (share * factor).clamp(max=1)
            torch._foreach_mul_(parameters, 1 - own)
            torch._foreach_add_(parameters, torch._foreach_mul([self.state[f"{name}/anchor"] for name in names], own))

    @torch.no_grad()
    def _update_by_adam(
        self, names: Sequence[str], gradients: Mapping[str, Tensor], rate: Tensor, divisor: Tensor, finite: Tensor
    ) -> None:
        settings, parameters = self.settings, [self._named[name] for name in names]
        first, second, updates = (
            [self.state[f"{name}/{kind}"] for name in names] for kind in ("first_moment", "second_moment", "updates")
        )
        factor = _rectification(updates[0] + 1, settings.betas[1]) if settings.kind == "radam" else 1.0
        own = [gradients[name] for name in names]
        if by_hand := finite.is_mps:  # Apple's kernel takes grad_scale and found_inf, but ignores them
            if not finite:
                return
            own = [gradient / divisor for gradient in own]
        adam(
            parameters,
            own,
            first,
            second,
            [],
            updates,
            fused=True,
            grad_scale=None if by_hand else divisor,  # the kernel divides as it goes, so clipping takes no pass
            found_inf=None if by_hand else (~finite).float(),
            decoupled_weight_decay=settings.kind in ("adamw", "muon"),
            amsgrad=False,
            beta1=settings.betas[0],
            beta2=settings.betas[1],
            lr=float(rate * factor) if by_hand else rate * factor,
            weight_decay=0.0 if settings.anchored else settings.weight_decay,
            eps=settings.eps,
            maximize=False,
        )
        if self.starting:
            plain = torch.where(finite & (factor == 0), -rate / (1 - settings.betas[0] ** updates[0]), 0)
            torch._foreach_add_(parameters, torch._foreach_mul(first, plain))
