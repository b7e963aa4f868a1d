import pytest
import torch
from torch import nn

from agreement import assert_paths_agree, relative_error
from stretto.ops.common import matmul
from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.ragged import length_mask
from stretto.ops.conv.fused import convolve
from stretto.ops.conv.module import SequenceConv, WinogradConv
from stretto.ops.norm_block.module import NormBlock
from stretto.ops.rnn.module import Bidirectional


@pytest.mark.parametrize("activation", ["relu", "tanh", "none"])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_norm_block_fused_equals_reference(activation, dropout):
    block = NormBlock(6, activation, dropout).double()
    for parameter in block.parameters():
        nn.init.normal_(parameter)
    assert_paths_agree(block, [torch.randn(3, 9, 6).double() + 2, length_mask(torch.tensor([9, 1, 5]), 9)], 1e-10)


def test_norm_block_is_batch_norm_of_the_real_positions():
    x, mask = torch.randn(3, 9, 6) * 3 + 1, length_mask(torch.tensor([9, 1, 5]), 9)
    block, theirs = NormBlock(6, "none", 0.0), nn.BatchNorm1d(6)
    for training in (True, False):
        output = block.train(training)(x, mask)
        torch.testing.assert_close(output[mask], theirs.train(training)(x[mask]))
        assert output[~mask].eq(0).all()


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_bidirectional_equals_pytorchs(kind):
    arguments = [torch.randn(4, 8, 5).double(), torch.tensor([3, 7, 1, 7])]
    assert_paths_agree(Bidirectional(kind, 5, 3).double(), arguments, 1e-10)


@pytest.mark.parametrize("length", range(256, 262))
@pytest.mark.parametrize("kernel", [3, 5])
@pytest.mark.parametrize("kind", [WinogradConv, SequenceConv])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
def test_winograd_equals_a_direct_convolution(length, kernel, kind, dtype, tolerance):
    conv, x = kind(128, 130, kernel, bias=length % 2 == 0).to(dtype), torch.randn(2, length, 128, dtype=dtype)
    assert "Winograd" in conv(x).grad_fn.name()
    assert_paths_agree(conv, [x], tolerance)


def test_a_plain_convolution_keeps_its_rounding_where_only_its_gradients_are_winograd_s():
    conv, x = SequenceConv(128, 130, 3), torch.randn(2, 256, 128)
    direct = convolve(x, conv.weight, conv.bias, 1, 1, on_cpu=False)
    assert torch.equal(conv(x).relu_(), direct.relu())


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.999])
def test_dropout_drops_at_its_rate_and_independently(rate):
    dropped = ~draw_keep((1001, 999), rate, torch.device("cpu")).flatten()
    assert dropped.float().mean().item() == pytest.approx(rate, abs=0.002)
    assert (dropped[1:] & dropped[:-1]).float().mean().item() == pytest.approx(rate**2, abs=0.002)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(3, 5, 7), (1, 1500, 1500), (37, 301, 517)])
def test_products_equal_matmul_for_any_strides(rows, inputs, outputs):
    x, weight = torch.randn(rows, inputs + 3)[:, 3:], torch.randn(outputs, inputs + 2)[:, 2:]
    bias, d_output = torch.randn(outputs), torch.randn(rows, outputs)
    for layout in (weight, weight.contiguous(), weight.T.contiguous().T):
        assert relative_error(matmul.linear(x, layout, bias), x @ weight.T + bias) < 1e-5
        total = d_output.clone()
        matmul.RepeatedProduct(layout, rows + 4).add_to(total, x)
        assert relative_error(total, d_output + x @ weight.T) < 1e-5
    assert relative_error(matmul.weight_gradient(d_output, x), d_output.T @ x) < 1e-5
