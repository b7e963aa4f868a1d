"""What the terminal shows of a run's speed."""

import math
from collections import deque
from collections.abc import Mapping

from stretto.display import clock
from stretto.events import Stepped
from stretto.runs.checkpoints import RunState
from stretto.training.budget import Budget

_STEPS_FOR_SPEED = 100
ROWS_FOR_SUMMARY = 10


class SpeedSummary:
    def __init__(self, epoch_frames: int, world_size: int) -> None:
        self._epoch_frames, self._world_size = epoch_frames, world_size
        self.steps: deque[tuple[float, int]] = deque(maxlen=_STEPS_FOR_SPEED)  # seconds and frames of each
        self.rows: deque[Mapping[str, float]] = deque(maxlen=ROWS_FOR_SUMMARY)

    def summary(self) -> str:
        steps, clips, frames, seconds, talking = (
            sum(row.get(key, 0) for row in self.rows)
            for key in ("steps", "clips", "frames", "seconds", "communication_seconds")
        )
        epoch = clock(self._epoch_frames * seconds / frames)
        speed = f"{clips / steps:.0f} clips a step, {frames / seconds:,.0f} frames/s, {epoch} an epoch"
        if self._world_size == 1:
            return f"{speed}."
        return (
            f"{self._world_size} devices together: {speed}.\n  Communicating and waiting take"
            f" {talking / seconds:.0%} of the time: a scaling efficiency near {1 - talking / seconds:.0%}."
        )

    def event(self, budget: Budget, state: RunState) -> Stepped:
        seconds, frames = (sum(column) for column in zip(*self.steps, strict=True))
        left = budget.seconds_left(state, seconds / len(self.steps))
        loss = self.rows[-1]["loss"] if self.rows and math.isfinite(self.rows[-1]["loss"]) else None
        return Stepped(state.step, budget.steps or None, budget.fraction(state), left, frames / seconds, loss)
