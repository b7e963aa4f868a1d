from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stretto.data.plan import BatchPlan
from stretto.data.settings import DataSettings


def plan_for(frames, batch_size=0, budget=16000, ranks=1):
    return BatchPlan(frames, [length // 5 + 1 for length in frames], batch_size, budget, DataSettings(), ranks)


def ljspeech_frames():
    """13,100 lengths, spread evenly between the deciles of LJSpeech's."""
    deciles = [1.11, 3.42, 4.52, 5.38, 6.11, 6.76, 7.43, 8.06, 8.7, 9.39, 10.1]
    seconds = np.interp(np.random.default_rng(0).random(13100), np.linspace(0, 1, 11), deciles)
    return (seconds * 22050 // 256 + 1).astype(int)


def lost_share(frames, specs, ranks):
    """To padding, and to waiting for the rank with the most clips."""
    return 1 - sum(frames) / sum(ranks * max(len(s.clips) for s in spec.shards(ranks)) * spec.frames for spec in specs)


@given(st.lists(st.integers(5, 3000), min_size=1, max_size=300), st.sampled_from([0, 1, 3, 32]), st.integers(1, 20000))
def test_each_clip_comes_once_and_fits(frames, batch_size, budget):
    plan = plan_for(frames, batch_size, budget)
    specs = plan.epoch(1, 2)
    assert len(specs) == len(plan)
    assert sorted(index for spec in specs for index in spec.clips) == list(range(len(frames)))
    for clips, padded, tokens, _ in specs:
        assert all(frames[index] <= padded and frames[index] // 5 + 1 <= tokens for index in clips)
        assert 1 <= len(clips) <= (batch_size or max(budget // padded, 1))
    assert plan.padding == pytest.approx(1 - sum(frames) / sum(len(spec.clips) * spec.frames for spec in specs))


def test_the_stream_is_a_function_of_seed_and_position():
    plan = plan_for(list(range(100, 400)), 8)

    def clips(seed, first, count):
        return [spec.clips.tolist() for spec in islice(plan.stream(seed, first), count)]

    assert clips(0, 0, 100)[45:] == clips(0, 45, 55)
    assert clips(0, 0, 10) != clips(1, 0, 10)
    assert sorted(map(sorted, clips(0, 0, len(plan)))) != sorted(map(sorted, clips(0, len(plan), len(plan))))


def test_a_very_long_clip_gets_a_batch_of_its_own_that_comes_first():
    first = plan_for([17700, *list(range(200, 400)) * 9], 32).epoch(0, 0)[0]
    assert first.clips.tolist() == [0]
    assert plan_for([7000, *list(range(200, 400)) * 9]).epoch(0, 0)[1].clips.tolist() == [0]  # by its alignment alone


@pytest.mark.parametrize(("batch_size", "budget"), [(0, 16000), (0, 4000), (0, 100000), (8, 0), (32, 0), (128, 0)])
def test_ljspeech_pads_at_most_five_percent_in_a_few_shapes(batch_size, budget):
    frames = ljspeech_frames()
    plan = plan_for(frames, batch_size, budget)
    specs = plan.epoch(0, 0) + plan.epoch(0, 1)
    assert 1 - 2 * frames.sum() / sum(len(spec.clips) * spec.frames for spec in specs) <= 0.05
    assert len({(len(spec.clips), spec.frames, spec.tokens) for spec in specs}) <= 21


@given(st.lists(st.integers(5, 3000), min_size=1, max_size=300), st.sampled_from([0, 1, 4]), st.integers(2, 9))
def test_shards_are_disjoint_cover_the_set_and_share_one_length(frames, batch_size, ranks):
    plan = plan_for(frames, batch_size, 4000, ranks)
    specs = plan.epoch(1, 2)
    shards = [shard for spec in specs for shard in spec.shards(ranks)]
    assert sorted(index for shard in shards for index in shard.clips) == list(range(len(frames)))
    assert all(len(shard.clips) <= (batch_size or max(4000 // shard.frames, 1)) for shard in shards)
    assert plan.waste == pytest.approx(lost_share(frames, specs, ranks))
    for size in (lambda spec: len(spec.clips), lambda spec: len(spec.clips) * spec.frames):
        assert max(map(size, specs)) == max(map(size, plan.worst()))


@pytest.mark.parametrize("batch_size", [0, 16, 32, 64])
def test_eight_ranks_lose_at_most_eight_percent_on_ljspeech(batch_size):
    frames = ljspeech_frames()
    assert lost_share(frames, plan_for(frames, batch_size, ranks=8).epoch(0, 0), 8) <= 0.08
