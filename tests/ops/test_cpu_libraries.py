"""Products and convolutions choose their library by the CPU. Every choice is tested on any."""

import pytest
import torch

from agreement import assert_paths_agree
from stretto.ops.common import matmul
from stretto.ops.conv import fused
from stretto.ops.conv.module import SequenceConv, Upsample, WinogradConv
from stretto.ops.dense.module import Dense
from stretto.ops.grouped_conv.module import GroupedConv


@pytest.fixture(autouse=True, params=["AMD AVX2", "AMD AVX-512", "Intel AVX-512"])
def _cpu(request, monkeypatch):
    monkeypatch.setattr(matmul, "_mkl_on_intel", lambda: "Intel" in request.param and torch.backends.mkl.is_available())
    for module in (matmul, fused):
        monkeypatch.setattr(module, "has_avx512", lambda: "512" in request.param)


@pytest.mark.parametrize(("kernel", "dilation"), [(1, 1), (2, 1), (3, 9), (4, 2), (7, 1)])
@pytest.mark.parametrize("padded", [False, True])
def test_a_convolution_equals_its_reference(kernel, dilation, padded):
    conv = SequenceConv(33, 40, kernel, dilation=dilation, padded=padded, bias=padded).double()
    assert_paths_agree(conv, [torch.randn(3, 23, 33).double()], 1e-12)


@pytest.mark.parametrize("factor", [3, 4])
def test_upsampling_equals_its_reference(factor):
    assert_paths_agree(Upsample(48, 24, factor).double(), [torch.randn(3, 11, 48).double()], 1e-12)


@pytest.mark.parametrize(("width", "kernel", "stride", "length"), [(4, 41, 4, 83), (4, 21, 2, 4), (3, 7, 3, 20)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_a_polyphase_convolution_equals_its_reference(width, kernel, stride, length, dtype, tolerance):
    conv = GroupedConv(3 * width, 24, kernel, stride, groups=3).to(dtype)
    conv.form = "polyphase"
    assert_paths_agree(conv, [torch.randn(3, length, 3 * width, dtype=dtype)], tolerance)


def test_large_products_equal_their_references():
    for module in (Dense(192, 130), WinogradConv(192, 130, 5)):
        assert_paths_agree(module, [torch.randn(2, 301, 192)], 2e-5)


@pytest.mark.parametrize("size", [300, 1100])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_repeated_product_takes_any_count_of_rows_as_clips_end(size, transposed):
    weight = torch.randn(size, 600).T if transposed else torch.randn(600, size)
    product = matmul.RepeatedProduct(weight, 12)
    for rows in (12, 11, 5, 4, 1):
        x, total = torch.randn(rows, size + 3)[:, 3:], torch.randn(rows, 605)[:, 5:]
        expected = total + x @ weight.T
        product.add_to(total, x)
        torch.testing.assert_close(total, expected, atol=3e-4, rtol=0)
