"""How far a run is towards its limit of steps, epochs or minutes, and when its chores are due."""

import math

from stretto.runs.checkpoints import RunState
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings


def count_in_epochs_of(state: RunState, batches_per_epoch: int) -> None:
    """Keep the run's place in its epochs when the batch size or the number of ranks has changed."""
    if state.batches_per_epoch:
        state.batches = state.batches * batches_per_epoch // state.batches_per_epoch
    state.batches_per_epoch = batches_per_epoch


class Interval:
    """Every so many steps, but passed over until `seconds` of training have gone by since the last time."""

    def __init__(self, steps: int, seconds: float) -> None:
        self._steps, self._seconds, self._last = steps, seconds, -math.inf

    def is_due(self, state: RunState) -> bool:
        """Ask once for each step. The ranks agree on `state`, and so on the answer."""
        due = state.step % self._steps == 0 and state.seconds - self._last >= self._seconds
        if due:
            self._last = state.seconds
        return due


class Budget:
    def __init__(self, settings: TrainSettings, state: RunState) -> None:
        steps_left = math.ceil((settings.epochs * state.batches_per_epoch - state.batches) / settings.accumulate)
        self.steps = max(state.step + steps_left, 1) if settings.epochs else settings.steps
        self.seconds, self._accumulate = settings.minutes * 60, settings.accumulate

    def fraction(self, state: RunState) -> float:
        return min(state.step / self.steps if self.steps else state.seconds / self.seconds, 1.0)

    def position(self, state: RunState) -> Position:
        return Position(
            state.step, self.fraction(state) if self.seconds else 0.0, state.batches // state.batches_per_epoch
        )

    def last_position(self, state: RunState) -> Position:
        """Of the step that led to `state`."""
        before = {"step": state.step - 1, "batches": max(state.batches - self._accumulate, 0)}
        return self.position(state.model_copy(update=before))

    def seconds_left(self, state: RunState, seconds_per_step: float) -> float:
        return max((self.steps - state.step) * seconds_per_step if self.steps else self.seconds - state.seconds, 0.0)
