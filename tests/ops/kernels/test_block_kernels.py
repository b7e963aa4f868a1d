from functools import partial

import pytest
import torch
import triton
from comparing import (
    DEVICE,
    EXACT,
    PRECISIONS,
    TOLERANCE,
    ActivatedConv,
    AfterProduct,
    AgainstFeatures,
    AgainstRecording,
    Prepared,
    assert_matches_reference,
    audit_of,
    coupling,
    masked_layer_norm,
    norm_block,
    search_on_kernels,
)
from torch import nn

from stretto.ops.alignment_search.fused import search_on_device
from stretto.ops.alignment_search.reference import search_reference
from stretto.ops.common.ragged import length_mask
from stretto.ops.conv.module import SequenceConv, Upsample
from stretto.ops.dense.module import Dense
from stretto.ops.flow_mixing.fused import eliminate_on_device
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.gate.module import Gate
from stretto.ops.relative_attention.module import RelativeAttention
from stretto.ops.rnn.module import Bidirectional
from stretto.ops.weight_norm.module import weight_norm

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("half", "joined"), [(None, False), *((half, True) for half in PRECISIONS)])
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_bidirectional(kind, half, joined):
    module = Bidirectional(kind, 5, 17)
    module.joined, rows = joined, 4 if half else 17  # two tiles of rows, and two of units
    assert_matches_reference(module, [torch.randn(rows, 3, 5), torch.arange(rows) % 3 + 1], half)


def test_both_directions_share_two_launches_a_step():
    module = Bidirectional("gru", 2, 3)
    shorter, longer = (audit_of(module, [torch.randn(2, length, 2), torch.tensor([2, 1])]) for length in (2, 3))
    assert longer.launches - shorter.launches == 2


@pytest.mark.parametrize(("activation", "dropout"), [("relu", 0.3), ("relu", 0.0), ("tanh", 0.3), ("none", 0.3)])
def test_norm_block(activation, dropout):
    mask = length_mask(torch.tensor([1, 131, 50]), 131)  # one tile is all padding
    assert_matches_reference(norm_block(67, activation, dropout), [torch.randn(3, 131, 67) + 2, mask])


def test_norm_block_with_more_tiles_than_one_merge_holds_and_a_large_mean():
    mask = length_mask(torch.tensor([4300, 3000]), 4300)
    x = torch.randn(2, 4300, 1) + torch.linspace(100, 103, 4300)[:, None]
    assert_matches_reference(norm_block(1, "tanh", 0.0), [x, mask])


@pytest.mark.parametrize("half", PRECISIONS[1:])
def test_norm_block_in_mixed_precision(half):
    module = AfterProduct(norm_block(5, "tanh", 0.5), 5)
    assert_matches_reference(module, [torch.randn(2, 40, 5), length_mask(torch.tensor([40, 9]), 40)], half)


def test_norm_block_passes_on_a_value_that_is_not_finite():
    block, x = norm_block(2, "relu", 0.0).to(DEVICE), torch.randn(1, 3, 2, device=DEVICE)
    block.kernels, x[0, 0, 0] = True, torch.inf
    assert block(x, x.new_ones(1, 3, dtype=torch.bool)).isnan().any(1).tolist() == [[True, False]]


@pytest.mark.parametrize("half", PRECISIONS)
@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_the_fused_gate(dropout, half):
    assert_matches_reference(AfterProduct(Gate(dropout), 14), [torch.randn(3, 53, 14)], half, path="fused")


@pytest.mark.parametrize(
    ("options", "half"),
    [
        pytest.param((6, 5, 3, 3, 2, 0.3, True, 3), None, id="every option"),
        pytest.param((134, 67, 1, 3, 1, 0.0, False), None, id="one layer, two tiles wide"),
        *(((8, 8, 2, 5, 1, 0.1, False, 4), half) for half in PRECISIONS[1:]),
    ],
)
def test_coupling(options, half):
    module = coupling(length_mask(torch.tensor([19, 7]), 19), *options)
    speaker = [torch.randn(2, 1, size) for size in options[7:]]
    assert_matches_reference(module, [torch.randn(2, 19, options[0]), *speaker], half)


@pytest.mark.parametrize(("shape", "margin"), [((2, 37, 67), 9), ((3, 4, 2), 3)], ids=["tiles", "both ends at once"])
def test_leaky_relu_with_its_reflection_and_bias(shape, margin):
    assert_matches_reference(ActivatedConv(shape[2], shape[2] + 1, margin), [torch.randn(shape)])


@pytest.mark.parametrize("half", PRECISIONS[:2])
@pytest.mark.parametrize(("form", "dropout"), [("residual", 0.3), ("relu before", 0.3), ("relu after", 0.0)])
def test_layer_norm(form, dropout, half):
    module = masked_layer_norm(length_mask(torch.tensor([19, 7]), 19), 67, form, dropout)
    assert_matches_reference(module, [torch.randn(2, 19, 67) for _ in range(1 + (form == "residual"))], half)


@pytest.mark.parametrize(
    ("tokens", "window", "dropout", "half"),
    [(7, 2, 0.3, None), (2, 4, 0.0, None), (5, 0, 0.3, None), (5, 2, 0.1, PRECISIONS[-1])],
)
def test_relative_attention(tokens, window, dropout, half):
    module = Prepared(
        RelativeAttention(6, 2, window, dropout), length_mask(torch.tensor([tokens, 2]), tokens), nn.Module
    )
    assert_matches_reference(module, [torch.randn(2, tokens, 6)], half)


def test_feature_loss():
    features = [torch.randn(2, 41, 30), torch.randn(2, 3, 1)]
    made = [features[0] * (torch.rand(2, 41, 30) < 0.5), torch.randn(2, 3, 1)]  # equal values have no gradient
    assert_matches_reference(AgainstFeatures(features), made)


@pytest.mark.parametrize("group", [2, 4, 6])
def test_flow_mixing(group):
    module = FlowMixing(36, group)
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    assert_matches_reference(module, [torch.randn(2, 19, 36)])


def test_elimination_pivots_past_zeros():
    from stretto.ops.flow_mixing.kernels import eliminate_on_kernels

    matrix = torch.tensor([[0, 0, 2], [-3, 1e-9, 1], [1, 5, 0]], dtype=EXACT, device=DEVICE)
    for eliminate in (eliminate_on_kernels, eliminate_on_device):
        torch.testing.assert_close(eliminate(matrix), (matrix.slogdet().logabsdet, matrix.inverse()))


@pytest.mark.parametrize("search", [search_on_kernels, search_on_device])
@pytest.mark.parametrize(
    ("frames", "tokens", "ties"),
    [([1], [1], False), ([23, 9, 5, 1], [7, 9, 1, 1], False), ([12, 8], [5, 3], True), ([262], [259], False)],
)
def test_alignment_search_finds_the_references_path(search, frames, tokens, ties):
    scores = torch.randn(len(frames), max(frames), max(tokens))
    arguments = [scores.round() if ties else scores, torch.tensor(frames), torch.tensor(tokens)]
    assert torch.equal(search(*(value.to(DEVICE) for value in arguments)).cpu(), search_reference(*arguments))


@pytest.mark.parametrize("search", [search_on_kernels, search_on_device])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_alignment_search_stays_within_the_text_on_scores_that_are_not_finite(search, value):
    scores = torch.randn(1, 9, 4)
    scores[0, 3] = value
    path = search(*(value.to(DEVICE) for value in (scores, torch.tensor([9]), torch.tensor([4]))))
    assert 0 <= path.min() <= path.max() == 3


@pytest.mark.parametrize("half", PRECISIONS[:2])
@pytest.mark.parametrize(
    "layer",
    [partial(Dense, 211, 3), partial(SequenceConv, 211, 3, 5), partial(Upsample, 3, 2, 3)],
    ids=["dense", "two blocks of a convolution", "transposed"],
)
def test_weight_norm(layer, half):
    module = weight_norm(layer())
    nn.init.normal_(module.parametrizations.weight.original0)
    assert_matches_reference(module, [torch.randn(2, 6, 3 if isinstance(module, Upsample) else 211)], half)


@pytest.mark.parametrize("half", PRECISIONS)
def test_weights_at_once_over_several_launches(half, monkeypatch):
    monkeypatch.setattr("stretto.ops.weight_norm.kernels.MOST_WEIGHTS", 3)
    normed = map(weight_norm, [Dense(5, 19), SequenceConv(19, 3, 5), Upsample(3, 9, 2), Dense(9, 7)])
    layers = nn.Sequential(*normed, SequenceConv(7, 9, 3), Dense(9, 2))
    assert_matches_reference(Prepared(layers, biases_of=Dense), [torch.randn(2, 6, 5)], half)


@pytest.mark.parametrize("loudness", [1.0, 1e-9], ids=["speech", "against silence"])
def test_spectral_loss(loudness):
    made = torch.randn(2, 400)
    made[1, 100:300] = 0  # bins at the floor
    module = AgainstRecording([(64, 10, 40), (171, 23, 60)], loudness * torch.randn(2, 400))
    assert_matches_reference(module, [made], tolerance=25 * TOLERANCE)


def test_without_a_gpu_or_the_interpreter_the_error_says_what_is_needed():
    from stretto.ops.common.kernels import launch, sigmoid

    with pytest.raises(RuntimeError, match="TRITON_INTERPRET"):
        launch(triton.JITFunction(sigmoid.fn), (1,), torch.ones(1))
