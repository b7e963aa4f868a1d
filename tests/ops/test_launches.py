import pytest
import torch

from stretto.ops.common.audit import Audit


@pytest.mark.parametrize(
    ("kind", "operation"),
    [
        ("host read", lambda x: x.sum().item()),
        ("host read", lambda x: x.tolist()),
        ("host read", lambda x: x.numpy()),
        ("host read", lambda x: bool(x[0, 0] > 0)),
        ("host read", lambda x: x[: x.argmax()]),
        ("host-made tensor", lambda x: x + torch.tensor([1.0, 2.0])),
        ("host-made tensor", lambda x: x[[1, 0]]),
        ("data-dependent shape", lambda x: x[x > 0]),
        ("data-dependent shape", lambda x: x.nonzero()),
        ("data-dependent shape", lambda x: x.repeat_interleave(x[0].long(), 0)),
        ("waits for the device", lambda x: torch.linalg.slogdet(x)),
        ("waits for the device", lambda x: x.inverse()),
    ],
)
def test_a_hazard_is_named_with_its_line(kind, operation):
    x = torch.eye(2)
    with Audit() as audit:
        operation(x)
    assert audit.hazards[0].startswith(kind)
    assert audit.hazards[0].endswith(f"{__file__}:{operation.__code__.co_firstlineno}")


def test_launches_count_the_backward_pass_but_no_views():
    x, d_output = torch.ones(2, 3, requires_grad=True), torch.ones(6)
    with Audit() as audit:
        torch.empty(3)
        torch.autograd.grad(x.tanh()[None].view(-1), x, d_output)
    assert audit.counts == {"tanh": 1, "tanh_backward": 1}
    assert (audit.launches, audit.hazards) == (2, [])
