"""Which clips share a batch, from their lengths alone. Every clip is used once an epoch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stretto.data.settings import DataSettings

Integers = NDArray[np.int64]

# Bucket edges are chosen among this many quantiles, so the search costs the same for any dataset.
_CANDIDATE_EDGES = 256
# Clips this much longer than the next are not worth padding others to.
_OUTLIER_RATIO = 1.5


class BatchSpec(NamedTuple):
    clips: Integers
    frames: int  # padded length
    tokens: int
    cuts: NDArray[np.float64]  # for each clip, from 0 to 1: where to cut a segment, if the model takes segments

    def shards(self, ranks: int) -> list["BatchSpec"]:
        """Each rank's clips, dealt like cards. The last ranks get none if there are too few."""
        return [self._replace(clips=self.clips[rank::ranks], cuts=self.cuts[rank::ranks]) for rank in range(ranks)]


@dataclass(frozen=True)
class _Bucket:
    clips: Integers
    frames: int
    batches: int

    def places(self, ranks: int) -> int:
        """Its clips, plus those that a rank with a smaller shard could have taken in the same time."""
        size, larger = divmod(len(self.clips), self.batches)
        return ranks * (larger * math.ceil((size + 1) / ranks) + (self.batches - larger) * math.ceil(size / ranks))


def _best_edges(lengths: Integers, max_buckets: int) -> Iterator[list[int]]:
    """For 1, 2, ... buckets over descending `lengths`, the bucket ends that pad least, by dynamic programming."""
    gaps = np.flatnonzero(lengths[:-1] >= _OUTLIER_RATIO * lengths[1:]) + 1
    edges = np.union1d(np.linspace(0, len(lengths), _CANDIDATE_EDGES + 1).round().astype(np.int64), gaps)
    sizes = edges[None, :] - edges[:, None]
    cost = np.where(sizes > 0, sizes * np.append(lengths, 0)[edges][:, None], np.inf)  # [start, end]
    best = np.where(edges == 0, 0, np.inf)
    starts: list[Integers] = []
    for _ in range(min(max_buckets, len(edges) - 1)):
        totals = best[:, None] + cost
        best = totals.min(0)
        starts.append(totals.argmin(0))
        ends = [len(edges) - 1]
        for start_of in reversed(starts[1:]):
            ends.append(int(start_of[ends[-1]]))
        yield edges[ends[::-1]].tolist()


def _fill(order: Integers, lengths: Integers, ends: list[int], rows_for: Callable[[int], int]) -> list[_Bucket]:
    """Move each end to a whole number of batches, so that only outliers and the shortest clips get smaller ones."""
    buckets, start = [], 0
    for end in ends:
        if end <= start:
            continue
        rows = rows_for(int(lengths[start]))
        stop = end
        if end < len(order) and lengths[end - 1] < _OUTLIER_RATIO * lengths[end]:
            stop = start + round((end - start) / rows) * rows
            if len(order) - stop < rows / 2:  # too few are left for a batch of their own
                stop = len(order)
        if stop > start:
            buckets.append(_Bucket(order[start:stop], int(lengths[start]), math.ceil((stop - start) / rows)))
            start = stop
    return buckets


class BatchPlan:
    """Batches that give each rank `batch_size` clips or, if that is 0, as many as fit `frame_budget` with padding.

    All ranks share one batch, and so one length: none waits for another that drew longer clips.
    """

    def __init__(
        self,
        frames: Sequence[int],
        tokens: Sequence[int],
        batch_size: int,
        frame_budget: int,
        settings: DataSettings,
        ranks: int = 1,
    ) -> None:
        self._frames, self._tokens, self.ranks = np.asarray(frames), np.asarray(tokens), ranks
        order = np.argsort(-self._frames, kind="stable")
        lengths = self._frames[order]
        self.real_frames = int(lengths.sum())
        if batch_size:  # a batch still shrinks around a clip that is far longer than the others
            frame_budget = 2 * batch_size * int(np.quantile(lengths, 0.9, method="lower"))

        def rows_for(length: int) -> int:
            return ranks * max(min(frame_budget // length, batch_size or len(order)), 1)

        self.waste = math.inf  # the share of the ranks' time that goes to padding and to waiting for a larger shard
        for ends in _best_edges(lengths, settings.max_shapes):
            buckets = _fill(order, lengths, ends, rows_for)
            waste = 1 - self.real_frames / sum(bucket.places(ranks) * bucket.frames for bucket in buckets)
            if waste < self.waste:
                self._buckets, self.waste = buckets, waste
            if waste <= settings.padding_goal:
                break
        self.padding = 1 - self.real_frames / sum(len(bucket.clips) * bucket.frames for bucket in self._buckets)

    @property
    def clips(self) -> int:
        return len(self._frames)

    def worst(self) -> list[BatchSpec]:
        """The batches that may need most memory: those with the most clips, most frames and largest alignment."""
        specs = []
        for bucket in self._buckets:
            clips = bucket.clips[: math.ceil(len(bucket.clips) / bucket.batches)]
            specs.append(BatchSpec(clips, bucket.frames, int(self._tokens[bucket.clips].max()), np.zeros(len(clips))))
        sizes = np.array([[len(spec.clips), spec.frames, max(spec.tokens, 1)] for spec in specs]).cumprod(1)
        # The largest alignment comes last, even if it is also one of the others.
        return [specs[index] for index in dict.fromkeys(sizes.argmax(0)[::-1].tolist())][::-1]

    def __len__(self) -> int:
        """Batches in an epoch."""
        return sum(bucket.batches for bucket in self._buckets)

    def epoch(self, seed: int, epoch: int) -> list[BatchSpec]:
        random = np.random.default_rng([seed, epoch])
        batches = []
        for bucket in self._buckets:
            tokens = int(self._tokens[bucket.clips].max())
            groups = np.array_split(random.permutation(bucket.clips), bucket.batches)
            if self.ranks > 1:  # in order of length, so that dealing them out gives the ranks equal work
                groups = [clips[np.argsort(-self._frames[clips], kind="stable")] for clips in groups]
            batches += [BatchSpec(clips, bucket.frames, tokens, random.random(len(clips))) for clips in groups]
        batches = [batches[index] for index in random.permutation(len(batches))]
        if epoch == 0:  # if memory is going to run out, let it be now
            for size in (lambda spec: spec.tokens, lambda spec: 1):  # the largest alignment, and the most frames
                sizes = [len(spec.clips) * spec.frames * size(spec) for spec in batches]
                batches.insert(0, batches.pop(int(np.argmax(sizes))))
        return batches

    def stream(self, seed: int, first: int) -> Iterator[BatchSpec]:
        """Batch number `first` and all after it. Each is a function of the seed and its number alone."""
        epoch, offset = divmod(first, len(self))
        while True:
            yield from self.epoch(seed, epoch)[offset:]
            epoch, offset = epoch + 1, 0
