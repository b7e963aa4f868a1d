import pytest
import torch

from agreement import assert_paths_agree, relative_error, results
from stretto.ops.common.lanes import TwoLanes
from stretto.ops.common.ragged import length_mask
from stretto.ops.convnext import fused
from stretto.ops.convnext.module import ConvNeXt


class Masked(torch.nn.Module):
    def __init__(self, size, kernel, dropout, lengths, half=None):
        super().__init__()
        self.network, self.dtype = ConvNeXt(size, 2, kernel, dropout), half
        self.mask = length_mask(torch.tensor(lengths), max(lengths))[..., None] if len(lengths) > 1 else None
        for parameter in self.parameters():  # a norm's gain of 1 and shift of 0 would hide a slip
            parameter.detach().add_(0.1 * torch.randn_like(parameter))

    def forward(self, x):
        with torch.autocast("cpu", self.dtype or torch.bfloat16, enabled=bool(self.dtype)):
            return self.network(x, None if self.mask is None else self.mask.to(x.dtype))


@pytest.mark.parametrize(("kernel", "dropout"), [(7, 0.0), (15, 0.3), (1, 0.25)])
@pytest.mark.parametrize("lengths", [[9, 1, 6], [1], [12]])
def test_the_fused_stack_equals_the_reference(kernel, dropout, lengths):
    x = torch.randn(len(lengths), 5, max(lengths)).double().mT
    assert_paths_agree(Masked(5, kernel, dropout, lengths).double(), [x], 1e-10)


def test_it_does_so_in_fp32_at_a_size_for_onednn():
    assert_paths_agree(Masked(128, 7, 0.15, [90, 70]), [torch.randn(2, 90, 128)], 1e-4)


@pytest.mark.parametrize(("half", "tolerance"), [(torch.bfloat16, 0.03), (torch.float16, 0.004)], ids=str)
def test_half_precision_differs_from_the_reference_in_fp32_only_by_rounding(half, tolerance):
    module, x = Masked(16, 5, 0.2, [9, 6]), torch.randn(2, 9, 16)
    expected = results(module, [x], False)
    module.dtype = half
    errors = [relative_error(value, expected[name]) for name, value in results(module, [x], True).items()]
    assert 1e-5 < max(errors) < tolerance


def test_two_lanes_that_share_the_clips_equal_the_reference(monkeypatch):
    def counted(clips, *rest):
        shares.append(len(clips))
        return forward(clips, *rest)

    shares, forward, threads = [], fused._forward, torch.get_num_threads()
    monkeypatch.setattr(fused, "_LEAST_SHARED", 0)
    monkeypatch.setattr(fused, "_forward", counted)
    torch.set_num_threads(2)
    lanes = TwoLanes()
    torch.set_num_threads(threads)
    module, x = Masked(5, 7, 0.3, [9, 1, 6]).double(), torch.randn(3, 9, 5).double()
    lanes.run(lambda: assert_paths_agree(module, [x], 1e-10))
    assert sorted(shares) == [1, 2]
