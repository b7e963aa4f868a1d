import pytest
import torch
from comparing import (
    ATTENTION_KINDS,
    EVERY_OPTION,
    PLAIN,
    PRECISIONS,
    assert_matches_reference,
    audit_of,
    decoder,
    decoder_batch,
    one_pass,
)

from agreement import relative_error

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("cell", "kind"), [*(("lstm", kind) for kind in ATTENTION_KINDS), ("gru", EVERY_OPTION)], ids=str
)
def test_each_kind_of_attention(cell, kind):
    module = decoder(cell, kind)
    assert_matches_reference(module, decoder_batch(module, [2, 3], [7, 4]))


@pytest.mark.parametrize(("cell", "half"), [("lstm", None), ("gru", None), ("lstm", PRECISIONS[-1])])
def test_with_a_librarys_products(cell, half):
    module = decoder(cell, EVERY_OPTION, (8, 8, 19, 8), (8, 3), joined=False)
    assert_matches_reference(module, decoder_batch(module, [3, 2], [35, 3]), half)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_without_dropout_and_with_a_separate_stop_net(cell):
    module = decoder(cell, PLAIN, dropout=0.0, separate=True)
    assert_matches_reference(module, decoder_batch(module, [3, 2], [1, 5]))


@pytest.mark.parametrize(
    ("widths", "attention", "steps", "tokens"),
    [
        pytest.param((2, 3, 35, 3), (37, 31), [2, 2], [41, 20], id="several chunks, unit blocks and cell programs"),
        pytest.param((2, 517, 5, 3), (3, 3), [3], [9], id="several blocks of memory"),
        pytest.param((2, 3, 5, 3), (3, 3), [2], [257], id="a long text"),
        pytest.param((2, 3, 5, 3), (17, 255), [3], [19], id="filters longer than the text"),
        pytest.param((1, 1, 1, 1), (1, 3), [6], [3], id="widths of one, and several spans of steps"),
    ],
)
def test_awkward_shapes(widths, attention, steps, tokens):
    module = decoder("lstm", EVERY_OPTION, widths, attention, dropout=0.1)
    assert_matches_reference(module, decoder_batch(module, steps, tokens))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_one_row_one_step_one_token(cell):
    module = decoder(cell, EVERY_OPTION, dropout=0.0)
    batch = decoder_batch(module, [1], [1])
    expected = one_pass(module, batch, "reference")
    for name, value in one_pass(module, batch, "kernels").items():
        # With no second step, the reference never uses the transition agent.
        torch.testing.assert_close(value, expected.get(name, torch.zeros_like(value)), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("cell", "half"), [("lstm", PRECISIONS[-1]), ("gru", torch.float16)])
def test_mixed_precision(cell, half):
    module = decoder(cell, EVERY_OPTION, (8, 8, 16, 8), (8, 3))
    batch = decoder_batch(module, [3, 2], [6, 3])
    assert_matches_reference(module, batch, half)
    alignments = one_pass(module, batch, "kernels", half)["output 2"]
    assert alignments[1, :, 3:].eq(0).all()
    assert (alignments[0].sum(1) - 1).abs().max() < 1e-6


def test_the_querys_gradient_is_summed_over_chunks_of_tokens_before_it_is_rounded(monkeypatch):
    from stretto.ops.attention.kernels.host import AttentionBackward

    def watched(self, state):
        shares = self._d_queries.double().unflatten(2, (-1, 8))
        assert shares.shape[2] > 1
        assert not shares.equal(shares.to(state.dtype).double())
        exact, found = shares.sum(2).flatten(0, 1).T @ state.flatten(0, 2)[:, :8].double(), gradients(self, state)
        errors.append(relative_error(found.query.double(), exact))
        return found

    errors, gradients = [], AttentionBackward.gradients
    monkeypatch.setattr(AttentionBackward, "gradients", watched)
    module = decoder("lstm", PLAIN, (8, 8, 8, 8), (8, 3))
    one_pass(module, decoder_batch(module, [2], [70]), "kernels", PRECISIONS[-1])
    assert errors[0] < 0.005


@pytest.mark.parametrize(
    ("cell", "kind", "joined", "launches"),
    [
        ("lstm", PLAIN, True, 10),
        ("lstm", EVERY_OPTION, True, 10),
        ("lstm", PLAIN, False, 14),
        ("gru", EVERY_OPTION, True, 12),
    ],
    ids=str,
)
def test_launches_for_each_step_forward_and_backward(cell, kind, joined, launches):
    module = decoder(cell, kind, joined=joined)
    shorter, longer = (audit_of(module, decoder_batch(module, [steps], [4])) for steps in (2, 3))
    assert longer.launches - shorter.launches == launches
    assert longer.counts["attention_context"] == 3
    assert longer.hazards == []
