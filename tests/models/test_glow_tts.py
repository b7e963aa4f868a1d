import itertools
import math

import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

import stretto
from corpora import tone
from recipes import build, no_dropout
from stretto.model import Request
from stretto.models.glow_tts.encoder import RelativeAttention
from stretto.ops.alignment_search.fused import search_batched
from stretto.ops.alignment_search.reference import search_reference
from stretto.ops.common.ragged import length_mask


def brute_force(scores):
    frames, tokens = scores.shape
    paths = [
        [sum(frame >= start for start in starts) for frame in range(frames)]
        for starts in itertools.combinations(range(1, frames), tokens - 1)
    ]
    return max(paths, key=lambda path: scores[range(frames), path].sum())


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), min_size=1, max_size=3), st.integers(0, 999))
def test_alignment_search_equals_brute_force(rows, seed):
    tokens, frames = torch.tensor([n for n, _ in rows]), torch.tensor([n + spare for n, spare in rows])
    scores = torch.randn(len(rows), 10, 6, generator=torch.Generator().manual_seed(seed))
    expected = [brute_force(row[:f, :n]) + [0] * (10 - f) for row, f, n in zip(scores, frames, tokens, strict=True)]
    for search in (search_batched, search_reference):
        assert search(scores, frames, tokens).tolist() == expected


@pytest.mark.parametrize("settings", [{}, {"model.sigmoid_scale": True, "model.squeeze": 1, "model.mixing_group": 2}])
def test_the_flow_inverts(settings):
    flow, mels = build("glow-tts", settings).model.flow.eval(), torch.randn(2, 12, 80).double()
    mask = length_mask(torch.tensor([12, 6]), 12)
    latents, _ = flow(mels, mask)
    assert not torch.allclose(latents[mask], mels[mask], atol=0.1)
    torch.testing.assert_close(flow.inverse(latents, mask)[mask], mels[mask])


def test_the_log_determinant_is_the_jacobians():
    flow, mels = build("glow-tts", {"audio.mel_bands": 4}).model.flow.eval(), torch.randn(1, 6, 4).double()
    for parameter in flow.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    mask = torch.ones(1, 6, dtype=torch.bool)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x, mask)[0], mels).view(24, 24)
    torch.testing.assert_close(flow(mels, mask)[1], torch.linalg.slogdet(jacobian).logabsdet)


def test_initialisation_standardises_the_real_frames():
    flow = build("glow-tts", no_dropout("glow-tts") | {"model.flow_blocks": 1}).model.flow
    mels, mask = torch.randn(2, 400, 80).double() * 3 + 5, length_mask(torch.tensor([400, 100]), 400)
    flow.fit(mels, mask)
    mixed, _ = flow.blocks[0].mixing(mels[mask].view(-1, 160))
    assert mixed.mean(0).abs().max() < 1e-6
    assert mixed.var(0, correction=0).mean().item() == pytest.approx(1)


def test_relative_attention_equals_its_definition():
    attention, x = RelativeAttention(4, 1, 2, 0.0), torch.randn(6, 4)
    query, key, value = attention.query(x), attention.key(x), attention.value(x)

    def with_offsets(vectors, table, i):
        return torch.stack([vectors[j] + (table[j - i + 2] if abs(j - i) <= 2 else 0) for j in range(6)])

    expected = [
        torch.softmax(with_offsets(key, attention.offset_keys, i) @ query[i] / 2, 0)
        @ with_offsets(value, attention.offset_values, i)
        for i in range(6)
    ]
    torch.testing.assert_close(attention(x[None], torch.ones(1, 6, 1))[0], attention.output(torch.stack(expected)))


def test_speed_and_noise():
    def mel(speed, noise, seed=0):
        model = build("glow-tts", {"model.speed": speed, "model.noise": noise}).model.eval()
        model.encoder.durations.output.weight.data.zero_()
        model.encoder.durations.output.bias.data.fill_(math.log(1 + 4.4))
        torch.manual_seed(seed)
        return model.synthesise(torch.arange(10), Request(0)).log_mel

    assert [len(mel(speed, 0)) for speed in (0.5, 1, 2, 10)] == [88, 44, 22, 10]
    assert mel(1, 0, seed=1).equal(mel(1, 0, seed=2))
    assert not mel(1, 0.5, seed=1).equal(mel(1, 0.5, seed=2))


def test_a_clip_with_more_tokens_than_frames_is_skipped(corpus):
    soundfile.write(corpus / "wavs/c1.wav", tone(0.55), 22050)
    (skipped,) = stretto.prepare(corpus, model="glow-tts", settings={"audio.hop_length": 512}).skipped
    assert (skipped.id, skipped.reason[:40]) == ("c1", "its text needs 28 frames and it has 24; ")
