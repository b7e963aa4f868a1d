from pathlib import Path

import numpy as np
import pytest
import torch

from recipes import build
from stretto.models.attention.recipe import ALIGNED
from stretto.models.attention.scores import score_attention


def attending(peaks, tokens, blur=0.6):
    return (-((torch.arange(tokens) - peaks[:, None]) / blur).square() / 2).softmax(1)


def reading(steps, tokens):
    """At an uneven pace."""
    time = torch.linspace(0, 1, steps)
    return (time + 0.03 * (time * 6 * torch.pi).sin()) * (tokens - 1)


def scores(weights):
    return score_attention(weights)._asdict()


SHAPES = [(300, 50), (60, 50), (40, 60)]  # steps and tokens, from r = 1 to a high r


@pytest.mark.parametrize(("steps", "tokens"), SHAPES)
def test_reading_the_text_in_order_is_aligned(steps, tokens):
    assert min(scores(attending(reading(steps, tokens), tokens)).values()) > 0.9


@pytest.mark.parametrize(("steps", "tokens"), SHAPES)
@pytest.mark.parametrize(
    ("fault", "name"),
    [
        (lambda good: good.flip(0), "monotonicity"),
        (lambda good: good[torch.randperm(len(good), generator=torch.Generator().manual_seed(0))], "monotonicity"),
        (lambda good: torch.full_like(good, 1 / good.shape[1]), "focus"),
        (lambda good: good[:1].expand_as(good), "coverage"),
        (lambda good: good[torch.arange(len(good)).clamp(max=len(good) // 4)], "coverage"),
        (lambda good: attending(good.argmax(1) // 3 * 3, good.shape[1], 0.2), "coverage"),
        (lambda good: attending(good.argmax(1), good.shape[1], 10), "focus"),
        (lambda good: good * torch.nan, "focus"),
    ],
    ids=["reversed", "shuffled", "uniform", "stuck", "stuck later", "hopping", "a blurred diagonal", "NaN"],
)
def test_faulty_attention_scores_badly(steps, tokens, fault, name):
    faulty = scores(fault(attending(reading(steps, tokens), tokens)))
    assert 0 <= faulty[name] < 0.4
    assert ALIGNED.lacking(faulty)


def test_a_real_model_that_has_just_aligned_passes_and_fails_backwards():
    weights = torch.tensor(np.loadtxt(Path(__file__).parent / "recorded/tacotron2_attention.csv", delimiter=",") / 100)
    assert not ALIGNED.lacking(scores(weights))
    assert scores(weights.flip(0))["monotonicity"] < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2)])
def test_the_smallest_clips_get_scores(shape):
    assert all(0 <= score <= 1 for score in scores(torch.ones(shape).softmax(1)).values())


def test_attention_is_overdue_by_steps_or_by_half_the_run_with_the_remedies_not_yet_tried():
    hopping = ALIGNED.marks | {"coverage": 0.3}
    guided, plain = build("tacotron2", {"train.coverage": 0.3}), build("tacotron2", {"train.guided_attention": 0})
    assert not guided.overdue(hopping, 4999, 0.4, 5)
    assert not guided.overdue(hopping, 999, 1.0, 5)
    assert not plain.overdue(hopping, 19_999, 0.4, 1)
    assert ["--set" in remedy for remedy in guided.overdue(hopping, 1000, 0.5, 5)] == [False, False]
    assert (ALIGNED.lacking(hopping), ALIGNED.lacking(ALIGNED.marks)) == (["coverage 0.30 of 0.7"], [])
    warning = " ".join(plain.overdue(hopping, 20_000, 0.1, 1))
    assert all(f"--set {key}=" in warning for key in ("train.guided_attention", "train.coverage", "model.r"))
