"""The loop that both Tacotrons share: a cell makes a query, and the query's context feeds the cell's next step.

`state` is (N, query size + memory size): each step's query and context. `recurrent` maps it to the next `gates`.
"""

from collections.abc import Callable

from torch import Tensor

from stretto.ops.attention.fused.backward import AttentionBackward
from stretto.ops.attention.fused.forward import AttentionForward
from stretto.ops.common.matmul import RepeatedProduct
from stretto.ops.common.ragged import RaggedSteps

CellStep = Callable[[int], None]


def attend(
    steps: RaggedSteps, cell: CellStep, attention: AttentionForward, recurrent: Tensor, gates: Tensor, state: Tensor
) -> None:
    product, state_before = RepeatedProduct(recurrent, steps.batch), steps.lagged(state, state[:0])
    for t, gates_now in enumerate(steps.split(gates)):
        if t:
            product.add_to(gates_now, state_before[t])
        cell(t)
        attention.step(t)


def attend_backward(
    steps: RaggedSteps,
    cell: CellStep,
    attention: AttentionBackward,
    recurrent: Tensor,
    d_gates: Tensor,
    d_state: Tensor,
) -> None:
    product, d_state_before = RepeatedProduct(recurrent.T, steps.batch), steps.lagged(d_state, d_state[:0])
    d_gates_at = steps.split(d_gates)
    for t in reversed(range(len(steps))):
        attention.step(t)
        cell(t)
        if t:
            product.add_to(d_state_before[t], d_gates_at[t])
