"""The kernels' comparisons at the published sizes."""

import pytest
import torch
from comparing import (
    DEVICE,
    EVERY_OPTION,
    PLAIN,
    PRECISIONS,
    ActivatedConv,
    AfterProduct,
    AgainstFeatures,
    AgainstRecording,
    Prepared,
    assert_matches_reference,
    coupling,
    decoder,
    decoder_batch,
    masked_layer_norm,
    norm_block,
    one_pass,
    search_on_kernels,
)

from stretto.ops.alignment_search.fused import search_batched, search_on_device
from stretto.ops.common.mixed_precision import tf32
from stretto.ops.common.ragged import length_mask
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.relative_attention.module import RelativeAttention
from stretto.ops.rnn.module import Bidirectional

pytestmark = [pytest.mark.kernels, pytest.mark.gpu]

ROWS, STEPS, TOKENS, FRAMES = 33, 60, 150, 561
DECODERS = {"tacotron2": ("lstm", (256, 512, 1024, 80)), "tacotron": ("gru", (128, 256, 256, 160))}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def lengths(longest):
    return torch.linspace(longest, longest // 3 + 1, ROWS).long()


def published_decoder(family, kind, tokens=TOKENS, joined=True):
    cell, widths = DECODERS[family]
    module = decoder(cell, kind, widths, (128, 31), dropout=0.1, joined=joined)
    return module, decoder_batch(module, lengths(STEPS).tolist(), lengths(tokens).tolist())


@pytest.mark.parametrize("half", PRECISIONS, ids=str)
@pytest.mark.parametrize("kind", [PLAIN, EVERY_OPTION], ids=["plain", "every-option"])
@pytest.mark.parametrize("family", DECODERS)
def test_decoder(family, kind, half):
    assert_matches_reference(*published_decoder(family, kind), half)


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_with_a_librarys_products(family):
    assert_matches_reference(*published_decoder(family, EVERY_OPTION, joined=False), PRECISIONS[-1])


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_with_tf32_on_a_long_text(family):
    with tf32(True):
        assert_matches_reference(*published_decoder(family, PLAIN, tokens=2 * TOKENS), tolerance=0.02)


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_on_the_fused_path(family):
    assert_matches_reference(*published_decoder(family, EVERY_OPTION), path="fused")


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_repeats_exactly_as_a_race_would_not(family):
    module, batch = published_decoder(family, EVERY_OPTION)
    first, *others = (one_pass(module, batch, "kernels", torch.float16) for _ in range(5))
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


@pytest.mark.parametrize("half", PRECISIONS, ids=str)
@pytest.mark.parametrize(("kind", "inputs", "size"), [("lstm", 512, 256), ("gru", 128, 128)])
def test_bidirectional(kind, inputs, size, half):
    arguments = [torch.randn(ROWS, TOKENS, inputs), lengths(TOKENS)]
    assert_matches_reference(Bidirectional(kind, inputs, size), arguments, half)


@pytest.mark.parametrize("half", PRECISIONS, ids=str)
@pytest.mark.parametrize(("activation", "width"), [("tanh", 512), ("none", 80)])
def test_norm_block(activation, width, half):
    arguments = [torch.randn(ROWS, FRAMES, width), length_mask(lengths(FRAMES), FRAMES)]
    assert_matches_reference(AfterProduct(norm_block(width, activation, 0.5), width), arguments, half)


def test_norm_block_with_relu():
    # Rounding puts a few units on the other side of zero.
    arguments = [torch.randn(ROWS, TOKENS, 512), length_mask(lengths(TOKENS), TOKENS)]
    assert_matches_reference(norm_block(512, "relu", 0.5), arguments, tolerance=0.005)


@pytest.mark.parametrize("half", PRECISIONS, ids=str)
def test_coupling(half):
    module = coupling(length_mask(lengths(FRAMES // 2), FRAMES // 2), 160, 192, 4, 5, 1, 0.05, False)
    assert_matches_reference(module, [torch.randn(ROWS, FRAMES // 2, 160)], half)


def test_leaky_relu_with_its_reflection_and_bias():
    # Rounding puts a few units on the other side of zero.
    assert_matches_reference(ActivatedConv(96, 96, 27), [torch.randn(ROWS, 2048, 96)], tolerance=0.005)


@pytest.mark.parametrize("half", PRECISIONS, ids=str)
def test_a_transformer_layers_kernels(half):
    mask, x = length_mask(lengths(TOKENS), TOKENS), torch.randn(ROWS, TOKENS, 192)
    assert_matches_reference(Prepared(RelativeAttention(192, 2, 4, 0.1), mask, torch.nn.Module), [x], half)
    assert_matches_reference(masked_layer_norm(mask, 192, "residual", 0.1), [x, x.flip(0)], half)


def test_feature_loss():
    shapes = (ROWS, 16384, 16), (ROWS, 257, 1)
    assert_matches_reference(AgainstFeatures(list(map(torch.randn, shapes))), list(map(torch.randn, shapes)))


@pytest.mark.parametrize("path", ["kernels", "fused"])
def test_flow_mixing(path):
    module = FlowMixing(160, 4)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    assert_matches_reference(module, [torch.randn(ROWS, FRAMES // 2, 160)], path=path)


@pytest.mark.parametrize("search", [search_on_kernels, search_on_device])
@pytest.mark.parametrize("tokens", [TOKENS, 2 * TOKENS])
def test_alignment_search(search, tokens):
    arguments = [torch.randn(ROWS, FRAMES, tokens), lengths(FRAMES), lengths(tokens)]
    assert torch.equal(search(*(value.to(DEVICE) for value in arguments)).cpu(), search_batched(*arguments))


@pytest.mark.parametrize("path", ["kernels", "fused"])
def test_spectral_loss(path):
    # The log's slope is steep at the few bins that are nearly empty, and magnifies their rounding.
    module = AgainstRecording([(1024, 120, 600), (683, 60, 300), (171, 10, 60)], torch.randn(ROWS, 16384))
    assert_matches_reference(module, [torch.randn(ROWS, 16384)], tolerance=0.02, path=path)
