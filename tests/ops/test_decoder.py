import functools
import itertools

import pytest
import torch
from torch.func import functional_call

from agreement import assert_paths_agree, results
from stretto.ops.attention.reference import AttentionOptions
from stretto.ops.common.ragged import RaggedSteps
from stretto.ops.tacotron2_decoder import module as decoder_module
from stretto.ops.tacotron2_decoder.module import Decoder
from stretto.ops.tacotron2_decoder.reference import DecoderOptions
from stretto.ops.tacotron_decoder import module as gru_decoder_module
from stretto.ops.tacotron_decoder.module import GruDecoder
from stretto.ops.tacotron_decoder.reference import GruDecoderOptions

ATTENTION_KINDS = [
    pytest.param((cell, norm, forward, agent), id=f"{cell}-{norm}-{name}")
    for cell in ("lstm", "gru")
    for norm in ("softmax", "sigmoid")
    for name, forward, agent in [("plain", False, False), ("forward", True, False), ("agent", True, True)]
]


def tiny_decoder(kind, dropout=0.25, separate=False):
    torch.manual_seed(0)
    cell, attention = kind[0], AttentionOptions(3, 2, 3, *kind[1:])
    if cell == "gru":
        return GruDecoder(GruDecoderOptions(2, 3, 2, 3, attention, dropout, separate)).double()
    return Decoder(DecoderOptions(2, 3, 4, 2, 3, attention, dropout, separate)).double()


def batch_for(decoder, steps, tokens, dtype=torch.float64):
    options = decoder.cell.options
    inputs = torch.randn(len(steps), max(steps) + 1, options.input_size, dtype=dtype)
    memory = torch.randn(len(steps), max(tokens) + 1, options.memory_size, dtype=dtype)
    return [inputs, torch.tensor(steps), memory, torch.tensor(tokens)]


@pytest.mark.parametrize("kind", ATTENTION_KINDS)
@pytest.mark.parametrize(("dropout", "separate"), list(itertools.product([0.0, 0.25], [False, True])))
def test_fused_equals_reference_on_ragged_rows(kind, dropout, separate):
    decoder = tiny_decoder(kind, dropout, separate)
    assert_paths_agree(decoder, batch_for(decoder, [3, 9, 1, 9, 6], [7, 4, 2, 1, 5]), 1e-9)


@pytest.mark.parametrize("kind", ATTENTION_KINDS)
def test_fused_equals_reference_when_ended_rows_keep_running_as_on_a_gpu(kind, monkeypatch):
    for module in (decoder_module, gru_decoder_module):
        monkeypatch.setattr(module, "RaggedSteps", functools.partial(RaggedSteps, skip_ended=False))
    decoder = tiny_decoder(kind)
    assert_paths_agree(decoder, batch_for(decoder, [3, 9, 1], [7, 4, 2]), 1e-9)


@pytest.mark.parametrize("kind", ATTENTION_KINDS)
def test_gradcheck(kind):
    decoder = tiny_decoder(kind)
    inputs, steps, memory, tokens = batch_for(decoder, [2, 4], [4, 3])
    names, parameters = zip(*decoder.named_parameters(), strict=True)

    def run(inputs, memory, *values):
        torch.manual_seed(2)
        return tuple(functional_call(decoder, dict(zip(names, values, strict=True)), (inputs, steps, memory, tokens)))

    assert torch.autograd.gradcheck(
        run, (inputs.requires_grad_(), memory.requires_grad_(), *parameters), fast_mode=True
    )


# Each cell with each norm, with forward attention and without.
@pytest.mark.parametrize("kind", [ATTENTION_KINDS[index] for index in (0, 5, 7, 9)])
def test_fp32_error_at_800_steps(kind):
    torch.manual_seed(0)
    attention = AttentionOptions(32, 8, 31, *kind[1:])
    if kind[0] == "gru":
        decoder = GruDecoder(GruDecoderOptions(32, 64, 64, 80, attention, 0.1, False))
    else:
        decoder = Decoder(DecoderOptions(32, 64, 96, 64, 80, attention, 0.1, False))
    assert_paths_agree(decoder, batch_for(decoder, [613, 800, 97, 800], [110, 144, 20, 131], torch.float32), 1e-4)


@pytest.mark.parametrize("kind", ATTENTION_KINDS)
def test_one_row_one_step_one_token(kind):
    decoder = tiny_decoder(kind, dropout=0.0)
    arguments = [torch.randn(1, 1, 2).double(), torch.tensor([1]), torch.randn(1, 1, 3).double(), torch.tensor([1])]
    tuned = results(decoder, arguments, True)
    for name, expected in results(decoder, arguments, False).items():
        # With no second step, the reference never uses the transition agent.
        torch.testing.assert_close(tuned[name], torch.zeros_like(tuned[name]) if expected is None else expected)


@pytest.mark.parametrize("kind", ATTENTION_KINDS)
def test_padding_gets_exactly_zero_attention(kind):
    decoder = tiny_decoder(kind)
    alignments = decoder(*batch_for(decoder, [5, 5], [2, 6])).alignments
    assert alignments[0, :, 2:].eq(0).all()
    torch.testing.assert_close(alignments[:, :5].sum(2), torch.ones(2, 5).double())


def test_a_separate_stop_net_trains_only_itself():
    decoder = tiny_decoder(("lstm", "softmax", False, False), separate=True)
    decoder(*batch_for(decoder, [4, 3], [3, 3])).stop_logits.sum().backward()
    moved = {name for name, parameter in decoder.named_parameters() if parameter.grad.any()}
    assert moved == {"cell.stop.weight", "cell.stop.bias"}


def test_the_fused_graph_does_not_grow_with_the_steps():
    def nodes(steps):
        decoder = tiny_decoder(("lstm", "sigmoid", True, True))
        seen, waiting = set(), [decoder(*batch_for(decoder, [steps], [4])).frames.grad_fn]
        while waiting:
            node = waiting.pop()
            if node is not None and node not in seen:
                seen.add(node)
                waiting += [parent for parent, _ in node.next_functions]
        return sorted(type(node).__name__ for node in seen)

    assert nodes(3) == nodes(30)
    assert nodes(3).count("_FusedDecoderBackward") == 1
