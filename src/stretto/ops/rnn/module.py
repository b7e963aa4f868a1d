"""A bidirectional LSTM or GRU whose outputs do not depend on padding. Its reference is PyTorch's own."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from stretto.ops.common.mixed_precision import in_fp32, lowered
from stretto.ops.common.ragged import RaggedSteps, length_mask
from stretto.ops.common.tuned import Tunable, TunedModule
from stretto.ops.rnn.fused.gru import fused_gru
from stretto.ops.rnn.fused.lstm import fused_lstm

_FORMS = {"one kernel": True, "a library's product": False}


class Recurrent(TunedModule):
    """With kernels, a step's matrix product is either joined to its cell or left to a library, whichever is faster."""

    joined = True
    lstm: bool
    cells: tuple[int, int]  # the groups and the size of its largest recurrence

    def kernel_tunables(self, clips: int) -> list[Tunable]:
        def trial(joined: bool) -> None:
            from stretto.ops.rnn.kernels.recurrence import Cell, try_cells

            try_cells(Cell(self.lstm, joined), next(self.parameters()).detach(), groups, clips, size)

        def adopt(form: str) -> None:
            self.joined = _FORMS[form]

        groups, size = self.cells
        name = f"{'LSTM' if self.lstm else 'GRU'} step of {groups} x {clips} x {size}"
        return [Tunable(name, {form: partial(trial, joined) for form, joined in _FORMS.items()}, adopt)]


class Bidirectional(Recurrent):
    def __init__(self, kind: Literal["lstm", "gru"], inputs: int, hidden: int) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if kind == "lstm" else nn.GRU)(inputs, hidden, batch_first=True, bidirectional=True)
        self._fused = fused_lstm if kind == "lstm" else fused_gru
        self.lstm, self.cells = kind == "lstm", (2, hidden)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """(batch, length, inputs) -> (batch, length, 2 * hidden), zero at padding."""
        batch, size, _ = x.shape
        if not self.tuned:
            return self._reference(x, lengths)

        # Reversing each row within its own length keeps the padding last in both directions.
        real = length_mask(lengths, size)
        positions = torch.arange(size, device=x.device)
        mirror = torch.where(real, lengths[:, None] - 1 - positions, positions)
        if self.kernels:
            from stretto.ops.rnn.kernels.recurrence import run_bidirectional

            return run_bidirectional(self.rnn, lowered(x), mirror, self.joined) * real[..., None]
        mirror = (mirror + size * torch.arange(batch, device=x.device)[:, None]).flatten()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, mirror).unflatten(0, (batch, size))

        steps = RaggedSteps(lengths, size)
        both = [self._one_way(steps, x, "l0"), reverse(self._one_way(steps, reverse(x), "l0_reverse"))]
        return torch.cat(both, 2) * real[..., None]

    @in_fp32
    def _reference(self, x: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.rnn(packed)[0], batch_first=True, total_length=x.shape[1])[0]

    def _one_way(self, steps: RaggedSteps, x: Tensor, direction: str) -> Tensor:
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        weights = (self.rnn.get_parameter(f"{name}_{direction}") for name in names)
        return steps.unpack(self._fused(steps, steps.pack(x), *weights))
