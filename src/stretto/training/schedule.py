"""Where a run stands, and the learning rate there."""

import math
from typing import NamedTuple

import numpy as np

from stretto.training.settings import OptimizerSettings

# Under a limit in minutes, the warm-up takes no more than this share of them.
_MAX_WARMUP_SHARE = 0.1
_HALVINGS = 6


class Position(NamedTuple):
    steps_done: int
    # The share of `train.minutes` that is spent, and 0 under any other limit. A limit in steps or epochs must not
    # shape the schedule, or extending a run would differ from having asked for more at the start.
    time_spent: float = 0.0
    epochs_done: int = 0


def learning_rate(settings: OptimizerSettings, position: Position) -> float:
    step, warmup = position.steps_done + 1, max(settings.warmup_steps, 1)
    count = position.epochs_done if settings.counted_in == "epochs" else position.steps_done
    if settings.schedule == "linear":
        corners = {0: settings.lr} | dict(settings.milestones)
        rate = float(np.interp(count, list(corners), list(corners.values())))
    else:
        rate = next((rate for start, rate in reversed(settings.milestones) if start <= count), settings.lr)
    rate *= settings.decay**count
    rate *= min(max(step / warmup, position.time_spent / _MAX_WARMUP_SHARE), 1)
    if settings.schedule == "noam":
        rate *= min(math.sqrt(warmup / step), 1)
    if settings.schedule == "halving":
        rate /= 2 ** min(position.steps_done // settings.halve_every, _HALVINGS)
    if settings.cooldown:
        rate *= min((1 - position.time_spent) / settings.cooldown, 1)
    return rate
